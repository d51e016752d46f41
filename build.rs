//! Digests everything that goes into the binary, so that an envelope names the exact build that made it, and
//! says how to lay it out.

use sha2::{Digest, Sha256};
use std::{env, fs, io, path::Path};

fn main() -> io::Result<()> {
    let mut hasher = Sha256::new();
    for root in ["server", "assets", "templates", "migrations"] {
        println!("cargo::rerun-if-changed={root}");
        digest(Path::new(root), &mut hasher)?;
    }
    println!("cargo::rustc-env=CONVENE_BUILD={}", hex::encode(hasher.finalize()));
    if env::var("TARGET").is_ok_and(|target| target.contains("-linux-gnu")) {
        // Code that runs together then shares pages, so each command and each warden loads fewer.
        println!("cargo::rustc-link-arg-bins=-Wl,--sort-section=name");
    }
    Ok(())
}

fn digest(path: &Path, hasher: &mut Sha256) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        return entries.iter().try_for_each(|entry| digest(entry, hasher));
    }
    let bytes = fs::read(path)?;
    hasher.update(format!("{} {}\n", path.display(), bytes.len()));
    hasher.update(bytes);
    Ok(())
}
