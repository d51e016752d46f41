//! The transcript of one turn: a driver puts into it what it learns and what it wants sent, and the runtime takes those
//! out. Every part of it is bounded.
//!
//! An agent's text comes as passages, with tool uses between them. The last passage is the answer.

use super::{denials, tool_server};
use crate::model::{
    Error, ErrorKind, Result,
    approval::Permission,
    text,
    turn::{Progress, Step, StepKind, StepState},
    turn_tool::TurnTool,
};
use std::{
    path::Path,
    time::{Duration, Instant},
};

const TEXT_LIMIT: usize = 8 << 20;
const STEP_LIMIT: usize = 1000;
const STEP_ID_LIMIT: usize = 100;
/// How many characters of a request for approval are shown.
const REQUEST_LIMIT: usize = 50_000;

#[derive(Default)]
pub struct Transcript {
    /// What the agent has done so far. Its text still has any terminal escapes, since one may be split across deltas.
    /// [`Self::snapshot`] removes them.
    pub progress: Progress,
    /// Whether the vendor holds a steering message, which the model sees only when its tool call has returned.
    pub has_unread_steering: bool,
    /// Whether the last passage is still being written.
    is_passage_open: bool,
    /// Where the passage before the last one begins, in case the last one is withdrawn.
    previous_answer_at: usize,
    written_at: Option<Instant>,
    input: Vec<Input>,
    slow_messages: Vec<SlowMessage>,
    verdict: Option<Result<()>>,
    line_is_private: bool,
    steered: Option<bool>,
    requests: Vec<(serde_json::Value, Permission)>,
}

/// Something to do to the agent's stdin.
#[derive(Debug, PartialEq)]
pub enum Input {
    Line(String),
    Close,
}

/// Prepares a message for the agent. It may walk the whole project, so the runtime gives it a thread of its own.
pub type SlowMessage = Box<dyn FnOnce() -> PreparedMessage + Send>;

/// The result of a [`SlowMessage`].
pub struct PreparedMessage {
    pub message: serde_json::Value,
    pub warnings: Vec<String>,
}

impl Transcript {
    /// Begins a passage. One that was never completed is dropped, since the vendor is sending it again after a retry.
    pub fn begin_passage(&mut self) {
        if std::mem::take(&mut self.is_passage_open) {
            self.progress.text.truncate(self.progress.answer_at.saturating_sub(2));
            self.progress.answer_at = self.previous_answer_at;
        }
    }

    /// Adds text to the open passage, or opens one.
    pub fn write(&mut self, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.written_at = Some(Instant::now());
        let progress = &mut self.progress;
        if !self.is_passage_open {
            self.is_passage_open = true;
            if !progress.text.is_empty() {
                progress.text.push_str("\n\n");
            }
            self.previous_answer_at = std::mem::replace(&mut progress.answer_at, progress.text.len());
        }
        progress.delay = None;
        let room = TEXT_LIMIT.saturating_sub(progress.text.len());
        progress.text.push_str(&delta[..delta.floor_char_boundary(room)]);
        if delta.len() > room {
            let message = format!("The answer passed {} MiB, so the turn was ended.", TEXT_LIMIT >> 20);
            self.finish(Err(Error::new(ErrorKind::OutputTooLarge, message)));
        }
    }

    pub fn wrote_within(&self, span: Duration) -> bool {
        self.written_at.is_some_and(|at| at.elapsed() < span)
    }

    /// Closes the open passage as it stands, and returns whether there was one.
    pub fn abandon_passage(&mut self) -> bool {
        std::mem::take(&mut self.is_passage_open)
    }

    /// Replaces the open passage's deltas with the vendor's own copy of the whole passage, and closes it.
    pub fn complete_passage(&mut self, whole: &str) {
        self.begin_passage();
        self.write(whole);
        self.is_passage_open = false;
    }

    /// Records a tool use, or updates the one with this id.
    pub fn step(&mut self, id: &str, kind: StepKind, subject: &str, state: StepState) {
        let (kind, subject) = match self.turn_tool_of(id, kind, subject) {
            Some(tool) => (tool.step_kind(), tool.step_subject()),
            None => (kind, subject),
        };
        let id = text::head(id, STEP_ID_LIMIT);
        let subject = text::strip_escapes(&text::head(subject, 300));
        self.progress.delay = None;
        let steps = &mut self.progress.steps;
        if let Some(step) = steps.iter_mut().rfind(|step| step.id == id) {
            *step = Step { id, kind, subject, state, denied: step.denied && state == StepState::Failed };
        } else if steps.len() < STEP_LIMIT {
            steps.push(Step { id, kind, subject, state, denied: false });
        } else {
            self.warn(&format!("Only the first {STEP_LIMIT} tool uses are listed."));
        }
    }

    /// The tool that a step calls, if it is one of the turn's own. A later update of the step may no longer name it.
    fn turn_tool_of(&mut self, id: &str, kind: StepKind, subject: &str) -> Option<TurnTool> {
        if kind == StepKind::Other
            && let Some(tool) = tool_server::tool_named(subject)
        {
            return Some(tool);
        }
        TurnTool::of_step(self.find_step(id)?)
    }

    /// Records a step from a tool's name and arguments, which are much alike from one CLI to the next.
    pub fn tool(&mut self, id: &str, name: &str, input: &serde_json::Value, cwd: &Path, state: StepState) {
        let kind = match &*text::squash(name) {
            "read" | "readfile" | "readmanyfiles" | "viewfile" => StepKind::Read,
            "glob" | "grep" | "grepsearch" | "list" | "listdirectory" | "ls" => StepKind::Search,
            "write" | "writefile" | "writetofile" | "edit" | "replace" | "applypatch" | "delete" => StepKind::Edit,
            "bash" | "shell" | "runshellcommand" | "runcommand" => StepKind::Run,
            _ => StepKind::Other,
        };
        let subject = if kind == StepKind::Other { None } else { subject_of(input, cwd) };
        self.step(id, kind, subject.unwrap_or(name), state);
    }

    pub fn end_step(&mut self, id: &str, state: StepState) {
        if let Some(step) = self.find_step(id) {
            step.state = state;
        }
    }

    /// Marks a step as failed. `result` is what the model was told, which shows whether the tool was denied.
    pub fn fail_step(&mut self, id: &str, result: &str) {
        if let Some(step) = self.find_step(id) {
            step.state = StepState::Failed;
            step.denied |= denials::is_denial(step.kind, result);
        }
    }

    pub fn deny_step(&mut self, id: &str) {
        if let Some(step) = self.find_step(id) {
            step.state = StepState::Failed;
            step.denied = true;
        }
    }

    pub fn find_step(&mut self, id: &str) -> Option<&mut Step> {
        let id = text::head(id, STEP_ID_LIMIT);
        self.progress.steps.iter_mut().rfind(|step| step.id == id)
    }

    /// Records the model that the provider says it served.
    pub fn served_by(&mut self, model: &str) {
        let model = text::head(model, 200);
        let used = &mut self.progress.models_used;
        if !used.contains(&model) && used.len() < 16 {
            used.push(model.clone());
        }
        self.progress.served_model = Some(model);
    }

    /// Shows why the agent is making no progress, until it next does.
    pub fn delayed(&mut self, why: &str) {
        self.progress.delay = Some(text::head(why, 300));
    }

    pub fn warn(&mut self, warning: &str) {
        let warning = text::head(warning, 500);
        let warnings = &mut self.progress.warnings;
        if !warnings.contains(&warning) && warnings.len() < 16 {
            warnings.push(warning);
        }
    }

    pub fn send(&mut self, message: &serde_json::Value) {
        self.input.push(Input::Line(format!("{message}\n")));
    }

    /// Sends a message that takes time to prepare. Other messages may overtake it.
    pub fn send_later(&mut self, write: impl FnOnce() -> PreparedMessage + Send + 'static) {
        self.slow_messages.push(Box::new(write));
    }

    pub fn take_slow_messages(&mut self) -> Vec<SlowMessage> {
        std::mem::take(&mut self.slow_messages)
    }

    pub fn send_written(&mut self, written: &PreparedMessage) {
        for warning in &written.warnings {
            self.warn(warning);
        }
        self.send(&written.message);
    }

    /// Sends all that the agent will get, for a CLI that reads its prompt to the end.
    pub fn send_last(&mut self, text: String) {
        self.input.extend([Input::Line(text), Input::Close]);
    }

    /// Sets an envelope field that only this backend has.
    pub fn detail(&mut self, name: &str, value: impl Into<serde_json::Value>) {
        self.progress.details.insert(name.to_owned(), value.into());
    }

    pub fn close_input(&mut self) {
        self.input.push(Input::Close);
    }

    /// Leaves the current line out of the raw output that is kept, since it may hold the user's settings or account.
    pub fn keep_line_private(&mut self) {
        self.line_is_private = true;
    }

    /// Records whether the vendor took the last steering message.
    pub fn steered(&mut self, taken: bool) {
        self.steered = Some(taken);
        self.has_unread_steering |= taken;
    }

    /// Asks for approval of an action. The driver gets `token` back with the answer.
    pub fn ask(&mut self, token: serde_json::Value, tool: &str, command: &str, reason: Option<&str>) {
        let unshown = command.chars().count().saturating_sub(REQUEST_LIMIT);
        let cut = if unshown > 0 { format!("\n[{unshown} more characters are not shown]") } else { String::new() };
        let tool = text::head(tool, 200);
        let reason = reason.map(|reason| text::head(reason, 2000));
        self.requests.push((token, Permission { tool, command: text::head(command, REQUEST_LIMIT) + &cut, reason }));
    }

    pub fn take_requests(&mut self) -> Vec<(serde_json::Value, Permission)> {
        std::mem::take(&mut self.requests)
    }

    pub fn take_steered(&mut self) -> Option<bool> {
        self.steered.take()
    }

    /// Ends the turn. If it is called twice, the first verdict stands.
    pub fn finish(&mut self, verdict: Result<()>) {
        self.verdict.get_or_insert(verdict);
    }

    pub fn take_input(&mut self) -> Vec<Input> {
        std::mem::take(&mut self.input)
    }

    pub fn take_verdict(&mut self) -> Option<Result<()>> {
        self.verdict.take()
    }

    /// Whether [`Self::keep_line_private`] has been called since this last was.
    pub fn take_line_is_private(&mut self) -> bool {
        std::mem::take(&mut self.line_is_private)
    }

    /// The progress so far, fit to store and show.
    pub fn snapshot(&self) -> Progress {
        let mut progress = self.progress.clone();
        if progress.text.contains('\x1b') {
            let (earlier, answer) = self.progress.text.split_at(progress.answer_at);
            progress.text = text::strip_escapes(earlier);
            progress.answer_at = progress.text.len();
            progress.text.push_str(&text::strip_escapes(answer));
        }
        progress
    }
}

/// The command, pattern or file among a tool's arguments.
pub fn subject_of<'a>(input: &'a serde_json::Value, cwd: &Path) -> Option<&'a str> {
    let keys = ["command", "pattern", "file_path", "filePath", "path", "dir_path"];
    let subject = keys.iter().find_map(|key| input[key].as_str())?;
    Some(Path::new(subject).strip_prefix(cwd).ok().and_then(Path::to_str).unwrap_or(subject))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_with_a_long_id_ends() {
        let mut out = Transcript::default();
        let id = "x".repeat(500);
        out.step(&id, StepKind::Run, "ls", StepState::Running);
        out.end_step(&id, StepState::Done);
        assert_eq!(out.progress.steps[0].state, StepState::Done);
    }

    #[test]
    fn a_passage_sent_again_replaces_the_first_try() {
        let mut out = Transcript::default();
        out.complete_passage("Looking.");
        out.write("The ans");
        out.begin_passage();
        out.write("The answer");
        assert_eq!(out.progress.text, "Looking.\n\nThe answer");
        out.complete_passage("The answer.");
        out.complete_passage("");
        assert_eq!((&*out.progress.text, out.progress.answer()), ("Looking.\n\nThe answer.", "The answer."));
    }

    #[test]
    fn an_escape_split_across_deltas_is_removed() {
        let mut out = Transcript::default();
        out.complete_passage("\x1b[1ma");
        for delta in ["\x1b[3", "1mred\x1b", "[0m"] {
            out.write(delta);
        }
        assert_eq!((&*out.snapshot().text, out.snapshot().answer()), ("a\n\nred", "red"));
    }

    #[test]
    fn an_endless_answer_ends_the_turn_and_keeps_its_start() {
        let mut out = Transcript::default();
        out.write(&"한".repeat(TEXT_LIMIT / 2));
        assert_eq!(out.take_verdict().unwrap().unwrap_err().kind, ErrorKind::OutputTooLarge);
        assert_eq!(out.progress.text.len(), TEXT_LIMIT / 3 * 3);
    }
}
