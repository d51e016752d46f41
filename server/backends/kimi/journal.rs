//! Reads the record that kimi keeps of a session. Only that record has a turn's tokens, or says that a turn over ACP
//! failed.

use crate::{
    backends::{Disk, Transcript, Watcher, failure},
    model::{
        ErrorKind, Result, now_ms, text,
        turn::{Tokens, Usage},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::PathBuf;

/// How many characters of an answer that timed out go into the envelope's `partial`.
const PARTIAL_LIMIT: usize = 4000;
/// The kinds of record that are read.
const RECORDS: [&str; 3] = ["usage.record", "step.end", "turn.ended"];

pub struct JournalWatcher {
    home: PathBuf,
    disk: &'static dyn Disk,
    /// When the turn began. Records from before then belong to earlier turns.
    since_ms: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    r#type: String,
    time: i64,
    model: Option<String>,
    usage: Value,
    reason: String,
    error: Value,
    event: Value,
}

impl JournalWatcher {
    pub fn new(home: PathBuf, disk: &'static dyn Disk) -> Self {
        Self { home, disk, since_ms: now_ms() }
    }

    fn records(&self, session: &str) -> Option<Vec<Record>> {
        let folders = self.disk.list(&self.home.join("sessions"));
        let journal = folders
            .iter()
            .find_map(|folder| self.disk.read_end(&folder.join(session).join("agents/main/wire.jsonl")))?;
        let lines = journal.lines().filter(|line| RECORDS.iter().any(|name| line.contains(name)));
        let records = lines.filter_map(|line| serde_json::from_str::<Record>(line).ok());
        Some(records.filter(|record| record.time >= self.since_ms).collect())
    }
}

impl Watcher for JournalWatcher {
    fn closed(&mut self, verdict: Result<()>, out: &mut Transcript) -> Result<()> {
        if verdict.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout) && !out.progress.text.is_empty() {
            out.detail("partial", partial(&out.snapshot().text));
        }
        let records = out.progress.session_id.as_ref().and_then(|session| self.records(session)).unwrap_or_default();
        record_usage(&records, out);
        verdict?;
        match records.iter().rfind(|record| record.r#type == "turn.ended") {
            Some(Record { reason, error, .. }) if reason == "failed" => {
                let [code, message] = ["code", "message"].map(|key| error[key].as_str().unwrap_or("unknown"));
                return Err(super::explain(&format!("{code}: {message}")));
            }
            Some(_) => {}
            None => out.warn("kimi's record of the turn was not found, so the answer may not be whole."),
        }
        let last_request = records.iter().rfind(|record| record.event["type"] == "step.end");
        match last_request.and_then(|record| record.event["rawFinishReason"].as_str()) {
            Some(reason) => failure::judge_finish(reason),
            None => Ok(()),
        }
    }
}

/// Adds up the tokens of the turn's requests.
fn record_usage(records: &[Record], out: &mut Transcript) {
    let requests: Vec<_> = records.iter().filter(|record| record.r#type == "usage.record").collect();
    let Some(last) = requests.last() else { return };
    let sum =
        |key: &str| requests.iter().filter_map(|request| request.usage[key].as_u64()).fold(0, u64::saturating_add);
    let [fresh, cached, stored, output] = ["inputOther", "inputCacheRead", "inputCacheCreation", "output"].map(sum);
    let tokens = Tokens { input: fresh.saturating_add(cached).saturating_add(stored), cached, output };
    let vendor = json!({"inputOther": fresh, "inputCacheRead": cached, "inputCacheCreation": stored, "output": output});
    out.progress.usage = Some(Usage { tokens, cost_usd: None, vendor });
    if out.progress.targeted_model.is_none() {
        out.progress.targeted_model.clone_from(&last.model);
    }
}

/// The envelope's `partial` field: the end of what was written before a timeout.
fn partial(whole: &str) -> Value {
    let kept = text::tail(whole, PARTIAL_LIMIT);
    let captured = whole.chars().count();
    let retained = kept.chars().count();
    json!({
        "text": kept, "authoritative": false, "source": "stream_parts_pre_eof", "finalized": false,
        "captured_chars": captured, "bytes_retained": kept.len(),
        "truncated": retained < captured, "truncated_chars": captured - retained,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{backends::plan::Files, model::Error};

    const DISK: Files = Files(&[(
        "/k/sessions/wd_a/s/agents/main/wire.jsonl",
        r#"{"type":"usage.record","usage":{"inputOther":999},"time":1}
{"type":"usage.record","model":"m","usage":{"inputOther":100,"inputCacheRead":20,"output":7},"time":5}
{"type":"usage.record","model":"m","usage":{"inputOther":100,"output":7},"time":6}
{"type":"turn.ended","reason":"failed","error":{"code":"provider.api_error","message":"404 no"},"time":7}"#,
    )]);

    #[test]
    fn a_turn_that_seemed_to_end_well_gets_its_failure_and_its_own_tokens() {
        let mut out = Transcript::default();
        out.progress.session_id = Some("s".into());
        let verdict = JournalWatcher { home: "/k".into(), disk: &DISK, since_ms: 5 }.closed(Ok(()), &mut out);
        assert_eq!(verdict.unwrap_err().kind, ErrorKind::ModelNotFound);
        assert_eq!(out.progress.usage.unwrap().tokens, Tokens { input: 220, cached: 20, output: 14 });
    }

    #[test]
    fn a_timeout_has_what_was_written() {
        let mut out = Transcript::default();
        let timeout = Error::new(ErrorKind::Timeout, "late");
        out.write("So far");
        assert_eq!(JournalWatcher::new("/k".into(), &DISK).closed(Err(timeout.clone()), &mut out), Err(timeout));
        assert_eq!(out.progress.details["partial"]["text"], "So far");
    }
}
