//! `--artifact`: input files whose digests go in the receipt, and are checked again afterwards.

use super::observations::{Artifact, Artifacts};
use crate::{
    host::files,
    model::{Error, Result, id},
};
use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

/// Returns the file's path relative to `cwd`, and refuses a file that is not under `cwd`.
pub fn locate(cwd: &Path, file: &Path) -> Result<PathBuf> {
    let real = cwd
        .join(file)
        .canonicalize()
        .map_err(|cause| Error::invalid(Error::io("find the artifact", &cwd.join(file), &cause).message))?;
    let inside = real.strip_prefix(cwd).ok().filter(|path| real.is_file() && path.to_str().is_some());
    inside
        .map(Path::to_owned)
        .ok_or_else(|| Error::invalid(format!("The artifact {} is not a file in {}.", file.display(), cwd.display())))
}

/// Takes the files' digests before the job runs.
pub fn record(cwd: &Path, files: &[PathBuf]) -> Result<Artifacts> {
    let mut files = files.iter().map(|file| read(cwd, file)).collect::<Result<Vec<_>>>()?;
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup();
    let sha256 = id::sha256_json(serde_json::json!(files));
    Ok(Artifacts { files, sha256, stable_during_dispatch: None, after_sha256: None, changed: None, after_error: None })
}

/// Takes the digests again after the job, and notes which files have changed.
pub fn check_again(cwd: &Path, before: Artifacts) -> Artifacts {
    match record(cwd, &before.files.iter().map(|file| file.path.clone()).collect::<Vec<_>>()) {
        Ok(after) => Artifacts {
            stable_during_dispatch: Some(after.sha256 == before.sha256),
            changed: Some(
                before.files.iter().filter(|file| !after.files.contains(file)).map(|file| file.path.clone()).collect(),
            ),
            after_sha256: Some(after.sha256),
            ..before
        },
        Err(error) => Artifacts { after_error: Some(error.message), ..before },
    }
}

fn read(cwd: &Path, file: &Path) -> Result<Artifact> {
    let path = locate(cwd, file)?;
    let full = cwd.join(&path);
    let (sha256, bytes) = files::digest(&full).map_err(|cause| Error::io("read", &full, &cause))?;
    let is_word_document = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("docx"));
    let page_count = if is_word_document { pages(&full) } else { None };
    Ok(Artifact { path, sha256, bytes, page_count, page_count_source: page_count.map(|_| "docx_metadata".into()) })
}

/// The page count that Word noted when it saved the document.
fn pages(docx: &Path) -> Option<u32> {
    let mut archive = zip::ZipArchive::new(File::open(docx).ok()?).ok()?;
    let properties = io::read_to_string(archive.by_name("docProps/app.xml").ok()?.take(1 << 20)).ok()?;
    properties.split_once("<Pages>")?.1.split_once('<')?.0.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn only_a_word_document_has_a_page_count() {
        let folder = tempfile::tempdir().unwrap();
        let cwd = folder.path().canonicalize().unwrap();
        let mut docx = zip::ZipWriter::new(File::create(cwd.join("a.docx")).unwrap());
        docx.start_file("docProps/app.xml", zip::write::SimpleFileOptions::default()).unwrap();
        docx.write_all(b"<Properties><Pages>12</Pages></Properties>").unwrap();
        docx.finish().unwrap();
        std::fs::write(cwd.join("b.docx"), "not a zip").unwrap();
        let files = record(&cwd, &["b.docx".into(), "a.docx".into(), "./a.docx".into()]).unwrap().files;
        assert_eq!(files.iter().map(|file| file.page_count).collect::<Vec<_>>(), [Some(12), None]);
    }
}
