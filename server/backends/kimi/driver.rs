//! Drives `kimi -p` through one turn, by reading the chat messages that it prints.

use super::CLI;
use crate::{
    backends::{Driver, OutputEnd, Request, Transcript, failure},
    model::{Result, turn::StepState},
};
use serde_json::Value;
use std::path::PathBuf;

pub struct KimiDriver {
    cwd: PathBuf,
    resume: Option<String>,
    /// Judges kimi's version. It is used once, on the first message, which is the only one that may name the version.
    check_version: Option<fn(&str) -> Result<()>>,
}

impl KimiDriver {
    pub fn new(request: &Request, check_version: fn(&str) -> Result<()>) -> Self {
        Self {
            cwd: request.cwd.to_owned(),
            resume: request.resume.map(String::from),
            check_version: Some(check_version),
        }
    }
}

impl Driver for KimiDriver {
    fn start(&mut self, out: &mut Transcript) {
        out.close_input();
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        let Ok(message) = serde_json::from_str::<Value>(line) else { return };
        let text = |key: &str| message[key].as_str().unwrap_or_default();
        if let Some(check) = self.check_version.take()
            && let Err(error) = check(text("version"))
        {
            return out.finish(Err(error));
        }
        match (text("role"), text("type")) {
            ("meta", "turn.step.retrying") => {
                out.begin_passage();
                out.delayed(&format!("kimi is retrying: {}", text("error_message")));
            }
            ("meta", "session.resume_hint") => {
                out.progress.session_id = Some(text("session_id").to_owned());
                out.finish(Ok(()));
            }
            ("assistant", _) => {
                // kimi names the session only at the end, but if it answers at all, it has resumed the one that was
                // asked for.
                out.progress.session_id.clone_from(&self.resume);
                out.abandon_passage();
                out.write(text("content"));
                for call in message["tool_calls"].as_array().into_iter().flatten() {
                    let [id, name, input] = ["/id", "/function/name", "/function/arguments"]
                        .map(|key| call.pointer(key).and_then(Value::as_str).unwrap_or_default());
                    out.abandon_passage();
                    out.tool(id, name, &serde_json::from_str(input).unwrap_or_default(), &self.cwd, StepState::Running);
                }
            }
            ("tool", _) => {
                // A result has no flag for failure. These are the words for a tool that the tier has taken away.
                if text("content").starts_with("Tool \"") {
                    out.fail_step(text("tool_call_id"), text("content"));
                } else {
                    out.end_step(text("tool_call_id"), StepState::Done);
                }
            }
            _ => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, _out: &mut Transcript) -> Result<()> {
        let said = stderr.lines().rev().find_map(|line| line.strip_prefix("error: failed to run prompt: "));
        Err(said.map_or_else(|| failure::exited(&CLI, ending.exit_code(), stderr), super::explain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{capture, kimi::Kimi, replay_to_exit},
        model::{Env, ErrorKind, turn::Progress, turn_options::Transport},
    };

    fn run(stdout: &str, stderr: &str) -> (Progress, Result<(), ErrorKind>) {
        let env = Env::from_iter([("HOME", "/h")]);
        let request = Request { transport: Some(Transport::Subprocess), ..Request::example(&env) };
        let (out, verdict) = replay_to_exit(&Kimi, &request, stdout, 1, stderr);
        (out.progress, verdict.map_err(|error| error.kind))
    }

    #[test]
    fn reads_text_steps_and_the_session() {
        for (file, state) in [("tool-write", StepState::Done), ("tool-denied", StepState::Failed)] {
            let (progress, verdict) = run(&capture(&format!("kimi/{file}.jsonl")), "");
            assert_eq!((verdict, &*progress.text, progress.steps[0].state), (Ok(()), "Hello from the mock.", state));
            assert!(progress.session_id.unwrap().starts_with("session_"));
        }
    }

    #[test]
    fn an_older_kimi_is_not_trusted_with_a_tier() {
        let older = capture("kimi/tool-write.jsonl").replace("2.1.0", "0.38.1");
        assert_eq!(run(&older, "").1, Err(ErrorKind::PermissionUnsupported));
    }

    #[test]
    fn failures_are_typed() {
        for (file, kind) in [
            ("401", ErrorKind::AuthenticationFailed),
            ("429", ErrorKind::RateLimited),
            ("500", ErrorKind::ProviderError),
            ("empty", ErrorKind::EmptyTerminalResult),
            ("not-logged-in", ErrorKind::AuthenticationFailed),
            ("resume-unknown", ErrorKind::SessionNotFound),
            ("unknown-model", ErrorKind::ModelNotFound),
            ("unknown-model-local", ErrorKind::ModelNotFound),
        ] {
            assert_eq!(run("", &capture(&format!("kimi/{file}.stderr"))).1, Err(kind), "{file}");
        }
        let (progress, verdict) = run(&capture("kimi/cut-stream.jsonl"), "");
        assert_eq!((verdict.is_err(), progress.text.trim()), (true, "Hello from"));
    }
}
