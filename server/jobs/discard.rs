//! Removes a job's worktree, after saving the commits and ignored files that exist only there. It also finishes a
//! removal that a crash cut off.

use super::{
    Jobs,
    model::Job,
    worktrees::{RepositoryLock, worktree_of},
};
use crate::{
    host::{
        self,
        git::{self, removal, worktree},
    },
    model::{
        Env, Error, Result, Tier,
        worktree::{Discarded, PendingRemoval, Worktree, WorktreeId, left_out_warning},
    },
};
use std::{collections::HashMap, ffi::OsString, path::PathBuf, sync::Arc};

/// A worktree's record as it is now. For as long as this exists, no job, command, apply or commit can begin there.
pub struct LockedWorktree {
    pub worktree: Worktree,
    _repository: RepositoryLock,
}

impl Jobs {
    /// Discards the job's worktree. Without `force`, its ignored files and its commits are kept, and the discard is
    /// refused if it would remove work that cannot be kept.
    pub async fn discard(&self, job: &Job, force: bool, env: &Env) -> Result<Discarded> {
        self.discard_locked(&self.lock_worktree(&worktree_of(job)?.id).await?, force, env).await
    }

    pub async fn lock_worktree(&self, id: &WorktreeId) -> Result<LockedWorktree> {
        let repository = self.lock_repository(&self.stored_worktree(id).await?.repo).await;
        Ok(LockedWorktree { worktree: self.stored_worktree(id).await?, _repository: repository })
    }

    /// As [`Self::discard`], for a caller that first has to decide whether to.
    pub async fn discard_locked(&self, locked: &LockedWorktree, force: bool, env: &Env) -> Result<Discarded> {
        let _delays_stop = self.runtime.delay_stop();
        self.refuse_while_stopping()?;
        let stored = self.worktree_idle_but_for(&locked.worktree, Tier::ReadOnly, None).await?;
        let mut checkout = stored.clone();
        // A folder that is still in place may have been worked in since an earlier discard read it.
        if checkout.discarded.is_none() || self.is_whole(&checkout).await? {
            self.prepare_removal(&mut checkout, force, env).await?;
        }
        if checkout.pending_removal.is_none() {
            return Ok(Discarded { was_there: false, branch_removed: false, kept: checkout.kept });
        }
        if let Err(error) = self.finish_removal(&mut checkout, env).await {
            if self.is_whole(&checkout).await? {
                self.save_worktree(&stored).await?;
                return Err(error.hint("Nothing was removed. Mend the cause, and discard it again."));
            }
            return Err(error.hint("The discard is not finished. Mend the cause, and discard it again."));
        }
        let branch_removed = self.is_replaced(&checkout).await? || removal::branch_tip(&checkout, env).await?.is_none();
        Ok(Discarded { was_there: true, branch_removed, kept: checkout.kept })
    }

    /// Decides which of the worktree's files and commits to keep, and notes that in `checkout`. It removes nothing.
    async fn prepare_removal(&self, checkout: &mut Worktree, force: bool, env: &Env) -> Result<()> {
        if self.is_replaced(checkout).await? {
            // The user removed it by hand, and the files at its path are another job's.
            checkout.discarded = Some(checkout.base_head.clone());
            checkout.pending_removal = Some(PendingRemoval::default());
            return Ok(());
        }
        let refuse = |why: String| Error::conflict(format!("Nothing was removed. {why}"));
        if removal::is_locked(checkout) {
            return Err(refuse("The worktree is locked.".into()).hint("`git worktree unlock` allows it."));
        }
        let copy_out =
            format!("To remove it all the same, copy what you need from {}, and add --force.", checkout.path.display());
        let earlier_tree = checkout.discarded.take();
        let capture = match worktree::capture(checkout, env).await {
            Ok(capture) if force || capture.left_out.is_empty() => capture,
            Ok(capture) => return Err(refuse(left_out_warning(&capture.left_out)).hint(copy_out)),
            Err(_) if force || !checkout.path.exists() => {
                worktree::Capture { tree: checkout.base_head.clone(), ..Default::default() }
            }
            Err(error) => {
                let refusal = refuse(format!("Its changes could not be read. {}", error.message));
                return Err(Error { hints: error.hints, ..refusal }.hint(copy_out));
            }
        };
        let mut pending = PendingRemoval { keeps_commits: !force, ..PendingRemoval::default() };
        if !force && !capture.ignored.is_empty() {
            let name = format!("{}-{:.8}", checkout.path.file_name().unwrap_or_default().display(), checkout.id);
            checkout.kept.folder = Some(self.home.path().join("kept").join(name));
            checkout.kept.files = capture.ignored_names();
            pending.keep = capture.ignored.iter().map(OsString::from).collect();
        }
        // Earlier releases deleted files in place, and what one of their discards removed is no change of the job's.
        checkout.discarded = match earlier_tree {
            Some(tree) if checkout.pending_removal.is_none() => Some(tree),
            _ => Some(capture.tree),
        };
        checkout.pending_removal = Some(pending);
        Ok(())
    }

    /// Carries out the removal that `checkout` has pending. The record is stored before each step that removes
    /// anything, so that the next server can go on after a crash.
    async fn finish_removal(&self, checkout: &mut Worktree, env: &Env) -> Result<()> {
        let Some(pending) = checkout.pending_removal.clone() else { return Ok(()) };
        if !pending.is_detached && !self.is_replaced(checkout).await? {
            if pending.keeps_commits {
                let refs = removal::keep_commits(checkout, env).await?;
                checkout.kept.refs.extend(refs);
            }
            self.save_worktree(checkout).await?;
            removal::detach(checkout, env).await?;
        }
        checkout.pending_removal = Some(PendingRemoval { is_detached: true, ..pending });
        self.save_worktree(checkout).await?;
        removal::remove_remains(checkout).await?;
        self.remove_sandbox_folder(&checkout.id).await;
        if checkout.pending_apply.is_none() {
            self.remove_apply_copies(checkout).await;
        }
        checkout.pending_removal = None;
        self.save_worktree(checkout).await
    }

    /// Whether the worktree is still in place, with nothing of it removed.
    async fn is_whole(&self, checkout: &Worktree) -> Result<bool> {
        Ok(removal::is_whole(checkout) && !self.is_replaced(checkout).await?)
    }

    /// Whether the worktree's path, and so its branch, now belong to a later worktree of the same name.
    async fn is_replaced(&self, checkout: &Worktree) -> Result<bool> {
        let id = checkout.id.clone();
        self.store.read(move |db| db.is_worktree_replaced(&id)).await
    }

    /// Finishes the discards that the last server had begun. They may take long, so this only takes their repositories'
    /// locks and leaves the rest to the background.
    pub(super) async fn recover_discards(self: &Arc<Self>) {
        let mut by_repository = HashMap::<PathBuf, Vec<Worktree>>::new();
        for checkout in self.store.read(|db| db.worktrees_being_removed()).await.unwrap_or_default() {
            by_repository.entry(git::project(&checkout.repo).root).or_default().push(checkout);
        }
        for checkouts in by_repository.into_values() {
            let delays_stop = self.runtime.delay_stop();
            let repository = self.lock_repository(&checkouts[0].repo).await;
            let jobs = self.clone();
            tokio::spawn(async move {
                for checkout in checkouts {
                    if let Err(error) = jobs.recover_discard(checkout).await {
                        tracing::warn!("could not finish discarding a worktree: {error}");
                    }
                }
                drop(repository);
                drop(delays_stop);
            });
        }
    }

    async fn recover_discard(&self, mut checkout: Worktree) -> Result<()> {
        if self.is_whole(&checkout).await? {
            // Nothing had been removed yet, so the worktree is whole, and its owner can decide afresh.
            let restored = Worktree { discarded: None, pending_removal: None, kept: Default::default(), ..checkout };
            return self.save_worktree(&restored).await;
        }
        self.finish_removal(&mut checkout, &host::own_env()).await
    }
}
