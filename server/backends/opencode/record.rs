//! Reads a turn from opencode's own database. Over ACP, only the database says how the answer ended, and how many
//! tokens all of its requests used.

use super::driver::{add_usage, judge_finish};
use crate::{
    backends::{Disk, Request, Transcript},
    model::{Result, now_ms},
};
use serde_json::Value;
use std::path::PathBuf;

const MESSAGES: &str = "SELECT data FROM message WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id";

pub struct Record {
    database: PathBuf,
    disk: &'static dyn Disk,
    /// When the turn began. Messages from before then belong to earlier turns.
    since_ms: i64,
}

impl Record {
    pub fn new(request: &Request) -> Self {
        let folder = super::CLI.config_dir(request.env).unwrap_or_default().join("opencode");
        let database = folder.join(request.env.get("OPENCODE_DB").unwrap_or("opencode.db"));
        Self { database, disk: request.disk, since_ms: now_ms() }
    }

    /// Replaces the turn's usage with the database's, and returns the verdict that the database supports.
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
