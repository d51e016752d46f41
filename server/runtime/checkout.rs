//! Makes a worktree in such a way that a stop, a crash or a refusal leaves nothing of it behind.
//!
//! The worktree is on record as pending before git is run, and stays so until the transaction that gives it an owner.

use super::{ResolvedAgent, Runtime};
use crate::{
    host::{
        self, Home, files,
        git::{
            self, removal,
            worktree::{self, NewWorktree},
        },
    },
    model::{
        Env, Error, ErrorKind, Result,
        id::{self, TurnId},
        worktree::{FixedStart, StartPoint, Worktree},
    },
    store::Store,
};
use std::path::Path;

impl Runtime {
    /// Checks out a worktree. The caller then stores its owner, or calls [`Self::abandon_worktree`]. Meanwhile it holds
    /// a queued turn or [`Self::delay_stop`].
    pub async fn create_worktree(&self, wanted: &NewWorktree<'_>, env: &Env) -> Result<Worktree> {
        let mut worktree = worktree::plan(wanted, env).await?;
        let pending = worktree.clone();
        self.0.store.write_unsynced(move |tx| tx.note_pending_worktree(&pending)).await?;
        let created = self.0.stopping.run_until_cancelled(worktree::create(&mut worktree, env)).await;
        let created = created.unwrap_or_else(|| {
            let message = "The server stopped while the worktree was being made, so nothing was started.";
            Err(Error::new(ErrorKind::ServerUnavailable, message).hint("Run the command again."))
        });
        if created.is_err() {
            self.abandon_worktree(wanted.path, env).await;
        }
        created.map(|()| worktree)
    }

    /// Checks out a copy of the agent's folder that must not outlive the turn or job `owner`, even through a crash.
    pub async fn create_temporary_worktree(&self, agent: &ResolvedAgent, owner: &TurnId) -> Result<Worktree> {
        let cwd = &agent.setup.cwd;
        let repo = git::checkout(cwd).ok_or(Error::invalid(format!("{} is in no git repository.", cwd.display())))?;
        let name = format!("throwaway-{owner}");
        let path = agent.home.path().join("worktrees").join(&name);
        let wanted = NewWorktree { repo, cwd, path: &path, name: &name, start: &StartPoint::default(), fixed: None };
        self.create_temporary(&wanted, agent.env()).await
    }

    /// Checks out once more what `original` started from, for as long as one command needs it.
    pub async fn create_temporary_twin(&self, original: &Worktree, home: &Home, env: &Env) -> Result<Worktree> {
        let name = format!("throwaway-{}", id::random_hex::<8>());
        let path = home.path().join("worktrees").join(&name);
        let fixed = FixedStart { start: original.start(), branch: None, name_suffix: String::new() };
        let wanted = NewWorktree {
            repo: &original.repo,
            cwd: &original.origin(),
            path: &path,
            name: &name,
            start: &StartPoint::default(),
            fixed: Some(&fixed),
        };
        self.create_temporary(&wanted, env).await
    }

    async fn create_temporary(&self, wanted: &NewWorktree<'_>, env: &Env) -> Result<Worktree> {
        let created = self.create_worktree(wanted, env).await?;
        // It never gets an owner, and so stays pending until it is removed.
        let worktree = Worktree { is_temporary: true, ..created };
        let stored = worktree.clone();
        self.0.store.write(move |tx| tx.note_pending_worktree(&stored)).await?;
        Ok(worktree)
    }

    pub async fn remove_temporary_worktree(&self, worktree: Worktree, env: &Env) {
        remove_pending(&self.0.store, worktree, env).await;
    }

    /// Removes the worktree at `path` if it is still pending.
    pub async fn abandon_worktree(&self, path: &Path, env: &Env) {
        let path = files::resolved(path);
        // What cannot be read now is removed at the next start.
        let all = self.0.store.read(|db| db.pending_worktrees()).await.unwrap_or_default();
        if let Some(pending) = all.into_iter().find(|pending| pending.path == path) {
            remove_pending(&self.0.store, pending, env).await;
        }
    }
}

/// Removes the temporary worktrees that an earlier server left, and those that it was making when it crashed.
pub(super) async fn remove_leftover_worktrees(store: &Store) -> Result<()> {
    let env = host::own_env();
    for pending in store.read(|db| db.pending_worktrees()).await? {
        remove_pending(store, pending, &env).await;
    }
    Ok(())
}

/// A worktree that cannot be removed stays on record, and is tried again at the next start.
async fn remove_pending(store: &Store, pending: Worktree, env: &Env) {
    let removed = async {
        if pending.is_temporary {
            removal::remove(&pending, env).await?;
        } else {
            removal::remove_unfinished(&pending, env).await?;
        }
        store.write_unsynced(move |tx| tx.forget_pending_worktree(&pending.path)).await
    };
    if let Err(error) = removed.await {
        tracing::warn!("could not remove an unfinished worktree: {error}");
    }
}
