//! Gives each package manager's cache a private layer. The sandbox reads the user's packages, and what it writes never
//! reaches them, since they later run outside it.

use super::{
    IS_MACOS, Place, Policy, bubblewrap,
    layout::{Layout, Mount},
    place, seeding,
};
use crate::{
    host::platform,
    model::{Env, Error, Result},
};
use std::{collections::HashSet, ffi::OsString, fs, io, path::Path};

pub struct Cache {
    /// The name of its layer's folder.
    name: &'static str,
    pub place: Place,
    /// The files of which a project that needs the cache has at least one.
    used_with: &'static [&'static str],
    /// For [`seeding`]: globs for the folders that never change once they are made, such as an unpacked package.
    pub immutable: &'static [&'static str],
    /// For [`seeding`]: globs for the files that are changed in place.
    pub mutable: &'static [&'static str],
}

const RUST: &[&str] = &["Cargo.toml"];
const NODE: &[&str] = &["package.json"];
const PNPM: &[&str] = &["pnpm-lock.yaml"];
const YARN: &[&str] = &["yarn.lock"];
const PYTHON: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py"];
const GO: &[&str] = &["go.mod"];

/// A folder in the system's usual place for caches.
const fn in_caches(inside: &'static str) -> Place {
    if IS_MACOS { place("", "Library/Caches", inside) } else { place("XDG_CACHE_HOME", ".cache", inside) }
}

const fn cache(name: &'static str, place: Place, used_with: &'static [&'static str]) -> Cache {
    Cache { name, place, used_with, immutable: &[], mutable: &[] }
}

const PNPM_STORE: Place = place("PNPM_HOME", if IS_MACOS { "Library/pnpm" } else { ".local/share/pnpm" }, "store");

pub const CACHES: &[Cache] = &[
    Cache {
        immutable: &["src/*/*"],
        mutable: &["index/**"],
        ..cache("cargo-registry", place("CARGO_HOME", ".cargo", "registry"), RUST)
    },
    Cache { immutable: &["checkouts/*/*"], ..cache("cargo-git", place("CARGO_HOME", ".cargo", "git"), RUST) },
    Cache { mutable: &["index-*/**"], ..cache("npm", place("npm_config_cache", ".npm", "_cacache"), NODE) },
    Cache { immutable: &["v*/*/*"], ..cache("corepack", place("XDG_CACHE_HOME", ".cache", "node/corepack"), NODE) },
    Cache { mutable: &["*/index.db*"], ..cache("pnpm-store", PNPM_STORE, PNPM) },
    cache("pnpm", in_caches("pnpm"), PNPM),
    Cache { immutable: &["v*/npm-*"], ..cache("yarn", in_caches(if IS_MACOS { "Yarn" } else { "yarn" }), YARN) },
    cache("yarn-berry", place("", ".yarn/berry", ""), YARN),
    Cache {
        immutable: &["*@@@*", "@*/*@@@*"],
        ..cache("bun", place("BUN_INSTALL", ".bun", "install/cache"), &["bun.lock", "bun.lockb"])
    },
    cache("uv", place("XDG_CACHE_HOME", ".cache", "uv"), PYTHON),
    cache("pip", in_caches("pip"), PYTHON),
    Cache { immutable: &["**/?*@v?*"], ..cache("go-modules", place("GOPATH", "go", "pkg/mod"), GO) },
    Cache { mutable: &["trim.txt"], ..cache("go-build", in_caches("go-build"), GO) },
];

/// The variables that move one cache, with that cache's name.
pub const MOVED_BY: [(&str, &str); 6] = [
    ("COREPACK_HOME", "corepack"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-modules"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
];

/// The caches that only an installation reads. They can be large, so they are not seeded for a command that does none.
const FOR_INSTALLING: [&str; 7] = ["bun", "npm", "pip", "pnpm", "pnpm-store", "uv", "yarn"];

/// Adds the caches that a project with these files uses.
pub fn add_layers(
    layout: &mut Layout,
    env: &Env,
    policy: &Policy,
    file_names: &HashSet<OsString>,
    can_overlay: &dyn Fn() -> bool,
) -> Result<()> {
    let can_overlay = std::cell::LazyCell::new(can_overlay);
    for cache in CACHES {
        if !cache.used_with.iter().any(|name| file_names.contains(std::ffi::OsStr::new(name))) {
            continue;
        }
        let moved = MOVED_BY.iter().find(|(_, name)| *name == cache.name).and_then(|(variable, _)| env.path(variable));
        let Some(path) = layout.admit(&moved.unwrap_or_else(|| cache.place.locate(env, &layout.home))) else {
            continue;
        };
        // Sandboxed code fills a layer, so no rule may lie inside one: it would be applied through that code's links.
        let holds_rule =
            layout.mounts.iter().any(|(other, mount)| other.starts_with(&path) && *mount != Mount::ReadOnly);
        let is_in_layer = matches!(layout.rule(&path), Some(Mount::Overlay { .. } | Mount::Seeded(_)));
        if holds_rule || is_in_layer || (!path.is_dir() && layout.is_shown(&path)) {
            continue;
        }
        let folder = policy.layers.join(cache.name);
        // A layer stays of the kind that it began as, so that it keeps what set-up fetched.
        let is_seeded = folder.join("seeded").exists();
        let is_overlay = path.is_dir() && !is_seeded && *can_overlay;
        layout.mounts.retain(|other, _| !other.starts_with(&path));
        if !is_overlay && !is_seeded && !policy.may_install && FOR_INSTALLING.contains(&cache.name) {
            layout.make_private(&path)?;
            continue;
        }
        let mount = make_layer(cache, &path, &folder, is_overlay);
        layout.set(&path, mount.map_err(|cause| Error::io("make a private layer over", &path, &cause))?);
    }
    Ok(())
}

fn make_layer(cache: &Cache, original: &Path, folder: &Path, is_overlay: bool) -> io::Result<Mount> {
    platform::create_private_dir(folder)?;
    let folder = folder.canonicalize()?;
    if is_overlay {
        let upper = folder.join("upper");
        let work = folder.join("work");
        fs::create_dir_all(&upper)?;
        fs::create_dir_all(&work)?;
        return Ok(Mount::Overlay { upper, work });
    }
    let seeded = folder.join("seeded");
    if !seeded.exists() {
        let seen_at = if IS_MACOS { original.to_owned() } else { bubblewrap::original_of(original) };
        seeding::seed(cache, original, &seen_at, &seeded)?;
    }
    Ok(Mount::Seeded(seeded))
}
