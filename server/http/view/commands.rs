//! Renders the project's commands on a job's page: the set-up that ran before the agent, and Convene's own check.

use super::JobSnapshot;
use crate::model::{
    check::{Check, CommandRun, CommandState},
    worktree::Worktree,
};
use askama::Template;

/// One run of commands, folded unless it is running or has failed.
#[derive(Template)]
#[template(path = "parts/command-run.html")]
pub struct CommandOutput<'a> {
    pub id: &'static str,
    /// "Set-up" or "The check".
    pub subject: &'static str,
    pub run: &'a CommandRun,
}

impl CommandOutput<'_> {
    fn confinement(&self) -> &'static str {
        match (self.run.is_sandboxed, self.run.has_network) {
            (false, _) => "as you, outside the sandbox",
            (true, true) => "in the sandbox, with the network",
            (true, false) => "in the sandbox, with no network",
        }
    }
}

/// A run's state in a word or two, and the CSS class of its badge.
pub fn badge(run: &CommandRun) -> (&'static str, &'static str) {
    let class = match run.state {
        CommandState::Running => "busy",
        CommandState::Passed => "good",
        CommandState::Cancelled => "",
        _ => "warn",
    };
    (run.state.label(), class)
}

/// The newest check of the job's worktree, with the button that runs another.
#[derive(Template)]
#[template(path = "parts/check.html")]
pub struct CheckPanel {
    url: String,
    check: Option<Check>,
    /// The worktree's files are no longer those that were checked.
    is_outdated: bool,
    can_run: bool,
    can_stop: bool,
}

impl CheckPanel {
    /// `tree` is the state of the worktree now, if nothing is changing it.
    pub fn new(snapshot: &JobSnapshot, worktree: &Worktree, tree: Option<&str>) -> Option<Self> {
        let job = &snapshot.job;
        let check = job.latest_check().cloned();
        let can_run = job.has_ended && tree.is_some() && worktree.discarded.is_none();
        if check.is_none() && !can_run {
            return None;
        }
        let checked_tree = check.as_ref().and_then(|check| check.tree.as_deref());
        Some(Self {
            url: snapshot.context.url.clone(),
            is_outdated: checked_tree.zip(tree).is_some_and(|(checked, now)| checked != now),
            can_stop: check.as_ref().is_some_and(|check| check.run.is_running()),
            can_run,
            check,
        })
    }
}
