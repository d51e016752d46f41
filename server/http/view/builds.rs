//! Renders the line under a build's notice in a room, which says how the build stands now.

use super::{CardContext, implementation::outcome_class, job, steps};
use crate::{
    flows::{JobBuild, store::Build},
    implement::{
        summary::{Outcome, Summary},
        timeline::LineState,
    },
    model::{
        Result,
        event::EventKind,
        id::{RoomId, TurnId},
        text,
        turn::Turn,
    },
    runs::RunState,
    store::{Db, Event},
};
use askama::Template;

/// How many characters of an outcome's reason a line shows.
const REASON_LIMIT: usize = 300;

/// All that was built from one room.
pub struct RoomBuilds {
    runs: Vec<Build>,
    jobs: Vec<JobBuild>,
    /// The turns that the runs' authors are taking.
    live_turns: Vec<Turn>,
    /// Those of them that wait for an approval.
    asking: Vec<TurnId>,
}

#[derive(Template)]
#[template(path = "parts/build.html")]
pub struct BuildLine<'a> {
    context: &'a CardContext,
    notice: i64,
    badges: Vec<Badge>,
    progress: String,
    /// The path of the build's page, and the words of the link to it.
    path: String,
    next_step: &'static str,
}

struct Badge {
    words: String,
    class: &'static str,
}

impl RoomBuilds {
    pub fn read(db: &Db, room: &RoomId) -> Result<Self> {
        let runs = db.builds(room)?;
        let mut live_turns = Vec::new();
        for step in runs.iter().flat_map(|build| &build.run.steps).filter(|step| !step.has_ended) {
            if let Some(turn) = step.work.author_turn() {
                // An author's job has one turn, whose id is the job's.
                live_turns.push(db.job(&turn.job)?.first);
            }
        }
        let mut asking = Vec::new();
        if !live_turns.is_empty() {
            asking = db.pending_approvals()?.into_iter().map(|approval| approval.turn).collect();
        }
        Ok(Self { runs, jobs: JobBuild::all_in(db, room)?, live_turns, asking })
    }

    pub fn live_turns(&self) -> &[Turn] {
        &self.live_turns
    }

    /// Whether an event may have changed one of the lines.
    pub fn are_changed_by(&self, event: &Event) -> bool {
        if event.kind == EventKind::ApprovalChanged {
            return !self.live_turns.is_empty();
        }
        let Some(turn) = &event.turn else {
            return self.runs.iter().any(|build| event.subject.as_deref() == Some(build.run.id.as_str()));
        };
        let steps = self.runs.iter().flat_map(|build| &build.run.steps);
        // A step is stored before its job, so any new turn may be the one that a step waits for.
        if event.kind == EventKind::TurnQueued && steps.clone().any(|step| !step.has_ended) {
            return true;
        }
        let authors_jobs = steps.filter_map(|step| Some(&step.work.author_turn()?.job));
        authors_jobs.chain(self.jobs.iter().map(|build| &build.job.id)).any(|job| job == turn)
    }

    pub fn lines<'a>(&self, context: &'a CardContext) -> Vec<BuildLine<'a>> {
        let of_jobs = self.jobs.iter().map(|build| self.line_of_job(build, context));
        of_jobs.chain(self.runs.iter().map(|build| self.line_of_run(build, context))).collect()
    }

    /// The line under this notice, if the notice announced a build.
    pub fn line_under<'a>(&self, notice: i64, context: &'a CardContext) -> Option<BuildLine<'a>> {
        match self.runs.iter().find(|build| build.notice == notice) {
            Some(build) => Some(self.line_of_run(build, context)),
            None => Some(self.line_of_job(self.jobs.iter().find(|build| build.notice == notice)?, context)),
        }
    }

    fn line_of_run<'a>(&self, build: &Build, context: &'a CardContext) -> BuildLine<'a> {
        let summary = Summary::of(&build.run);
        let mut line = BuildLine {
            context,
            notice: build.notice,
            badges: Vec::new(),
            progress: text::label(Some(&summary.reason), REASON_LIMIT).unwrap_or_default(),
            path: build.run.path(),
            next_step: "Open it",
        };
        let fate = fate(&summary);
        let running = summary.attempts.iter().flat_map(|it| &it.lines).filter(|it| it.state == LineState::Running);
        let jobs: Vec<&TurnId> = running.filter_map(|step| step.job_id.as_ref()).collect();
        let asking = self.live_turns.iter().find(|turn| jobs.contains(&&turn.id) && self.asking.contains(&turn.id));
        match (build.run.state, asking) {
            (RunState::Running, Some(turn)) => {
                line.badges.push(Badge::new("Waiting for you", "warn"));
                line.progress = format!("{} asks for approval.", turn.receipt.agent);
                line.path = format!("/jobs/{}", turn.id);
                line.next_step = "Answer it";
            }
            (RunState::Running, None) => {
                line.badges.push(Badge::new(&summary.label(), "busy"));
                line.next_step = "Watch or steer";
                if summary.attempts.len() > 1 {
                    let attempts =
                        summary.attempts.iter().map(|it| format!("{}: {}", it.agent(), it.label().to_lowercase()));
                    line.progress = attempts.collect::<Vec<_>>().join(" · ");
                } else if let Some(turn) = self.live_turns.iter().find(|turn| jobs.contains(&&turn.id)) {
                    line.progress = format!("{} {}", line.progress, current_step(turn, context));
                }
            }
            (RunState::Paused, _) => {
                line.badges.push(Badge::new(&summary.label(), "warn"));
                line.next_step = "See what it needs";
            }
            _ => {
                let class = outcome_class(summary.outcome, summary.is_checked());
                line.badges.push(Badge::new(&summary.label(), class));
                if summary.outcome == Some(Outcome::Ready) && fate.is_empty() {
                    line.next_step = "Review and apply";
                }
            }
        }
        if !summary.is_checked() && !build.run.state.has_ended() {
            line.badges.push(Badge::new("not checked", ""));
        }
        line.badges.extend(fate);
        line
    }

    fn line_of_job<'a>(&self, build: &JobBuild, context: &'a CardContext) -> BuildLine<'a> {
        let JobBuild { job, notice, .. } = build;
        let (words, class) = job::badge(job);
        let mut badges = vec![Badge { words, class }];
        if build.is_applied() {
            badges.push(Badge::new("applied", "good"));
        } else if job.worktree.as_ref().is_some_and(|worktree| worktree.discarded.is_some()) {
            badges.push(Badge::new("discarded", ""));
        } else if self.jobs.iter().any(|later| later.notice > *notice && later.job.continues(job)) {
            badges.push(Badge::new("continued below", ""));
        }
        let taken = &job.turn().progress.steps;
        BuildLine {
            context,
            notice: *notice,
            next_step: if badges.len() == 1 { "Review and apply" } else { "Open the job" },
            badges,
            progress: if taken.is_empty() { String::new() } else { steps::summary(taken) },
            path: format!("/jobs/{}", job.id),
        }
    }
}

impl Badge {
    fn new(words: &str, class: &'static str) -> Self {
        Self { words: words.to_owned(), class }
    }
}

/// Says what has become of the work. Only the work that the outcome is about counts as applied.
fn fate(summary: &Summary) -> Vec<Badge> {
    let chosen = summary.chosen();
    let applied = chosen.attempt.worktree().and_then(|worktree| worktree.applied.as_ref());
    let inspected = chosen.attempt.latest_inspection().map(|inspection| &inspection.tree);
    let is_any_applied = summary.attempts.iter().filter_map(|it| it.attempt.worktree()).any(|it| it.applied.is_some());
    let mut badges = Vec::new();
    if applied.is_some() && summary.run.state.has_ended() && (inspected.is_none() || inspected == applied) {
        badges.push(Badge::new("applied", "good"));
    } else if is_any_applied {
        badges.push(Badge::new("another version applied", ""));
    }
    if chosen.is_discarded() {
        badges.push(Badge::new("discarded", ""));
    }
    badges
}

/// What an author is doing at this moment, or did last.
fn current_step(turn: &Turn, context: &CardContext) -> String {
    let mut turn = turn.clone();
    context.refresh(&mut turn);
    steps::activity(&turn).map(|activity| format!("({})", text::head(&activity, 100))).unwrap_or_default()
}
