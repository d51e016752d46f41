//! Reads the record that codex keeps of a thread, for the tool uses that its sandbox or its policy refused.
//!
//! codex reports no item for a command that the sandbox stops at once, nor for a patch that it rejects.

use crate::{
    backends::{Disk, Transcript, Watcher},
    model::{
        Result,
        turn::{StepKind, StepState},
    },
};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

/// What codex tells the model in place of a result.
const REJECTIONS: [&str; 4] = ["patch rejected", "approval policy is", "exec command rejected", "command blocked by"];
/// How a program reports the sandbox, on Linux and on macOS.
const SANDBOX_ERRORS: [&str; 2] = ["read-only file system", "operation not permitted"];

/// Where the record is, once codex has opened the thread.
pub type RolloutPath = Arc<OnceLock<PathBuf>>;

pub struct RolloutWatcher {
    path: RolloutPath,
    disk: &'static dyn Disk,
    /// When the turn began. Lines from before then belong to earlier turns.
    since: jiff::Timestamp,
}

#[derive(Deserialize)]
struct Line {
    timestamp: jiff::Timestamp,
    payload: Call,
}

/// A tool call, or its output.
#[derive(Deserialize)]
struct Call {
    call_id: String,
    #[serde(default)]
    name: String,
    /// A command's arguments, as JSON.
    #[serde(default)]
    arguments: String,
    /// The text of a patch.
    #[serde(default)]
    input: String,
    output: Option<Value>,
}

impl RolloutWatcher {
    pub fn new(path: RolloutPath, disk: &'static dyn Disk) -> Self {
        Self { path, disk, since: jiff::Timestamp::now() }
    }
}

impl Watcher for RolloutWatcher {
    fn closed(&mut self, verdict: Result<()>, out: &mut Transcript) -> Result<()> {
        let record = self.path.get().and_then(|path| self.disk.read_end(path)).unwrap_or_default();
        let lines = record.lines().rev().filter(|line| line.contains("\"call_id\""));
        let lines = lines.filter_map(|line| serde_json::from_str::<Line>(line).ok());
        let ours: Vec<Line> = lines.take_while(|line| line.timestamp >= self.since).collect();

        let mut calls = HashMap::new();
        for Line { payload, .. } in ours.into_iter().rev() {
            if let Some(output) = &payload.output {
                if let Some(call) = calls.remove(&payload.call_id) {
                    note_if_denied(&call, output.as_str().unwrap_or_default(), out);
                }
            } else if !payload.name.is_empty() {
                calls.insert(payload.call_id.clone(), payload);
            }
        }
        verdict
    }
}

/// Marks a call as a denied step if its output shows that codex or its sandbox refused it.
fn note_if_denied(call: &Call, output: &str, out: &mut Transcript) {
    let output = output.to_lowercase();
    let is_refused = REJECTIONS.iter().any(|clue| output.starts_with(clue))
        || SANDBOX_ERRORS.iter().any(|clue| output.contains(clue));
    if !is_refused {
        return;
    }
    match out.find_step(&call.call_id).map(|step| step.state) {
        // A command that succeeded has only printed those words.
        Some(StepState::Done | StepState::Running) => return,
        Some(StepState::Failed) => {}
        None => {
            let Some((kind, subject)) = describe(call) else { return };
            out.step(&call.call_id, kind, &subject, StepState::Failed);
        }
    }
    out.deny_step(&call.call_id);
}

fn describe(call: &Call) -> Option<(StepKind, String)> {
    if call.name == "apply_patch" {
        let files = call.input.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
        return Some((StepKind::Edit, files.map(|(_, path)| path).collect::<Vec<_>>().join(", ")));
    }
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    let command = match arguments.get("cmd").or(arguments.get("command"))? {
        Value::Array(words) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        command => command.as_str()?.to_owned(),
    };
    Some((StepKind::Run, command))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::plan::Files;

    const DISK: Files = Files(&[(
        "/rollout",
        r#"{"timestamp":"2020-01-01T00:00:00Z","payload":{"call_id":"old","name":"exec_command","arguments":"{\"cmd\":\"earlier\"}"}}
{"timestamp":"2020-01-01T00:00:00Z","payload":{"call_id":"old","output":"Read-only file system"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"a","name":"exec_command","arguments":"{\"cmd\":\"touch x\"}"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"a","output":"touch: x: Operation not permitted"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"b","name":"exec_command","arguments":"{\"cmd\":\"cat log\"}"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"b","output":"Operation not permitted"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"c","name":"apply_patch","input":"*** Begin Patch\n*** Add File: y\n+1"}}
{"timestamp":"2999-01-01T00:00:00Z","payload":{"call_id":"c","output":"patch rejected: read-only sandbox"}}"#,
    )]);

    #[test]
    fn only_this_turns_refused_calls_are_denied_steps() {
        let mut out = Transcript::default();
        out.step("b", StepKind::Run, "cat log", StepState::Done);
        RolloutWatcher::new(Arc::new(OnceLock::from(PathBuf::from("/rollout"))), &DISK)
            .closed(Ok(()), &mut out)
            .unwrap();
        let steps: Vec<_> = out.progress.steps.iter().map(|step| (&*step.subject, step.denied)).collect();
        assert_eq!(steps, [("cat log", false), ("touch x", true), ("y", true)]);
    }
}
