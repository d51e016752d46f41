//! Drives a headless gemini through one turn: sends the prompt, and reads its stream-json events.

use super::CLI;
use crate::{
    backends::{Driver, OutputEnd, Transcript, failure},
    model::{
        ErrorKind, Result,
        turn::{StepState, Tokens, Usage},
    },
};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct GeminiDriver {
    input: String,
    cwd: PathBuf,
    /// The message of the failure that gemini has reported. Its kind is told from the exit code, which comes later.
    error: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    session_id: Option<String>,
    model: Option<String>,
    role: String,
    content: String,
    tool_name: String,
    tool_id: String,
    parameters: Value,
    status: String,
    severity: String,
    message: String,
    error: Value,
    stats: Value,
}

impl GeminiDriver {
    pub fn new(input: String, cwd: &Path) -> Self {
        Self { input, cwd: cwd.to_owned(), error: None }
    }
}

impl Driver for GeminiDriver {
    fn start(&mut self, out: &mut Transcript) {
        out.send_last(std::mem::take(&mut self.input));
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        let Ok(event) = serde_json::from_str::<Event>(line) else { return };
        match (&*event.r#type, &*event.status) {
            ("init", _) => {
                out.progress.session_id = event.session_id;
                out.progress.targeted_model = event.model;
            }
            ("message", _) if event.role == "assistant" => out.write(&event.content),
            ("tool_use", _) => {
                out.abandon_passage();
                out.tool(&event.tool_id, &event.tool_name, &event.parameters, &self.cwd, StepState::Running);
            }
            ("tool_result", "success") => out.end_step(&event.tool_id, StepState::Done),
            ("tool_result", _) => out.fail_step(&event.tool_id, event.error["message"].as_str().unwrap_or_default()),
            ("error", _) if event.severity == "error" => self.error = Some(event.message),
            ("error", _) => out.warn(&event.message),
            ("result", status) => {
                record_usage(event.stats, out);
                if status == "success" {
                    return out.finish(Ok(()));
                }
                let said = event.error["message"].as_str().map(String::from).or(self.error.take());
                self.error = Some(said.unwrap_or_else(|| "gemini's turn failed.".into()));
            }
            _ => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, _out: &mut Transcript) -> Result<()> {
        if let Some(error) = super::login::startup_failure(stderr) {
            return Err(error);
        }
        let (kind, said) = match (ending.exit_code(), self.error.as_deref()) {
            (Some(41), said) => (
                ErrorKind::AuthenticationFailed,
                said.or(stderr.lines().rfind(|line| !line.trim().is_empty())).unwrap_or("gemini is not signed in."),
            ),
            (_, None) => match stderr.lines().find(|line| line.contains("Error resuming session")) {
                Some(said) => (ErrorKind::SessionNotFound, said),
                None => return Err(failure::exited(&CLI, ending.exit_code(), stderr)),
            },
            (_, Some(said)) if said.contains("empty response") => (ErrorKind::EmptyTerminalResult, said),
            (_, Some(said)) if stderr.contains("ModelNotFoundError") => (ErrorKind::ModelNotFound, said),
            // An HTTP status becomes the exit code, of which only the low byte is left.
            (code, Some(said)) => {
                let status = code.and_then(|code| u16::try_from(code + 256).ok()).filter(|status| *status >= 400);
                (failure::kind_of(status, said), said)
            }
        };
        Err(failure::explain(kind, said, Some(&CLI)))
    }
}

/// Records the turn's tokens, and the model that served it.
fn record_usage(stats: Value, out: &mut Transcript) {
    let number = |key| stats[key].as_u64().unwrap_or(0);
    if number("total_tokens") == 0 {
        return;
    }
    for (model, used) in stats["models"].as_object().into_iter().flatten() {
        if used["total_tokens"].as_u64() > Some(0) {
            out.served_by(model);
        }
    }
    // With a router or a fallback among them, the totals do not say which model wrote the answer.
    if out.progress.models_used.len() > 1 {
        out.progress.served_model = None;
    }
    // Thinking is paid for as output, and shows only in the total.
    let input = number("input_tokens");
    let output = number("total_tokens").saturating_sub(input).max(number("output_tokens"));
    let tokens = Tokens { input, cached: number("cached"), output };
    out.progress.usage = Some(Usage { tokens, cost_usd: None, vendor: stats });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{Request, capture, gemini::Gemini, replay_to_exit},
        model::{Env, turn::Progress},
    };

    fn run(stdout: &str, code: i32, stderr: &str) -> (Progress, Result<(), ErrorKind>) {
        let env = Env::from_iter([("HOME", "/h")]);
        let request = Request { cwd: Path::new("/work-dir"), ..Request::example(&env) };
        let (out, verdict) = replay_to_exit(&Gemini, &request, stdout, code, stderr);
        (out.progress, verdict.map_err(|error| error.kind))
    }

    #[test]
    fn reads_text_steps_usage_and_the_served_model() {
        let (progress, verdict) = run(&capture("gemini/tool-write.jsonl"), 0, "");
        assert_eq!((verdict, &*progress.text), (Ok(()), "Hello from the mock."));
        assert_eq!((&*progress.steps[0].subject, progress.steps[0].state), ("write.txt", StepState::Done));
        assert_eq!(progress.usage.unwrap().tokens, Tokens { input: 240, cached: 40, output: 14 });
        assert_eq!(progress.served_model.as_deref(), Some("served-model-x"));
        assert_eq!(run(&capture("gemini/tool-denied.jsonl"), 0, "").0.steps[0].state, StepState::Failed);
    }

    #[test]
    fn two_models_at_work_prove_neither() {
        let both =
            capture("gemini/tool-write.jsonl").replace(r#""models":{"#, r#""models":{"router":{"total_tokens":9},"#);
        let (progress, _) = run(&both, 0, "");
        assert_eq!((progress.served_model, progress.models_used.len()), (None, 2));
    }

    #[test]
    fn failures_are_typed() {
        for (file, code, kind, text) in [
            ("401.jsonl", 145, ErrorKind::AuthenticationFailed, ""),
            ("429.jsonl", 173, ErrorKind::RateLimited, ""),
            ("500.jsonl", 244, ErrorKind::ProviderError, ""),
            ("empty.jsonl", 0, ErrorKind::EmptyTerminalResult, ""),
            ("cut-stream.jsonl", 1, ErrorKind::ProviderError, "Hello from "),
            ("not-logged-in.stderr", 41, ErrorKind::AuthenticationFailed, ""),
            ("resume-unknown.stderr", 42, ErrorKind::SessionNotFound, ""),
        ] {
            let said = capture(&format!("gemini/{file}"));
            let (progress, verdict) =
                if file.ends_with("stderr") { run("", code, &said) } else { run(&said, code, "") };
            assert_eq!(
                (verdict, &*progress.text, progress.served_model.is_some()),
                (Err(kind), text, code == 0),
                "{file}"
            );
        }
    }
}
