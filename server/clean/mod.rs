//! `convene clean`: lists the worktrees that jobs have left, and discards those whose work is safe elsewhere.
//!
//! It sits above the features because a worktree stays for as long as any of them still needs it.

mod needs;
#[cfg(test)]
mod tests;

use crate::{
    host::{
        Home,
        git::{
            merged::{self, Whereabouts},
            removal, worktree,
        },
        off_thread, platform,
    },
    jobs::Jobs,
    model::{
        Env, Error, Result,
        id::{ProjectId, TurnId},
        worktree::{Kept, Worktree, WorktreeId, list},
    },
    store::{Db, Store},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub struct Cleaner<'a> {
    pub home: &'a Home,
    pub store: &'a Store,
    pub jobs: &'a Jobs,
    pub env: &'a Env,
}

/// One worktree in the list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: WorktreeId,
    /// The latest job that ran in it.
    pub job_id: TurnId,
    pub project: String,
    pub branch: String,
    pub path: PathBuf,
    /// What its folder and its sandbox's folder take on disk.
    pub bytes: u64,
    pub can_go: bool,
    /// Why it can go, or why it stays.
    pub reason: String,
}

/// What came of discarding one worktree.
#[derive(Debug, Serialize, Deserialize)]
pub enum Removal {
    Discarded(Kept),
    /// It is no longer one that can go, for this reason.
    Stays(String),
    Failed(Error),
}

/// Each variant holds its reason.
enum Verdict {
    CanGo(String),
    Stays(String),
}

impl Cleaner<'_> {
    /// Lists the worktrees of one project, or of all, oldest first. It changes nothing.
    pub async fn list(&self, project: Option<ProjectId>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (worktree, mut entry) in self.store.read(move |db| standing_worktrees(db, project.as_ref())).await? {
            let verdict = self.judge(&worktree).await;
            entry.can_go = matches!(verdict, Verdict::CanGo(_));
            let (Verdict::CanGo(reason) | Verdict::Stays(reason)) = verdict;
            entry.reason = reason;
            let measured = [worktree.path.clone(), self.home.sandbox_of(&worktree.id)];
            entry.bytes =
                off_thread(move || Ok(measured.iter().map(|folder| platform::disk_usage(folder)).sum())).await?;
            entries.push(entry);
        }
        Ok(entries)
    }

    /// Discards a worktree if it can still go, which is decided while nothing else can start in it.
    pub async fn discard(&self, id: &WorktreeId) -> Removal {
        let attempt = async {
            let locked = self.jobs.lock_worktree(id).await?;
            if let Verdict::Stays(reason) = self.judge(&locked.worktree).await {
                return Ok(Removal::Stays(reason));
            }
            Ok(Removal::Discarded(self.jobs.discard_locked(&locked, /* force */ false, self.env).await?.kept))
        };
        attempt.await.unwrap_or_else(Removal::Failed)
    }

    /// A worktree about which anything is unknown stays.
    async fn judge(&self, worktree: &Worktree) -> Verdict {
        let unreadable = |error: Error| Verdict::Stays(format!("could not be read: {}", error.message));
        self.try_judge(worktree).await.unwrap_or_else(unreadable)
    }

    async fn try_judge(&self, worktree: &Worktree) -> Result<Verdict> {
        let record = worktree.clone();
        if let Some(need) = self.store.read(move |db| needs::find(db, &record)).await? {
            return Ok(Verdict::Stays(need));
        }
        if removal::is_locked(worktree) {
            return Ok(Verdict::Stays("locked by `git worktree lock`".into()));
        }
        let mut tree = None;
        if worktree.path.exists() {
            let capture = worktree::capture(worktree, self.env).await?;
            if !capture.left_out.is_empty() {
                return Ok(Verdict::Stays(format!("has work in {}, which no diff shows", list(&capture.left_out))));
            }
            tree = Some(capture.tree);
        }
        Ok(match merged::whereabouts(worktree, tree.as_deref(), self.env).await? {
            Whereabouts::NoChanges if tree.is_none() => Verdict::CanGo("its folder is gone".into()),
            Whereabouts::NoChanges => Verdict::CanGo("no changes".into()),
            Whereabouts::Applied => Verdict::CanGo("applied".into()),
            Whereabouts::Merged(branch) => Verdict::CanGo(format!("merged into {branch}")),
            Whereabouts::OnlyOnBranch => Verdict::Stays("has unmerged commits".into()),
            Whereabouts::CheckedOut(folder) => Verdict::Stays(format!("checked out in {folder}")),
            Whereabouts::OnlyInFiles => Verdict::Stays(why_unsafe(worktree, tree.as_deref())),
        })
    }
}

fn why_unsafe(worktree: &Worktree, tree: Option<&str>) -> String {
    let is_committed = tree.is_none_or(|tree| worktree.has_committed(tree));
    match &worktree.pull_request {
        Some(pull_request) if is_committed => format!("#{} is not merged, or not fetched", pull_request.number),
        None if is_committed => "committed, but not merged".into(),
        _ if worktree.applied.as_deref() == tree => "applied, but undone or rewritten since".into(),
        _ => "has unapplied changes".into(),
    }
}

/// The worktrees that have not been discarded, each with an entry that lacks its size and verdict.
fn standing_worktrees(db: &Db, project: Option<&ProjectId>) -> Result<Vec<(Worktree, Entry)>> {
    let sql = "SELECT jobs.worktree, jobs.id, projects.name, max(jobs.seq) AS latest
               FROM jobs JOIN turns USING (id) JOIN projects ON projects.id = turns.project
               WHERE jobs.worktree IS NOT NULL AND (?1 IS NULL OR turns.project = ?1)
               GROUP BY jobs.worktree ORDER BY latest";
    let rows: Vec<(WorktreeId, TurnId, String, i64)> = db.all(sql, [project], |row| row.try_into())?;
    let mut found = Vec::new();
    for (id, job_id, project, _) in rows {
        let worktree = db.worktree(&id)?;
        let is_gone = worktree.discarded.is_some() && worktree.pending_removal.is_none();
        if is_gone || worktree.is_temporary || db.is_worktree_replaced(&id)? {
            continue;
        }
        let branch = worktree.branch.clone();
        let path = worktree.path.clone();
        found.push((
            worktree,
            Entry { id, job_id, project, branch, path, bytes: 0, can_go: false, reason: String::new() },
        ));
    }
    Ok(found)
}
