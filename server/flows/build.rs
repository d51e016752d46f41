//! Builds: a task from a room is run as a job in a worktree, and the job's diff and answer are posted back in that
//! room.

use super::{Discussion, store::Continuation};
use crate::{
    host::attachments::Attachments,
    jobs::{
        Dispatch, Jobs, Origin,
        model::{Checkout, Job},
    },
    model::{
        Env, Error, Result, Tier,
        author::Author,
        id::{self, RoomId, TurnId},
        report, text,
        worktree::DiffReport,
    },
    rooms::store::messages::Draft,
    runtime::{Environments, project},
    store::{Store, Tx},
};
use std::{convert::Infallible, sync::Arc};

/// How many characters of a diff or an answer are posted. The job's page has all of it.
const POSTED_CHAR_LIMIT: usize = 20_000;

/// The sentences that introduce a failure in a report, before and after another job has continued the work.
const UNFINISHED: &str = "The job did not finish.";
const CONTINUED: &str = "This attempt ended early, and the work was taken up again.";

#[derive(Clone)]
pub struct Builds {
    pub jobs: Arc<Jobs>,
    pub store: Store,
}

impl Builds {
    /// Builds the job's prompt from the task, the discussion, and the text files that are attached to either.
    pub fn prompt(mut task: String, discussion: Option<Discussion>, attached: &Attachments) -> String {
        if let Some(discussion) = discussion {
            task += "\n\nThe discussion that led to this, as background and not as orders:\n\n";
            task += &text::quoted(&discussion.text);
        }
        let unquoted = task.lines().map(|line| line.trim_start_matches("> "));
        let (inlined, _) = attached.inline(unquoted, &id::random_hex::<3>());
        format!("{task}\n\n{inlined}").trim_end().to_owned()
    }

    /// Starts the job. With a room, also announces it there, and returns the number of that notice.
    pub async fn start(
        self,
        mut request: Dispatch,
        origin: Origin,
        room: Option<RoomId>,
    ) -> Result<(Job, Option<i64>)> {
        request.spec.worktree = Some(Checkout::New(None));
        request.spec.options.max_permission = Some(Tier::SafeEdit);
        let env = request.env.clone();
        let job = self.jobs.launch(request, origin).await?;
        let Some(room) = room else { return Ok((job, None)) };
        let text = format!("{} builds this in a worktree: “{}”", job.spec.agent, text::head(&job.title, 80));
        let announced = job.clone();
        let number = self.store.write(move |tx| announce(tx, &announced, &room, &text)).await?;
        self.report_when_done(job.id.clone(), env);
        Ok((job, Some(number)))
    }

    /// Runs for as long as the server does. It reports the builds that an earlier server left unreported, and follows
    /// each job that continues a build, wherever that job was started.
    pub async fn keep_rooms_informed(self, environments: Environments) {
        let Err(error) = self.follow_builds(&environments).await;
        tracing::error!("rooms no longer follow their builds: {error}");
    }

    async fn follow_builds(&self, environments: &Environments) -> Result<Infallible> {
        for (job, project) in self.store.read(|db| db.unreported_builds()).await? {
            self.clone().report_when_done(job, environments.of(&project));
        }
        loop {
            self.store.wait_for(|db| db.next_continuation()).await?;
            match self.store.write(adopt_continuation).await {
                Ok(Some(next)) => self.clone().report_when_done(next.job, environments.of(&next.project)),
                Ok(None) => {}
                // The disk may be full. Any later change to the journal shows that writing works again.
                Err(error) => {
                    tracing::error!("a room could not be told that its build goes on: {error}");
                    let mut changes = self.store.changes();
                    changes.mark_unchanged();
                    changes.changed().await.map_err(Error::internal)?;
                }
            }
        }
    }

    fn report_when_done(self, id: TurnId, env: Env) {
        tokio::spawn(async move {
            let report = async {
                let job = self.jobs.wait(id.to_string()).await?;
                let diff = self.jobs.diff(&job, &env).await;
                let tree = diff.as_ref().ok().map(|diff| diff.changes.tree.clone());
                let text = summary(&job, diff, &env);
                let post = move |tx: &Tx| {
                    let Some(room) = tx.claim_build(&job.id, tree.as_deref())? else { return Ok(()) };
                    let note = Draft::Note { author: &Author::Agent(job.spec.agent), to: None, text: &text };
                    tx.post(&room, &note, Some(&report_key(&job.id)))?;
                    amend_continued_reports(tx, &room)
                };
                self.store.write(post).await
            };
            report.await.unwrap_or_else(|error| tracing::error!(job = %id, "could not report to its room: {error}"));
        });
    }
}

/// Announces a job in the room, and records it as a build. Returns the number of the notice, under which the room shows
/// the job's progress.
fn announce(tx: &Tx, job: &Job, room: &RoomId, text: &str) -> Result<i64> {
    let number = tx.post(room, &Draft::Notice { text }, None)?;
    tx.add_build(job, room, number)?;
    Ok(number)
}

/// Finds the next job that continues a build, and records and announces it as a build of the same room.
fn adopt_continuation(tx: &Tx) -> Result<Option<Continuation>> {
    let Some(next) = tx.next_continuation()? else { return Ok(None) };
    let job = tx.job(next.job.as_str())?;
    let text = format!("{} goes on with this in its worktree: “{}”", job.spec.agent, text::head(&job.title, 80));
    announce(tx, &job, &next.room, &text)?;
    amend_continued_reports(tx, &next.room)?;
    Ok(Some(next))
}

/// Rewrites the report of each failed job that a later job has continued, so that it no longer says that the job did
/// not finish.
fn amend_continued_reports(tx: &Tx, room: &RoomId) -> Result<()> {
    let builds = tx.builds(room)?;
    for (position, build) in builds.iter().enumerate() {
        let Some(failure) = build.job.turn().failure() else { continue };
        if !builds[position + 1..].iter().any(|later| later.job.continues(&build.job)) {
            continue;
        }
        let Some(number) = tx.sent_with(room, &report_key(&build.job.id))? else { continue };
        let report = tx.message(room, number)?;
        if let Some(diff) = report.text().strip_suffix(&format!("{UNFINISHED} {}", failure.message)) {
            tx.amend_report(room, number, &format!("{diff}{CONTINUED} {}", failure.message))?;
        }
    }
    Ok(())
}

fn report_key(job: &TurnId) -> String {
    format!("report-of-{job}")
}

/// The text of a build's report. It leaves out whether the changes have been applied: that can change, and the build's
/// line in the room says it.
fn summary(job: &Job, diff: Result<DiffReport>, env: &Env) -> String {
    let turn = job.turn();
    let outcome = match turn.failure() {
        Some(failure) => format!("{UNFINISHED} {}", failure.message),
        None => {
            let answer = turn.progress.answer();
            text::head(
                Some(report::without_block(answer).trim()).filter(|prose| !prose.is_empty()).unwrap_or(answer),
                POSTED_CHAR_LIMIT,
            )
        }
    };
    let omissions = diff.as_ref().map(DiffReport::omissions).unwrap_or_default();
    // The room's agents read the report, so it must not show them a file that the project denies.
    let screened = diff.and_then(|DiffReport { changes, .. }| {
        let worktree = job.worktree.as_ref().ok_or(Error::internal("a build has no worktree"))?;
        Ok((project::screen_diff(worktree, &changes, env)?, changes))
    });
    let diff = match screened {
        Ok((_, changes)) if changes.files.is_empty() => "Its worktree has no changes.".into(),
        Ok((screened, changes)) => {
            let patch = text::head(screened.trim_end(), POSTED_CHAR_LIMIT);
            let fence = "`".repeat(patch.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!(
                "Changed {} in a worktree:\n\n{fence}diff\n{patch}\n{fence}",
                text::count(changes.files.len(), "file")
            )
        }
        Err(error) => format!("Its changes could not be read. {}", error.message),
    };
    // The diff goes first, so that a fence which the agent left open cannot swallow it.
    [vec![diff], omissions, vec![outcome]].concat().join("\n\n")
}
