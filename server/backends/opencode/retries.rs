//! Follows opencode's retries, which show only in its log and would go on for over a minute.

use super::{CLI, record::Record};
use crate::{
    backends::{Transcript, Watcher, failure},
    model::Result,
};
use std::time::Duration;

const ATTEMPTS: u8 = 3;
/// A time that is shorter than opencode's wait before a retry.
const PAUSE: Duration = Duration::from_millis(500);

pub struct RetryWatcher {
    /// opencode's database, for a turn over ACP.
    record: Option<Record>,
    /// How many requests in a row have failed.
    failures: u8,
    /// How many tools had been used by the last failure. One more means that a request has since succeeded.
    steps: usize,
    /// Whether this step has sent a request already, so that another is a retry.
    has_asked: bool,
    /// What had been streamed before the last retry, which streams it again.
    broken_off: String,
}

impl RetryWatcher {
    pub fn new(record: Option<Record>) -> Self {
        Self { record, failures: 0, steps: 0, has_asked: false, broken_off: String::new() }
    }

    fn on_retry(&mut self, out: &mut Transcript) {
        // The log and the text come down different pipes. Text that is this fresh may already be the retry's.
        if out.wrote_within(PAUSE) {
            return out.warn("opencode sent a request again, so the start of the answer may be repeated.");
        }
        if !out.progress.text.is_empty() {
            self.broken_off = out.progress.answer().to_owned();
        }
        out.begin_passage();
    }
}

impl Watcher for RetryWatcher {
    fn diagnostic(&mut self, line: &str, out: &mut Transcript) {
        // A stream that is cut logs no error, only the next request.
        if line.contains(" message=process ") {
            self.has_asked = false;
        } else if line.contains(" message=stream ") && line.contains(" mode=primary") {
            if self.has_asked {
                self.on_retry(out);
            }
            self.has_asked = true;
        }
        let Some((_, fields)) = line.split_once(r#"message="stream error""#) else { return };
        let Some((_, cause)) = fields.split_once(" mode=primary ") else { return };
        let cause = cause.split_once('=').map_or(cause, |(_, value)| value).trim_matches('"');
        if self.steps != out.progress.steps.len() {
            self.steps = out.progress.steps.len();
            self.failures = 0;
        }
        self.failures += 1;
        if self.failures >= ATTEMPTS {
            let message = format!("opencode's request failed {ATTEMPTS} times: {cause}");
            return out.finish(Err(failure::explain(failure::kind_of(None, cause), &message, Some(&CLI))));
        }
        out.delayed(&format!("opencode is retrying: {cause}"));
    }

    fn closed(&mut self, verdict: Result<()>, out: &mut Transcript) -> Result<()> {
        if verdict.is_err() && out.progress.text.is_empty() {
            out.write(&self.broken_off);
        }
        match &self.record {
            Some(record) => record.correct(verdict, out),
            None => verdict,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        ErrorKind,
        turn::{StepKind, StepState},
    };

    #[test]
    fn the_third_failure_in_a_row_ends_the_turn() {
        let line = r#"level=ERROR message="stream error" small=false mode=primary error.error="AI_APICallError: Too Many Requests""#;
        let mut retries = RetryWatcher::new(None);
        let mut out = Transcript::default();
        let mut fail = |out: &mut Transcript| {
            retries.diagnostic(line, out);
            out.take_verdict().map(|verdict| verdict.unwrap_err().kind)
        };
        assert_eq!([fail(&mut out), fail(&mut out)], [None, None]);
        out.step("1", StepKind::Read, "a", StepState::Done);
        assert_eq!([fail(&mut out), fail(&mut out), fail(&mut out)], [None, None, Some(ErrorKind::RateLimited)]);
    }
}
