//! Makes a resumed vendor session go on where it began: in the same folder, the same worktree, and on the same machine.
//!
//! The session remembers that place's paths and files, so anywhere else its agent would edit the wrong copy.

use super::model::{Checkout, Job, Role, Spec};
use crate::{
    model::{
        Error, ErrorKind, Result,
        turn::Receipt,
        worktree::{StartPoint, Worktree},
    },
    store::Db,
};
use std::path::Path;

/// The first turn of a session.
pub struct SessionOrigin {
    receipt: Receipt,
    /// The job that began the session. It is `None` for a session of a room, a council, a vote or a gate.
    job: Option<Job>,
}

impl SessionOrigin {
    /// Finds where a session began. Returns `None` for one that Convene has had no part in.
    pub fn find(db: &Db, session: &str) -> Result<Option<Self>> {
        let Some(turn) = db.first_turn_in_session(session)? else { return Ok(None) };
        let is_gate = |job: &Job| job.turn_as(Role::Gate).is_some_and(|gate| gate.id == turn.id);
        let job = db.job_of_turn(&turn.id)?.filter(|job| !is_gate(job));
        Ok(Some(Self { receipt: turn.receipt, job }))
    }

    /// The folder that the session was begun in. For a session in a worktree, that is the folder in the user's checkout.
    pub fn folder(&self) -> &Path {
        self.job.as_ref().map_or(&self.receipt.cwd, |job| &job.spec.cwd)
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        self.job.as_ref()?.worktree.as_ref()
    }

    /// Whether the session's agent works on this machine's files, so that the folder matters.
    pub fn uses_local_files(&self) -> bool {
        self.receipt.host.is_none() && (!self.receipt.text_only || self.worktree().is_some())
    }

    /// Makes `spec` continue the session in its own place, or refuses one that asks for another.
    pub fn place(&self, spec: &mut Spec) -> Result<()> {
        // The other machine holds its own sessions to this rule.
        if spec.options.remote.is_some() {
            return Ok(());
        }
        if !self.uses_local_files() {
            spec.options.remote = self.job.as_ref().and_then(|job| job.spec.options.remote.clone());
            return Ok(());
        }
        let worktree = self.worktree();
        if spec.cwd != self.folder() && worktree.is_none_or(|worktree| worktree.cwd != spec.cwd) {
            return Err(self.only_there());
        }
        spec.worktree = match (worktree, &spec.worktree) {
            (None, None) => None,
            (None, Some(_)) => {
                return Err(self.only_there_because("Leave out --worktree, or start a new session in the worktree."));
            }
            (Some(own), _) if own.discarded.is_some() || !own.cwd.is_dir() => {
                return Err(Error::conflict("That session began in a worktree, which has been removed.")
                    .hint("Start a new session, without --resume."));
            }
            (Some(own), Some(wanted)) if !is_same_worktree(wanted, own) => {
                let message = format!("That session goes on in its own worktree, on the branch {}.", own.branch);
                return Err(Error::conflict(message).hint("Leave out --worktree."));
            }
            (Some(own), _) => Some(Checkout::Existing(own.id.clone())),
        };
        if worktree.is_some() {
            spec.start = StartPoint::default();
        }
        spec.cwd = self.folder().to_owned();
        Ok(())
    }

    fn only_there(&self) -> Error {
        if self.folder().is_dir() {
            self.only_there_because("Pass that folder as --cwd, or start a new session here.")
        } else {
            self.only_there_because("That folder is gone. Start a new session, without --resume.")
        }
    }

    fn only_there_because(&self, hint: &str) -> Error {
        let message = format!("That session began in {}, and can be resumed only there.", self.folder().display());
        Error::new(ErrorKind::SessionNotFound, message).hint(hint)
    }
}

/// Repeating the first command with `--resume` added asks for the same worktree.
fn is_same_worktree(wanted: &Checkout, own: &Worktree) -> bool {
    match wanted {
        Checkout::New(None) => true,
        Checkout::New(Some(name)) => own.path.ends_with(name),
        Checkout::Existing(id) => *id == own.id,
    }
}
