//! Says in words why an attempt stands where it does, and what its owner can do next.

use super::{
    attempt::Attempt,
    model::Stage,
    rules::{Ending, Status, Wait},
};
use crate::{
    backends::limits::RESET_HINT,
    model::{ErrorKind, text, worktree::list},
    runs::RunState,
};

pub fn reason(attempt: &Attempt, status: &Status) -> String {
    let state = attempt.run.state;
    let was_stopped = matches!(state, RunState::Cancelled | RunState::TimedOut | RunState::Interrupted);
    match status {
        Status::Working | Status::Due(_) | Status::Ended(Ending::StepFailed { .. }) if was_stopped => {
            format!("The run {}. The work so far is kept.", stopped(state))
        }
        Status::Due(_) if attempt.run.data.picked.is_some_and(|picked| picked != attempt.index) => {
            "It was left unfinished, since you picked another.".to_owned()
        }
        Status::Due(_) if state != RunState::Running => "It has steps left to take.".to_owned(),
        Status::Working | Status::Due(_) => activity(attempt),
        Status::Waiting(Wait::Question(question)) => format!("{} asks: {question}", attempt.author()),
        Status::Waiting(Wait::Limit(error)) => {
            let reset = error.hints.iter().find(|hint| hint.starts_with(RESET_HINT));
            let reset = reset.map_or("The vendor does not say when it resets.", String::as_str);
            format!("{} has reached a limit. {reset}", limited_agent(attempt))
        }
        Status::Waiting(Wait::ExtraUsage(error)) => error.message.clone(),
        Status::Ended(ending) => ended(attempt, ending),
    }
}

/// Completes "The run …".
pub fn stopped(state: RunState) -> &'static str {
    match state {
        RunState::Cancelled => "was cancelled",
        RunState::TimedOut => "reached its deadline",
        _ => "was interrupted",
    }
}

fn activity(attempt: &Attempt) -> String {
    match attempt.steps.last().filter(|step| !step.has_ended).map(|step| &step.key.stage) {
        Some(Stage::Write { agent, .. }) => format!("{agent} is writing."),
        Some(Stage::Review { reviewers, .. }) => format!("It is being reviewed by {}.", reviewers.join(" and ")),
        Some(Stage::WaitForLimit { until_ms }) => {
            let until = jiff::Timestamp::from_millisecond(*until_ms).unwrap_or_default();
            let until = until.to_zoned_datetime(jiff::tz::TimeZone::system());
            format!("It waits for a limit to reset, until {}.", until.strftime("%-d %b %H:%M %Z"))
        }
        Some(Stage::Check { .. }) | None => "It is being checked.".to_owned(),
        Some(_) => "Convene is working on it.".to_owned(),
    }
}

/// The author or the reviewers whose limit the attempt waits for.
fn limited_agent(attempt: &Attempt) -> String {
    match attempt.last(|step| step.work.failure().is_some_and(|error| error.kind == ErrorKind::RateLimited)) {
        Some(step) => step.work.review().map_or(attempt.author().to_owned(), |review| review.limited.join(" and ")),
        None => attempt.author().to_owned(),
    }
}

fn ended(attempt: &Attempt, ending: &Ending) -> String {
    let rounds = text::count(attempt.rounds_used(), "fix round");
    let inspection = attempt.latest_inspection().cloned().unwrap_or_default();
    let blocking = attempt.latest_review().map_or(0, |review| review.blocking().count());
    let blocking = text::count(blocking, "blocking finding");
    let account = attempt.latest_job().map_or("", |turn| &turn.answer.summary);
    match ending {
        Ending::Ready if attempt.run.config.check.is_none() => {
            "The work was not checked. Its review has no blocking finding.".to_owned()
        }
        Ending::Ready => {
            "The check passed on the committed files, and their review has no blocking finding.".to_owned()
        }
        Ending::Empty => format!("The author changed no file. It said: {account}"),
        Ending::FixChangedNothing => format!("A fix changed nothing, so {} remains.", open_fault(attempt)),
        Ending::ReturnedToEarlierTree => "A fix went back to files that had been rejected before.".to_owned(),
        Ending::CheckStillFails => format!("The check still fails after {rounds}."),
        Ending::CheckFailsOnBase => {
            "The check fails, as it does on the base, and one fix round did not help.".to_owned()
        }
        Ending::SetupNeedsNetwork => {
            "The check fails, and the changed dependencies could not be set up without the network.".to_owned()
        }
        Ending::FindingsRemain => format!("The review still has {blocking} after {rounds}."),
        Ending::Disputed => format!("The author disputes {blocking}, and the reviewer stands firm. You decide."),
        Ending::CheckWasChanged => {
            format!(
                "The change edits the check itself, so its passing proves little: {}.",
                list(&inspection.check_files)
            )
        }
        Ending::WorkLeftOut => format!("No commit can hold the work that was done in {}.", list(&inspection.left_out)),
        Ending::AddsSecret => format!(
            "The change was not committed, since it adds what looks like a secret: {}.",
            list(&inspection.secrets)
        ),
        Ending::NothingWasRead => {
            "No reviewer has read the change, since a review leaves out every file that it touches.".to_owned()
        }
        Ending::AuthorSaysUnfinished => format!("The author says that the task is not finished: {account}"),
        Ending::ChangedMeanwhile => "The worktree's files were changed after the author's turn.".to_owned(),
        Ending::StepFailed { doing, error } => format!("It could not {doing}. {}", error.message),
    }
}

fn open_fault(attempt: &Attempt) -> &'static str {
    if attempt.latest_check().is_some_and(|check| !check.passed()) {
        "the failing check"
    } else {
        "what the review found"
    }
}

pub fn hints(attempt: &Attempt, status: &Status) -> Vec<String> {
    let run = attempt.run;
    let mut id = run.short_id().to_owned();
    if run.config.authors.len() > 1 {
        id = format!("{id} --attempt {}", attempt.index + 1);
    }
    let steer = format!("`convene implement steer {id} \"…\"`");
    let resume = |flags: &str| format!("`convene implement resume {id}{flags}`");
    let mut hints = Vec::new();
    let hint = match status {
        Status::Working | Status::Due(_) if run.state == RunState::Running => return hints,
        Status::Ended(Ending::Ready) => return hints,
        Status::Working | Status::Due(_) | Status::Ended(Ending::ChangedMeanwhile) => {
            format!("{} goes on from here.", resume(""))
        }
        Status::Waiting(Wait::Question(_)) => format!("Answer with {steer}."),
        Status::Waiting(Wait::Limit(_)) => format!(
            "{} goes on now, with `--on-limit wait` when the limit resets, and with `--on-limit switch` at another vendor.",
            resume("")
        ),
        Status::Waiting(Wait::ExtraUsage(_)) => format!("{} pays for it.", resume(" --allow-credit")),
        Status::Ended(Ending::SetupNeedsNetwork) => {
            format!("Read what it would install. Then {} allows that.", resume(" --setup-network"))
        }
        Status::Ended(Ending::Disputed) => {
            let review = attempt.latest_review().map_or("", |review| text::tail(review.id.as_str(), 4));
            format!(
                "Side with the reviewer by {steer}, or with the author by `convene review dismiss {review} ID` and {}.",
                resume("")
            )
        }
        Status::Ended(Ending::CheckStillFails | Ending::CheckFailsOnBase | Ending::FindingsRemain) => {
            format!("{} takes one more round, and {steer} says how.", resume(""))
        }
        Status::Ended(Ending::StepFailed { error, .. }) => {
            hints.extend(error.hints.iter().cloned());
            let flags = if error.kind == ErrorKind::BudgetExceeded { " --max-turns N" } else { "" };
            format!("{} goes on from here.", resume(flags))
        }
        Status::Ended(Ending::AddsSecret) => {
            let job = attempt.latest_job().map_or("", |turn| turn.job.as_str());
            format!("{steer} can have it removed. If it is no secret, `convene jobs commit {job:.8}` commits the work.")
        }
        Status::Ended(_) => format!("{steer} tells the author what to do."),
    };
    hints.push(hint);
    hints
}
