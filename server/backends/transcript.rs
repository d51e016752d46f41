//! Where a driver puts what it learns, and what it wants sent. Every part of it is bounded.

use super::denials;
use crate::model::{
    Error, ErrorKind, Result,
    approval::Permission,
    text,
    turn::{Progress, Step, StepKind, StepState},
};
use std::{
    path::Path,
    time::{Duration, Instant},
};

const TEXT_LIMIT: usize = 8 << 20;
const STEP_LIMIT: usize = 1000;
const STEP_ID_LIMIT: usize = 100;
/// In characters, of what a request for approval would do.
const REQUEST_LIMIT: usize = 50_000;

#[derive(Default)]
pub struct Transcript {
    /// Its text still has any terminal escapes, since one may be split across deltas. See [`Self::snapshot`].
    pub progress: Progress,
    /// The vendor holds a steering message, which the model sees only when its tool call has returned.
    pub has_unread_steering: bool,
    /// The last passage is still being written.
    open: bool,
    previous_answer_at: usize,
    written_at: Option<Instant>,
    input: Vec<Input>,
    slow_messages: Vec<SlowMessage>,
    verdict: Option<Result<()>>,
    line_is_private: bool,
    steered: Option<bool>,
    requests: Vec<(serde_json::Value, Permission)>,
}

#[derive(Debug, PartialEq)]
pub enum Input {
    Line(String),
    Close,
}

/// Writes a message for the agent. It may walk the whole project, so the runtime gives it a thread of its own.
pub type SlowMessage = Box<dyn FnOnce() -> Written + Send>;

/// What a [`SlowMessage`] gives.
pub struct Written {
    pub message: serde_json::Value,
    pub warnings: Vec<String>,
}

impl Transcript {
    /// A new passage begins. One that was never completed is being sent again, after a retry.
    pub fn begin_passage(&mut self) {
        if std::mem::take(&mut self.open) {
            self.progress.text.truncate(self.progress.answer_at.saturating_sub(2));
            self.progress.answer_at = self.previous_answer_at;
        }
    }

    pub fn write(&mut self, delta: &str) {
        if delta.is_empty() {
            return;
        }
        self.written_at = Some(Instant::now());
        let progress = &mut self.progress;
        if !std::mem::replace(&mut self.open, true) {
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

    /// Keeps a passage that will never be completed. Says whether there was one.
    pub fn abandon_passage(&mut self) -> bool {
        std::mem::take(&mut self.open)
    }

    /// The vendor's own copy of the whole passage, which replaces its deltas.
    pub fn complete_passage(&mut self, whole: &str) {
        self.begin_passage();
        self.write(whole);
        self.open = false;
    }

    pub fn step(&mut self, id: &str, kind: StepKind, subject: &str, state: StepState) {
        let (id, subject) = (text::head(id, STEP_ID_LIMIT), text::strip_escapes(&text::head(subject, 300)));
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

    /// A step from a tool's name and arguments, which are much alike from one CLI to the next.
    pub fn tool(&mut self, id: &str, name: &str, input: &serde_json::Value, cwd: &Path, state: StepState) {
        let kind = match &*text::squash(name) {
            "read" | "readfile" | "readmanyfiles" | "viewfile" => StepKind::Read,
            "glob" | "grep" | "grepsearch" | "list" | "listdirectory" | "ls" => StepKind::Search,
            "write" | "writefile" | "writetofile" | "edit" | "replace" | "applypatch" | "delete" => StepKind::Edit,
            "bash" | "shell" | "runshellcommand" | "runcommand" => StepKind::Run,
            _ => StepKind::Other,
        };
        let subject = subject_of(input, cwd).filter(|_| kind != StepKind::Other);
        self.step(id, kind, subject.unwrap_or(name), state);
    }

    pub fn end_step(&mut self, id: &str, state: StepState) {
        if let Some(step) = self.find_step(id) {
            step.state = state;
        }
    }

    /// `result` is what the model was told, which shows whether the tool failed or was denied.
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

    pub fn served_by(&mut self, model: &str) {
        let (model, used) = (text::head(model, 200), &mut self.progress.models_used);
        if !used.contains(&model) && used.len() < 16 {
            used.push(model.clone());
        }
        self.progress.served_model = Some(model);
    }

    pub fn delayed(&mut self, why: &str) {
        self.progress.delay = Some(text::head(why, 300));
    }

    pub fn warn(&mut self, warning: &str) {
        let (warning, warnings) = (text::head(warning, 500), &mut self.progress.warnings);
        if !warnings.contains(&warning) && warnings.len() < 16 {
            warnings.push(warning);
        }
    }

    pub fn send(&mut self, message: &serde_json::Value) {
        self.input.push(Input::Line(format!("{message}\n")));
    }

    /// Sends a message once it has been written. Others may overtake it.
    pub fn send_later(&mut self, write: impl FnOnce() -> Written + Send + 'static) {
        self.slow_messages.push(Box::new(write));
    }

    pub fn take_slow_messages(&mut self) -> Vec<SlowMessage> {
        std::mem::take(&mut self.slow_messages)
    }

    pub fn send_written(&mut self, written: &Written) {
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

    /// The current line may hold the user's settings or account, so it is left out of the raw output that is kept.
    pub fn keep_line_private(&mut self) {
        self.line_is_private = true;
    }

    /// Whether the vendor took the last steering message.
    pub fn steered(&mut self, taken: bool) {
        self.steered = Some(taken);
        self.has_unread_steering |= taken;
    }

    /// The driver gets `token` back with the ruling.
    pub fn ask(&mut self, token: serde_json::Value, tool: &str, command: &str, reason: Option<&str>) {
        let unshown = command.chars().count().saturating_sub(REQUEST_LIMIT);
        let cut = if unshown > 0 { format!("\n[{unshown} more characters are not shown]") } else { String::new() };
        let (tool, reason) = (text::head(tool, 200), reason.map(|reason| text::head(reason, 2000)));
        self.requests.push((token, Permission { tool, command: text::head(command, REQUEST_LIMIT) + &cut, reason }));
    }

    pub fn take_requests(&mut self) -> Vec<(serde_json::Value, Permission)> {
        std::mem::take(&mut self.requests)
    }

    pub fn take_steered(&mut self) -> Option<bool> {
        self.steered.take()
    }

    /// The first verdict stands.
    pub fn finish(&mut self, verdict: Result<()>) {
        self.verdict.get_or_insert(verdict);
    }

    pub fn take_input(&mut self) -> Vec<Input> {
        std::mem::take(&mut self.input)
    }

    pub fn take_verdict(&mut self) -> Option<Result<()>> {
        self.verdict.take()
    }

    pub fn take_privacy(&mut self) -> bool {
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
        let (mut out, id) = (Transcript::default(), "x".repeat(500));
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
        ["\x1b[3", "1mred\x1b", "[0m"].into_iter().for_each(|delta| out.write(delta));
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
