//! Drives `opencode run` through one turn: sends the prompt, and reads its JSON events.

use super::CLI;
use crate::{
    backends::{Driver, OutputEnd, Transcript, failure},
    model::{
        Error, ErrorKind, Result,
        turn::{StepState, Tokens, Usage},
    },
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct OpencodeDriver {
    input: String,
    model: String,
    cwd: PathBuf,
    events: u64,
    /// Why the last request ended, and what it used. There is no event for the end of the turn.
    finish: Option<(String, Tokens)>,
}

impl OpencodeDriver {
    pub fn new(input: String, model: String, cwd: &Path) -> Self {
        Self { input, model, cwd: cwd.to_owned(), events: 0, finish: None }
    }

    fn error_of(&self, error: &Value) -> Error {
        let name = error["name"].as_str().unwrap_or("an error");
        let data = &error["data"];
        let said = data["message"].as_str().unwrap_or(name);
        let kind = match name {
            "ProviderAuthError" => ErrorKind::AuthenticationFailed,
            "ContextOverflowError" => ErrorKind::ContextWindowExceeded,
            // This is all that opencode says of a model that it does not know.
            "UnknownError" if self.events == 1 => {
                return failure::explain(ErrorKind::BackendFailed, said, Some(&CLI))
                    .hint(format!("Check that `opencode models` lists {}.", self.model));
            }
            _ => failure::kind_of(data["statusCode"].as_u64().and_then(|status| status.try_into().ok()), said),
        };
        failure::explain(kind, said, Some(&CLI))
    }
}

/// Adds one request's tokens and cost to the turn's, and returns those tokens.
pub fn add_usage(request: &Value, out: &mut Transcript) -> Tokens {
    let sum = |keys: &[&str]| {
        keys.iter().filter_map(|key| request["tokens"].pointer(key)?.as_u64()).fold(0, u64::saturating_add)
    };
    let used = Tokens {
        input: sum(&["/input", "/cache/read", "/cache/write"]),
        cached: sum(&["/cache/read"]),
        output: sum(&["/output", "/reasoning"]),
    };
    let Usage { tokens, cost_usd, vendor } = out.progress.usage.get_or_insert_default();
    *tokens = tokens.plus(used);
    // A model with no known price is reported to cost zero.
    *cost_usd = Some(cost_usd.unwrap_or(0.0) + request["cost"].as_f64().unwrap_or(0.0)).filter(|cost| *cost > 0.0);
    *vendor = json!({"input_tokens": tokens.input, "cache_read_tokens": tokens.cached, "output_tokens": tokens.output});
    used
}

/// Judges the reason that opencode gives for the end of a turn's last request.
pub fn judge_finish(reason: Option<&str>, out: &Transcript) -> Result<()> {
    match reason {
        Some("length") => Err(failure::cut_by_length()),
        // The runtime reports an empty answer itself.
        _ if out.progress.text.is_empty() => Ok(()),
        Some("unknown" | "other") => Err(Error::new(
            ErrorKind::AnswerIncomplete,
            "The provider did not say that the answer had ended, so it may stop short.",
        )),
        Some("tool-calls") | None => {
            Err(Error::new(ErrorKind::BackendFailed, "opencode exited before it finished its answer."))
        }
        Some(reason) => failure::judge_finish(reason),
    }
}

impl Driver for OpencodeDriver {
    fn start(&mut self, out: &mut Transcript) {
        out.progress.targeted_model = Some(self.model.clone());
        out.send_last(std::mem::take(&mut self.input));
    }

    fn line(&mut self, line: &str, out: &mut Transcript) {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return };
        let Some(session) = event["sessionID"].as_str() else { return };
        let part = &event["part"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        self.events += 1;
        out.progress.session_id.get_or_insert_with(|| session.to_owned());
        match event["type"].as_str() {
            Some("step_start") => self.finish = None,
            Some("text") => out.complete_passage(&text(&part["text"])),
            Some("tool_use") => {
                let id = text(&part["callID"]);
                let state = &part["state"];
                out.tool(&id, &text(&part["tool"]), &state["input"], &self.cwd, StepState::Done);
                if state["status"] != "completed" {
                    out.fail_step(&id, &text(&state["error"]));
                }
            }
            Some("step_finish") => {
                self.finish = Some((part["reason"].as_str().unwrap_or("unknown").to_owned(), add_usage(part, out)));
            }
            Some("error") => out.finish(Err(self.error_of(&event["error"]))),
            _ => {}
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, out: &mut Transcript) -> Result<()> {
        if ending.exit_code() != Some(0) {
            return Err(failure::exited(&CLI, ending.exit_code(), stderr));
        }
        let (reason, tokens) = self.finish.as_ref().map(|(reason, tokens)| (&**reason, *tokens)).unzip();
        let used_no_tokens = tokens.map(|tokens| tokens == Tokens::default());
        let evidence = json!({
            "event_count": self.events,
            "step_finish_seen": reason.is_some(),
            "completion_evidence": if reason.is_some() { "step_finish" } else { "clean_eof_without_step_finish" },
            "finish_reason": reason,
            "zero_output_finish": tokens.map(|tokens| tokens.output == 0),
            "zero_token_finish": used_no_tokens,
        });
        out.detail("opencode_stream", evidence);
        if reason == Some("unknown") && used_no_tokens == Some(true) && out.progress.text.is_empty() {
            out.detail("opencode_diagnostic", "unknown_finish_zero_tokens");
        }
        judge_finish(reason, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{Request, capture, opencode::Opencode, replay_to_exit},
        model::{Env, turn::Progress},
    };

    fn run(stdout: &str, code: i32, stderr: &str) -> (Progress, Result<(), ErrorKind>) {
        let env = Env::default();
        let request = Request { cwd: Path::new("/work-dir"), model: Some("p/m"), ..Request::example(&env) };
        let (out, verdict) = replay_to_exit(&Opencode, &request, stdout, code, stderr);
        (out.progress, verdict.map_err(|error| error.kind))
    }

    #[test]
    fn adds_up_the_requests_of_a_turn() {
        let recorded = capture("opencode/tool-write.jsonl");
        let (progress, verdict) = run(&recorded, 0, "");
        assert_eq!(
            (verdict, &*progress.text, &*progress.steps[0].subject),
            (Ok(()), "Hello from the mock.", "write.txt")
        );
        let usage = progress.usage.unwrap();
        assert_eq!((usage.tokens, usage.cost_usd), (Tokens { input: 240, cached: 40, output: 14 }, None));
        assert_eq!(run(&recorded.replace(r#""cost":0"#, r#""cost":0.25"#), 0, "").0.usage.unwrap().cost_usd, Some(0.5));
    }

    #[test]
    fn an_answer_with_no_end_is_kept_but_fails() {
        let recorded = capture("opencode/tool-write.jsonl");
        let (progress, verdict) = run(recorded.trim_end().rsplit_once('\n').unwrap().0, 0, "");
        assert_eq!((verdict, &*progress.text), (Err(ErrorKind::BackendFailed), "Hello from the mock."));
        assert_eq!(progress.details["opencode_stream"]["completion_evidence"], "clean_eof_without_step_finish");

        let nothing = r#"{"type":"step_finish","sessionID":"s","part":{"reason":"unknown","tokens":{"input":0}}}"#;
        assert_eq!(run(nothing, 0, "").0.details["opencode_diagnostic"], "unknown_finish_zero_tokens");
    }

    #[test]
    fn failures_are_typed() {
        for (file, kind) in [
            ("401", ErrorKind::AuthenticationFailed),
            ("429", ErrorKind::RateLimited),
            ("unknown-model-local", ErrorKind::BackendFailed),
        ] {
            assert_eq!(run(&capture(&format!("opencode/{file}.jsonl")), 1, "").1, Err(kind), "{file}");
        }
        assert_eq!(run("", 1, &capture("opencode/resume-unknown.stderr")).1, Err(ErrorKind::SessionNotFound));
    }
}
