//! Recognises the files that Convene itself writes into a project, so that they count as nobody's changes.

use super::files::{UNFINISHED, read_text, write_private};
use crate::model::{Result, id};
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
    if !file.is_file() {
        return None;
    }
    let text = read_text(file, 64 << 20).ok()?;
    serde_json::from_str(&text).ok().filter(Value::is_object)
}

/// Writes a refusal's envelope to a result file, and returns whether it did. It replaces only an empty file, or an
/// envelope that holds no answer.
pub fn write_refusal(file: &Path, refusal: &Value) -> bool {
    let is_worthless = |stored: Value| stored["envelope"] == 1 && stored["result"] == "";
    let is_free = file.metadata().map_or(true, |meta| meta.len() == 0) || read_envelope(file).is_some_and(is_worthless);
    is_free && write_private(file, &refusal.to_string()).is_ok()
}

/// Whether Convene wrote a file that begins with `start`: an envelope, a manifest's summary, a job's record or debug
/// file, a council's export, a review's report, a file of a run's folder, or one that is still being written.
pub fn is_own_output(path: &Path, start: &[u8]) -> bool {
    [r#"{"envelope":1,"#, r#"{"convene_debug":1,"#, r#"{"manifest_run":""#, "<!-- convene council-", IGNORE_ALL]
        .iter()
        .any(|mark| start.starts_with(mark.as_bytes()))
        || is_review_report(path, start)
        || path.parent().is_some_and(|folder| folder.ends_with(".summon-records"))
        || path.iter().any(|folder| folder.to_str().is_some_and(|name| id::is_council_id(name) || id::is_vote_id(name)))
        || path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes()))
}

/// Whether a file that begins with `start` is a review's report. Its name counts too, so that code cannot pass for one.
pub fn is_review_report(path: &Path, start: &[u8]) -> bool {
    let marks = [r#"{"review_id":"review-"#, r#"{"properties":{"review_id":"review-"#, "<!-- convene review-"];
    path.extension().is_some_and(|extension| ["json", "sarif", "md"].iter().any(|known| extension == *known))
        && marks.iter().any(|mark| start.starts_with(mark.as_bytes()))
}
