//! Turns successive snapshots of a job into the text of `convene jobs log`, each part once.

use super::check::output_if_failed;
use crate::{
    jobs::{
        envelope::Envelope,
        model::{Job, Role},
    },
    model::{
        check::CommandRun,
        turn::{StepState, Turn, TurnState},
    },
};

/// How much of a job has been printed.
#[derive(Default)]
pub struct Log {
    turns_done: usize,
    current: Option<TurnLog>,
    setup: CommandLog,
    check: CommandLog,
}

impl Log {
    /// Returns what has not been printed yet. For the `last` snapshot, that includes what is unfinished.
    pub fn unprinted(&mut self, job: &Job, last: bool) -> String {
        let mut text = String::new();
        if let Some(setup) = &job.observations.setup {
            text += &self.setup.unprinted(setup, setup.sentence("Set-up"));
        }
        for (role, turn) in job.turns().skip(self.turns_done) {
            if self.current.is_none()
                && (role != Role::First || self.turns_done > 0)
                && (turn.ending.is_none() || turn.started_ms.is_some())
            {
                text += &format!("── {role} turn, by {}\n", turn.receipt.agent);
            }
            text += &self.current.get_or_insert_default().unprinted(turn, last);
            if turn.ending.is_none() {
                break;
            }
            self.turns_done += 1;
            self.current = None;
        }
        if let Some(check) = job.latest_check() {
            text += &self.check.unprinted(&check.run, check.sentence());
        }
        text
    }
}

/// What was last printed about set-up or a check.
#[derive(Default)]
struct CommandLog {
    sentence: String,
}

impl CommandLog {
    /// Returns the `sentence` that says how the run stands, if it is news, after the output of a run that failed.
    fn unprinted(&mut self, run: &CommandRun, sentence: String) -> String {
        if sentence == self.sentence {
            return String::new();
        }
        let mut lines = output_if_failed(run);
        lines.push(format!("── {sentence}\n"));
        self.sentence = sentence;
        lines.join("\n")
    }
}

/// How much of a turn has been printed.
#[derive(Default)]
struct TurnLog {
    steps: usize,
    text: String,
    mid_line: bool,
}

impl TurnLog {
    /// Returns what has not been printed yet. A step is printed once it is over, or with the `last` snapshot.
    fn unprinted(&mut self, turn: &Turn, last: bool) -> String {
        let progress = &turn.progress;
        let last = last || turn.ending.is_some();
        let mut text = String::new();
        for step in progress.steps.iter().skip(self.steps).take_while(|step| last || step.state != StepState::Running) {
            text += &self.line(&format!("· {} {}", step.verb(turn.ending.is_none()), step.subject));
            self.steps += 1;
        }
        // A passage that the vendor sends again replaces the first try, which cannot be unprinted.
        let fresh = progress.text.strip_prefix(&self.text).unwrap_or_else(|| {
            text += &self.line("· the answer begins again");
            progress.answer()
        });
        let fresh = if self.mid_line { fresh } else { fresh.trim_start_matches('\n') };
        self.mid_line = fresh.chars().next_back().map_or(self.mid_line, |last| last != '\n');
        text += fresh;
        self.text.clone_from(&progress.text);
        if last {
            let failure = turn.failure().map(|error| format!(": {}", error.message)).unwrap_or_default();
            let state = if turn.state() == TurnState::Success {
                Envelope::of(turn).status().to_string()
            } else {
                turn.state().to_string()
            };
            text += &self.line(&format!("── {state}{failure}"));
        }
        text
    }

    fn line(&mut self, line: &str) -> String {
        format!("{}{line}\n", if std::mem::take(&mut self.mid_line) { "\n" } else { "" })
    }
}
