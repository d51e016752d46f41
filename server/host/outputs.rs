//! Recognises the files that Convene itself writes into a project.

use super::files::{UNFINISHED, read_text, write_private};
use crate::{councils::model::Council, deliberations::model::Deliberation, model::Result};
use serde_json::Value;
use std::path::Path;

/// Ignores a folder's files, and itself, so that git shows nothing of the folder.
const IGNORE_ALL: &str = "# Written by Convene.\n*\n";

/// Keeps a folder that Convene chose for its results out of `git status`, unless the user has set rules of their own there.
pub fn hide_from_git(folder: &Path) -> Result<()> {
    let file = folder.join(".gitignore");
    if file.symlink_metadata().is_ok() {
        return Ok(());
    }
    write_private(&file, IGNORE_ALL)
}

/// The JSON object that a result file holds, if it holds one.
pub fn read_envelope(file: &Path) -> Option<Value> {
    let text = file.is_file().then(|| read_text(file, 64 << 20).ok())??;
    serde_json::from_str(&text).ok().filter(Value::is_object)
}

/// Says whether it wrote. A refusal replaces only an envelope that holds no answer.
pub fn write_refusal(file: &Path, refusal: &Value) -> bool {
    let is_worthless = |stored: Value| stored["envelope"] == 1 && stored["result"] == "";
    let is_free = file.metadata().map_or(true, |meta| meta.len() == 0) || read_envelope(file).is_some_and(is_worthless);
    is_free && write_private(file, &refusal.to_string()).is_ok()
}

/// Whether Convene wrote this: an envelope, a manifest's summary, a job's record or debug file, part of one, a council's export, or a
/// file of a run folder.
pub fn is_own_output(path: &Path, start: &[u8]) -> bool {
    [r#"{"envelope":1,"#, r#"{"convene_debug":1,"#, r#"{"manifest_run":""#, "<!-- convene council-", IGNORE_ALL]
        .iter()
        .any(|mark| start.starts_with(mark.as_bytes()))
        || path.parent().is_some_and(|folder| folder.ends_with(".summon-records"))
        || path
            .iter()
            .any(|folder| folder.to_str().is_some_and(|name| Council::is_id(name) || Deliberation::is_id(name)))
        || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes()))
}
