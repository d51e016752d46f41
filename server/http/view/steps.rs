//! Puts a turn's tool activity into words.

use crate::model::{
    text::count,
    turn::{Step, StepKind, StepState, Turn},
};

pub struct StepLine<'a> {
    pub verb: &'static str,
    pub subject: &'a str,
    pub failed: bool,
}

pub fn line(step: &Step, is_live: bool) -> StepLine<'_> {
    StepLine { verb: step.verb(is_live), subject: &step.subject, failed: step.state == StepState::Failed }
}

/// The tool that a live turn is using, or why it is held up.
pub fn activity(turn: &Turn) -> Option<String> {
    if turn.progress.delay.is_some() {
        return turn.progress.delay.clone();
    }
    let step = turn.progress.steps.last()?;
    Some(format!("{} {}", step.verb(step.state == StepState::Running), step.subject))
}

/// Sums steps up, as in `read 6 files, searched twice`. Only what succeeded is claimed.
pub fn summary(steps: &[Step]) -> String {
    let done = |kind| steps.iter().filter(|step| step.kind == kind && step.state == StepState::Done).count();
    let times = |n| match n {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        n => format!("{n} times"),
    };
    let phrase = |kind| match (kind, done(kind)) {
        (_, 0) => None,
        (StepKind::Read, n) => Some(format!("read {}", count(n, "file"))),
        (StepKind::Search, n) => Some(format!("searched {}", times(n))),
        (StepKind::Edit, n) => Some(format!("made {}", count(n, "edit"))),
        (StepKind::Run, n) => Some(format!("ran {}", count(n, "command"))),
        (StepKind::Other, n) => Some(format!("used {}", count(n, "other tool"))),
    };
    let kinds = [StepKind::Read, StepKind::Search, StepKind::Edit, StepKind::Run, StepKind::Other];
    let denied = steps.iter().filter(|step| step.denied).count();
    let undone = steps.iter().filter(|step| step.state != StepState::Done && !step.denied).count();
    let mut phrases: Vec<String> = kinds.into_iter().filter_map(phrase).collect();
    if undone > 0 {
        phrases.push(format!("{} did not succeed", count(undone, "tool use")));
    }
    if denied > 0 {
        phrases.push(format!("{} denied", count(denied, "tool use")));
    }
    phrases.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denied_edit_is_not_called_an_edit() {
        let step = |kind, state| Step { id: String::new(), kind, subject: String::new(), state, denied: false };
        let search = step(StepKind::Search, StepState::Done);
        let steps =
            [search.clone(), step(StepKind::Read, StepState::Done), search, step(StepKind::Edit, StepState::Failed)];
        assert_eq!(summary(&steps), "read 1 file, searched twice, 1 tool use did not succeed");
    }
}
