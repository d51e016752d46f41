//! Commits the work in a job's worktree on its branch, and says whether Convene has checked that work.

use super::{Jobs, commit_message, model::Job, sequel, worktrees::worktree_of};
use crate::{
    host::{
        git::{commit, worktree},
        github::Redactor,
    },
    model::{
        Env, Error, Result, Tier,
        branch_report::CommitReport,
        check::Check,
        text,
        worktree::{Worktree, WorktreeId},
    },
    store::Db,
};

const MESSAGE_LIMIT: usize = 64 << 10;

/// What was asked of the agents in a worktree, without secrets or this machine's paths.
pub(super) struct Task {
    pub title: String,
    pub text: String,
    /// The message for the next commit.
    pub commit_message: String,
}

impl Jobs {
    /// Commits the job's work. Without a `message`, one is made from the task.
    ///
    /// `shown` is the tree that the owner was shown, if they were shown one. Any other is then refused.
    pub async fn commit(
        &self,
        job: &Job,
        shown: Option<&str>,
        message: Option<String>,
        env: &Env,
    ) -> Result<CommitReport> {
        let worktree = worktree_of(job)?;
        let message = match message {
            Some(message) => message,
            None => self.task_in(&worktree.id, env).await?.commit_message,
        };
        self.commit_worktree(worktree, shown, &message, env).await
    }

    /// Commits a worktree's files, provided that they are `expected_tree`. The message gets a trailer for each agent.
    pub async fn commit_worktree(
        &self,
        worktree: &Worktree,
        expected_tree: Option<&str>,
        message: &str,
        env: &Env,
    ) -> Result<CommitReport> {
        text::check_text("commit message", message, MESSAGE_LIMIT)?;
        let _delays_stop = self.runtime.delay_stop();
        let _repository = self.lock_repository(&worktree.repo).await;
        self.refuse_while_stopping()?;
        let mut worktree = self.worktree_idle_but_for(worktree, Tier::SafeEdit, None).await?;
        if worktree.discarded.is_some() {
            return Err(Error::conflict("The job's worktree has been removed, so there is nothing to commit."));
        }
        let capture = worktree::capture(&worktree, env).await?;
        if expected_tree.is_some_and(|expected| expected != capture.tree) {
            return Err(Error::conflict("Nothing was committed: the worktree has changed since its diff was shown.")
                .hint("Read it again."));
        }
        let id = worktree.id.clone();
        let jobs = self.store.read(move |db| db.jobs_in_worktree(&id)).await?;
        let message = commit_message::with_trailers(message, &authors(&jobs));
        let update = commit::commit(&worktree, &capture.tree, &message, env).await?;

        worktree.committed = if update.tip.id == worktree.base_head { None } else { Some(update.tip) };
        worktree.commit_warnings.clone_from(&update.warnings);
        self.save_worktree(&worktree).await?;
        Ok(CommitReport {
            branch: worktree.branch,
            commit: worktree.committed.map(|commit| commit.id),
            is_new: update.has_moved,
            check: check_of(&jobs, &capture.tree).cloned(),
            ignored: capture.ignored_names(),
            left_out: capture.left_out,
            by_products: capture.by_products,
            local_copies: capture.local_copies,
            tree: capture.tree,
            warnings: update.warnings,
        })
    }

    /// The task is that of the first agent that wrote in the worktree, since later ones only carry it on.
    pub(super) async fn task_in(&self, id: &WorktreeId, env: &Env) -> Result<Task> {
        let id = id.clone();
        let env = env.clone();
        let read = move |db: &Db| {
            let worktree = db.worktree(&id)?;
            let jobs = db.jobs_in_worktree(&id)?;
            let first = jobs.iter().find(|job| has_written(job)).or(jobs.first());
            let first = first.ok_or_else(|| Error::internal("a worktree has no job"))?;
            let last = jobs.iter().rfind(|job| has_written(job)).unwrap_or(first);

            let redactor = Redactor::new(&env, [&*worktree.path, &*worktree.repo]);
            let text = redactor.redact(&task_of(db, first)?);
            let commit_message = if worktree.committed.is_none() {
                commit_message::from_task(&text)
            } else if last.title == first.title {
                commit_message::revision(&text)
            } else {
                commit_message::from_task(&redactor.redact(&task_of(db, last)?))
            };
            Ok(Task { title: commit_message::subject(&text), text, commit_message })
        };
        self.store.read(read).await
    }
}

/// What the owner asked for. The prompt of a job that resumes another is Convene's own, or only a message.
fn task_of(db: &Db, job: &Job) -> Result<String> {
    let mut first = job.clone();
    while let Some(id) = &first.resumes
        && let Some(earlier) = db.job_of_turn(id)?
    {
        first = earlier;
    }
    let prompt = db.prompt_of(&first.id)?;
    Ok(if first.source.manifest().is_some() { sequel::without_background(&prompt).to_owned() } else { prompt })
}

/// Names each agent that wrote in a worktree once, as in `builder (claude)`.
pub(super) fn authors(jobs: &[Job]) -> Vec<String> {
    let mut names = Vec::new();
    for job in jobs.iter().filter(|job| has_written(job)) {
        let receipt = &job.first.receipt;
        let name = if receipt.agent == receipt.backend {
            receipt.agent.clone()
        } else {
            format!("{} ({})", receipt.agent, receipt.backend)
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// A job that could write counts, unless Convene saw that it changed nothing.
fn has_written(job: &Job) -> bool {
    let evidence = job.observations.workspace_evidence.as_ref();
    job.could_write() && evidence.is_none_or(|evidence| evidence.mutation != Some(false))
}

/// The check that says whether `tree` passes. `jobs` are those of one worktree, oldest first.
pub(super) fn check_of<'a>(jobs: &'a [Job], tree: &str) -> Option<&'a Check> {
    let counts =
        |check: &&Check| check.tree.as_deref() == Some(tree) && (check.passed() || check.run.has_found_fault());
    let mut newest = None;
    for job in jobs {
        let later = job.observations.later_check.as_ref().filter(counts);
        // A check that was asked for later may be newer than those of the jobs that follow, so its failure stands.
        if later.is_some_and(|check| !check.passed()) {
            return later;
        }
        newest = later.or(job.observations.check.as_ref().filter(counts)).or(newest);
    }
    newest
}
