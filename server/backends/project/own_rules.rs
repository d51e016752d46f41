//! Finds the paths that only one CLI's own settings keep from it. That CLI's file tools refuse them, so the history that
//! Convene reads for it must too.

use super::{SettingsFile, claude, gemini, rules, strings};
use crate::{
    backends::Request,
    model::{Result, denied::Denial},
};
use serde_json::Value;

/// The rules that take reading away altogether. They are handed on to no other vendor.
const NO_READING: [&str; 4] = ["Read", "Read(**)", "Read(/**)", "Read(./**)"];

/// What the user's `own` settings for claude deny, and everything if those or the project's deny all reading.
pub fn of_claude(request: &Request, own: &Value) -> Result<Vec<Denial>> {
    let project = request.project;
    let denies_all =
        |settings: &Value| strings(&settings["permissions"]["deny"]).any(|rule| NO_READING.contains(&rule));
    if denies_all(own) || project.values(&claude::FORMAT).any(denies_all) {
        return Ok(vec![Denial::of_reading(request.cwd.to_owned(), "")]);
    }
    let file = SettingsFile {
        format: &claude::FORMAT,
        path: "~/.claude/settings.json".into(),
        folder: project.workspace.subfolder.clone(),
        value: own.clone(),
    };
    rules::denials(&[file], &project.workspace, request.disk, &mut Vec::new())
}

/// What the project's ignore files for gemini name.
pub fn of_gemini(request: &Request) -> Result<Vec<Denial>> {
    let mut denials: Vec<Denial> = Vec::new();
    for line in gemini::ignore_files(request)?.iter().flat_map(|file| file.lines()).map(str::trim) {
        if let Some(exception) = line.strip_prefix('!') {
            for earlier in &mut denials {
                earlier.except.extend(globs(exception));
            }
        } else if !line.is_empty() && !line.starts_with('#') {
            denials.extend(globs(line).iter().map(|glob| Denial::of_reading(request.cwd.to_owned(), glob)));
        }
    }
    Ok(denials)
}

/// The globs for a line of an ignore file. A name with no slash before its end matches at any depth.
fn globs(line: &str) -> Vec<String> {
    let line = line.trim_end_matches('/');
    if line.contains('/') {
        rules::readings(line.trim_start_matches('/'))
    } else {
        rules::readings(&format!("**/{line}"))
    }
}
