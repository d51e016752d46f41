//! Keeps the files of a council or a vote out of the project while its agents are at work there.
//!
//! The files name the agents and hold what each has said, so an agent that read them would no longer judge blind.

use super::{Home, files, git};
use crate::model::{Error, Result};
use serde_json::{Value, json};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Whether `path` is in the project that agents at work in `cwd` are free to read.
pub fn is_in_project(path: &Path, cwd: &Path) -> bool {
    let path = files::resolved(path);
    path.starts_with(git::checkout(cwd).unwrap_or(cwd)) || path.starts_with(git::project(cwd).root)
}

/// What an `--out` file holds in place of `envelope`: enough to find the run, and nothing that an agent has said.
pub fn placeholder(envelope: &Value) -> String {
    let mut placeholder = json!({});
    for key in ["envelope", "mode", "status", "state", "council_state", "run_id", "url", "generation"] {
        if let Some(value) = envelope.get(key) {
            placeholder[key] = value.clone();
        }
    }
    placeholder["sealed"] = true.into();
    placeholder["headline"] = "Under way. The result is written here once no agent is at work on it.".into();
    placeholder.to_string()
}

/// Moves what a run folder holds from an earlier pause or end into Convene's own folder.
pub fn withdraw(run_dir: &Path, run_id: &str, home: &Home) -> Result<()> {
    move_contents(run_dir, &holding_folder(run_id, home)).map_err(|cause| Error::io("empty", run_dir, &cause))
}

/// Puts back what [`withdraw`] took, if it took anything.
pub fn restore(run_dir: &Path, run_id: &str, home: &Home) -> Result<()> {
    let held = holding_folder(run_id, home);
    if !held.exists() {
        return Ok(());
    }
    let moved = move_contents(&held, run_dir).and_then(|()| fs::remove_dir(&held));
    moved.map_err(|cause| Error::io("write to", run_dir, &cause))
}

fn holding_folder(run_id: &str, home: &Home) -> PathBuf {
    home.path().join("sealed").join(run_id)
}

fn move_contents(from: &Path, to: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(from) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.file_name());
        fs::create_dir_all(to)?;
        if entry.file_type()?.is_dir() {
            move_contents(&source, &target)?;
            fs::remove_dir(&source)?;
        } else if fs::rename(&source, &target).is_err() {
            // The two folders may be on different disks.
            fs::copy(&source, &target)?;
            fs::remove_file(&source)?;
        }
    }
    Ok(())
}
