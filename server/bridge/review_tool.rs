//! The MCP tool `review`, by which a session has its own work reviewed.
//!
//! The result is always stored as mail. The call waits for that mail for a while, and hands it over as `inbox` would, so
//! the session gets it once whether the review is quick or slow, and whatever crashes meanwhile.

use super::{
    Bridge, Member, Pending, Reply,
    inbox::{LONGEST_WAIT_SEC, time_until},
};
use crate::{
    mail::model::{CONVENE, Filter, Letter},
    model::{Error, Result, id::RunId, now_ms},
    reviews::{
        ReviewRequest, ReviewWorkflow,
        change::{Selection, Target},
    },
    runs::{self, Handled, RunState, Workflow, delivery},
    store::Db,
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{path::PathBuf, sync::Arc};

#[derive(Deserialize, JsonSchema)]
pub struct ReviewArgs {
    #[serde(default)]
    uncommitted: bool,
    #[serde(default)]
    staged: bool,
    base: Option<String>,
    /// A revision, or A..B
    commit: Option<String>,
    /// One with a worktree
    job: Option<String>,
    /// A plan, to read against the code
    file: Option<PathBuf>,
    #[serde(default)]
    paths: Vec<String>,
    focus: Option<String>,
    #[serde(default)]
    reviewers: Vec<String>,
    #[schemars(range(max = 110))]
    wait_sec: Option<u32>,
}

/// How a wait for a review's result has ended.
enum Arrival {
    /// The mail is stored. There is no letter if a hook or another call has taken it.
    Mailed(Option<Box<Letter>>),
    Paused,
}

impl Bridge {
    pub(super) async fn review(self: Arc<Self>, member: Member, args: ReviewArgs) -> Result<Reply> {
        let target = self.review_target(&member, &args).await?;
        let request = ReviewRequest {
            selection: Selection { cwd: member.cwd.clone(), target, paths: args.paths, ..Selection::default() },
            reviewers: args.reviewers,
            author: Some(member.agent.backend()),
            focus: args.focus.filter(|focus| !focus.trim().is_empty()),
            host: Some(member.agent.to_string()),
            ..ReviewRequest::default()
        };
        let Handled { run: review, took_effect } = request.start(&self.runs, member.caller()).await?;
        // The engine promises the outcome only to the session that first asked.
        if !took_effect || review.data.repeated_ms.is_some() {
            self.runs.promise_outcome_again(&review.id, &member.name).await?;
        }
        let wait_sec = if review.state.has_ended() { None } else { args.wait_sec };
        let until_ms = now_ms() + 1000 * i64::from(wait_sec.unwrap_or(LONGEST_WAIT_SEC));
        Ok(Reply::later(Pending::Review { id: review.id, until_ms }))
    }

    /// Some models send an empty string for a parameter that they leave out.
    async fn review_target(&self, member: &Member, args: &ReviewArgs) -> Result<Target> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let named = [
            args.uncommitted.then_some(Target::Uncommitted),
            args.staged.then_some(Target::Staged),
            given(&args.base).map(Target::Base),
            given(&args.commit).map(Target::Commits),
            given(&args.job).map(Target::Job),
            args.file.clone().filter(|file| !file.as_os_str().is_empty()).map(Target::Document),
        ];
        let mut targets: Vec<Target> = named.into_iter().flatten().collect();
        if targets.len() > 1 {
            return Err(Error::invalid(
                "Give at most one of `uncommitted`, `staged`, `base`, `commit`, `job` and `file`.",
            ));
        }
        match targets.pop().unwrap_or_default() {
            Target::Document(_) if !args.paths.is_empty() => Err(Error::invalid("`paths` cannot narrow a `file`.")),
            Target::Job(name) => {
                let subagent = self.controlled_subagent(member, name).await?;
                match &subagent.reported {
                    Some(job) if !subagent.is_active() => Ok(Target::Job(job.to_string())),
                    _ => Err(Error::conflict(format!("{} has no finished work to review.", subagent.name))),
                }
            }
            target => Ok(target),
        }
    }

    pub(super) async fn wait_for_review(&self, member: Member, id: RunId, until_ms: i64) -> Result<Reply> {
        let url = format!("{}{}", self.origin, runs::page_path(ReviewWorkflow::KIND.name, &id));
        let filter = Filter { from: Some(CONVENE.into()), conversation_id: Some(id.to_string()), reply_to: None };
        let _blocked = self.block(&member.name, filter.clone());
        let review = id.clone();
        let reader = member.name.clone();
        let arrival = move |db: &Db| {
            if delivery::is_outcome_owed(db, &review, &reader)? {
                let is_paused = runs::summary(db, &review)?.is_some_and(|run| run.state == RunState::Paused);
                return Ok(is_paused.then_some(Arrival::Paused));
            }
            let is_result = |letter: &Letter| filter.admits(&letter.mail);
            let mut letters = db.unread(&reader, /* with_quiet */ false, /* limit */ 1, is_result)?;
            Ok(Some(Arrival::Mailed(letters.pop().map(Box::new))))
        };
        let Ok(arrival) = tokio::time::timeout(time_until(until_ms), self.store.wait_for(arrival)).await else {
            let advice = format!("The result will come as mail from {CONVENE}. Work on or end your turn; do not poll.");
            return Ok(format!("{id} is running: {url}\n{advice}").into());
        };
        match arrival? {
            Arrival::Mailed(Some(letter)) => self.take_report(&member, letter.mail).await,
            Arrival::Mailed(None) => Ok(format!("{id} has ended, and you have been given its result: {url}").into()),
            Arrival::Paused => Ok(format!(
                "{id} has paused before extra usage, which only the user can allow: {url}\n\
                 If they do, the result will come as mail from {CONVENE}."
            )
            .into()),
        }
    }
}
