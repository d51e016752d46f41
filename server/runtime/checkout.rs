//! Makes a worktree in such a way that a stop, a crash or a refusal leaves nothing of it behind.
//!
//! The worktree is on record as pending before git is run, and stays so until the transaction that gives it an owner.

use super::Runtime;
use crate::{
    host::{
        self, files,
        git::{removal, worktree},
    },
    model::{Env, Error, ErrorKind, Result, worktree::Worktree},
    store::Store,
};
use std::path::Path;
use tokio_util::task::task_tracker::TaskTrackerToken;

impl Runtime {
    /// A server that is stopping waits until this is dropped. Hold it, or a ticket, while a worktree has no owner.
    pub fn delay_stop(&self) -> TaskTrackerToken {
        self.0.queued_turns.token()
    }

    /// Checks out the last commit of `repo` as `path`. The caller then stores its owner, or calls [`Self::abandon_worktree`].
    pub async fn create_worktree(
        &self,
        repo: &Path,
        cwd: &Path,
        path: &Path,
        name: &str,
        env: &Env,
    ) -> Result<Worktree> {
        let mut worktree = worktree::plan(repo, cwd, path, name, env).await?;
        let pending = worktree.clone();
        self.0.store.write_unsynced(move |tx| tx.note_pending_worktree(&pending)).await?;
        let created = self.0.stopping.run_until_cancelled(worktree::create(&mut worktree, env)).await;
        let created = created.unwrap_or_else(|| {
            let message = "The server stopped while the worktree was being made, so nothing was started.";
            Err(Error::new(ErrorKind::ServerUnavailable, message).hint("Run the command again."))
        });
        if created.is_err() {
            self.abandon_worktree(path, env).await;
        }
        created.map(|()| worktree)
    }

    /// Removes the worktree at `path` if it is still pending.
    pub async fn abandon_worktree(&self, path: &Path, env: &Env) {
        let path = files::resolved(path);
        // What cannot be read now is removed at the next start.
        let all = self.0.store.read(|db| db.pending_worktrees()).await.unwrap_or_default();
        if let Some(pending) = all.into_iter().find(|pending| pending.path == path) {
            remove(&self.0.store, pending, env).await;
        }
    }
}

/// Removes those that an earlier server was making when it crashed.
pub(super) async fn clear_pending_worktrees(store: &Store) -> Result<()> {
    for pending in store.read(|db| db.pending_worktrees()).await? {
        remove(store, pending, &host::own_env()).await;
    }
    Ok(())
}

/// One that cannot be removed stays on record, and is tried again at the next start.
async fn remove(store: &Store, pending: Worktree, env: &Env) {
    let removed = async {
        removal::remove_unfinished(&pending, env).await?;
        store.write_unsynced(move |tx| tx.forget_pending_worktree(&pending.path)).await
    };
    if let Err(error) = removed.await {
        tracing::warn!("could not remove an unfinished worktree: {error}");
    }
}
