//! Reads opencode's own database. Only that says where a session began and, over ACP, how an answer ended and what all
//! its requests used.

use super::stream::{add_usage, judge_finish};
use crate::{
    backends::{Disk, Request, Transcript},
    model::{Error, ErrorKind, Result, now_ms},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

const MESSAGES: &str = "SELECT data FROM message WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id";

pub struct Record {
    database: PathBuf,
    disk: &'static dyn Disk,
    /// Earlier messages belong to earlier turns.
    since_ms: i64,
}

impl Record {
    pub fn new(request: &Request) -> Self {
        Self { database: database(request), disk: request.disk, since_ms: now_ms() }
    }

    /// Returns the verdict that stands.
    pub fn correct(&self, verdict: Result<()>, out: &mut Transcript) -> Result<()> {
        let Some(session) = &out.progress.session_id else { return verdict };
        let rows = self.disk.query(&self.database, MESSAGES, &[session, &self.since_ms.to_string()]);
        let messages = rows.iter().filter_map(|row| serde_json::from_str::<Value>(row).ok());
        let answers: Vec<Value> = messages.filter(|message| message["finish"].is_string()).collect();
        let Some(last) = answers.last() else {
            if verdict.is_ok() {
                out.warn("opencode's record of the turn was not found, so the answer and its tokens may not be whole.");
            }
            return verdict;
        };
        out.progress.usage = None;
        for answer in &answers {
            add_usage(answer, out);
        }
        verdict?;
        judge_finish(last["finish"].as_str(), out)
    }
}

/// Refuses a resume from another folder than the session's own, where opencode would call the model and then hang.
pub fn check_session_folder(request: &Request) -> Result<()> {
    let Some(session) = request.resume else { return Ok(()) };
    let found = request.disk.query(&database(request), "SELECT directory FROM session WHERE id = ?", &[session]);
    let Some(folder) = found.first() else { return Ok(()) };
    if request.disk.resolve(Path::new(folder)) == request.disk.resolve(request.cwd) {
        return Ok(());
    }
    let message = format!("That session began in {folder}, and can be resumed only there.");
    Err(Error::new(ErrorKind::SessionNotFound, message).hint("Pass that folder as --cwd, or start a new session here."))
}

fn database(request: &Request) -> PathBuf {
    let folder = super::CLI.config_dir(request.env).unwrap_or_default().join("opencode");
    folder.join(request.env.get("OPENCODE_DB").unwrap_or("opencode.db"))
}
