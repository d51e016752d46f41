//! An agent that is asked for its opinion, in a council or a vote, and must leave the project as it is.

use super::{Ask, Cast, Live, Order, Runtime, Seat, Ticket};
use crate::{
    host::{self, Home, git},
    model::{
        Env, Error, ErrorKind, Result, Tier,
        council::SeatCard,
        terms::{Terms, TextSeat},
        turn::{Receipt, Turn},
        worktree::Worktree,
    },
    roster::bundled,
    store::Store,
};
use std::{path::Path, sync::Arc, time::Duration};

#[derive(Clone)]
pub struct Panelist {
    pub(super) seat: Seat,
    receipt: Receipt,
}

/// What every panelist of one council or vote is seated with.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub cwd: &'a Path,
    pub env: &'a Env,
    pub home: &'a Home,
    pub setting: &'a str,
    pub text_seat: TextSeat,
}

impl Table<'_> {
    pub fn read_only(self, cast: &Cast) -> Result<Panelist> {
        let (name, backend) = (&cast.agent.name, cast.backend.name());
        // A waiver can make a dispatch's read-only a mere request. It does not reach this far.
        if !cast.backend.offers(Tier::ReadOnly) {
            let message = format!("`{name}` runs on {backend}, which cannot be held to read-only.");
            return Err(Error::new(ErrorKind::PermissionUnsupported, message));
        }
        match self.seat(cast, Tier::ReadOnly, Terms::default()) {
            // Its `args` may be for the higher tier that it usually has.
            Err(error) if error.kind == ErrorKind::PermissionUnsupported && cast.definition.tier() > Tier::ReadOnly => {
                self.seat(cast, Tier::ReadOnly, Terms { max_permission: Some(Tier::ReadOnly), ..Terms::default() })
            }
            seated => seated,
        }
    }

    /// Read-only if it can be. If not, and its file says `yolo`, at that tier, in a new worktree for each turn.
    pub fn contained(self, cast: &Cast) -> Result<Panelist> {
        let refusal = match self.read_only(cast) {
            Err(error) if error.kind == ErrorKind::PermissionUnsupported => error,
            seated => return seated,
        };
        if cast.definition.ceiling != Some(Tier::Yolo) {
            return Err(
                refusal.hint("With `permission: yolo` in its agent file, it would run in a throwaway worktree.")
            );
        }
        if git::checkout(self.cwd).is_none() {
            return Err(refusal.hint("It could run in a throwaway worktree, but this folder is in no git repository."));
        }
        git::version::check(self.env)?;
        let mut terms = Terms::default();
        terms.isolation.worktree = true;
        let mut panelist = self.seat(cast, Tier::Yolo, terms)?;
        panelist.receipt.warnings.push(unconfined(&cast.agent.name));
        Ok(panelist)
    }

    fn seat(self, cast: &Cast, tier: Tier, terms: Terms) -> Result<Panelist> {
        let mut cast = cast.clone();
        bundled::drop_report(&cast.agent, &mut cast.definition);
        let order = Order {
            cwd: self.cwd.to_owned(),
            env: self.env.clone(),
            tier,
            terms: Terms { text_seat: self.text_seat, ..terms },
            watched: true,
            steerable: false,
            setting: Some(self.setting.to_owned()),
        };
        let seat = cast.seat(order, self.home)?;
        Ok(Panelist { receipt: seat.plan("?", None, &[])?.0, seat })
    }
}

fn unconfined(agent: &str) -> String {
    format!(
        "`{agent}` cannot be held to read-only, so it runs at yolo in a throwaway worktree of the last commit. \
         That keeps its edits out of your checkout, but it is no sandbox."
    )
}

impl Panelist {
    pub fn card(&self) -> SeatCard {
        (&self.receipt).into()
    }

    /// Those that have the same one probably share a model.
    pub fn vendor(&self) -> String {
        let cast = self.seat.cast();
        let model = self.receipt.model.as_ref().filter(|_| cast.backend.is_multi_vendor());
        model.or(cast.remote.as_ref().and(cast.definition.backends.first())).unwrap_or(&self.receipt.backend).clone()
    }

    pub fn enlist(&self, runtime: &Runtime, timeout: Duration, parent: Option<&Arc<Live>>) -> Result<Ticket> {
        runtime.enlist(&self.seat, Receipt { timeout_ms: timeout.as_millis() as u64, ..self.receipt.clone() }, parent)
    }

    /// Runs a stored turn to its end, in a fresh session.
    pub async fn consult(&self, runtime: &Runtime, ticket: &Ticket, prompt: String) -> Turn {
        let ask = |warnings| Ask { prompt, resume: None, warnings };
        if self.receipt.tier == Tier::ReadOnly {
            return runtime.run(ticket, &self.seat, Ok(ask(Vec::new()))).await;
        }
        let worktree = match self.check_out(runtime, ticket).await {
            Ok(worktree) => worktree,
            Err(error) => return runtime.run(ticket, &self.seat, Err(error)).await,
        };
        let seat = self.seat.clone().moved_to(worktree.cwd.clone());
        let turn = runtime.run(ticket, &seat, Ok(ask(vec![unconfined(&self.receipt.agent)]))).await;
        throw_away(&runtime.0.store, worktree, self.seat.env()).await;
        turn
    }

    async fn check_out(&self, runtime: &Runtime, ticket: &Ticket) -> Result<Worktree> {
        let (cwd, name) = (&self.receipt.cwd, format!("throwaway-{}", ticket.turn.id));
        let repo = git::checkout(cwd).ok_or(Error::invalid(format!("{} is in no git repository.", cwd.display())))?;
        let path = self.seat.home.path().join("worktrees").join(&name);
        let worktree = runtime.create_worktree(repo, cwd, &path, &name, self.seat.env()).await?;
        runtime.0.store.write(move |tx| tx.note_throwaway(&worktree).map(|()| worktree)).await
    }
}

/// Removes those that an earlier server left.
pub(super) async fn clear_throwaways(store: &Store) -> Result<()> {
    for worktree in store.read(|db| db.throwaways()).await? {
        throw_away(store, worktree, &host::own_env()).await;
    }
    Ok(())
}

async fn throw_away(store: &Store, worktree: Worktree, env: &Env) {
    let removed = git::removal::remove(&worktree, env).await;
    let forgotten = store.write_unsynced(move |tx| tx.forget_throwaway(&worktree.id)).await;
    if let Err(error) = removed.and(forgotten) {
        tracing::warn!("could not remove a throwaway worktree: {error}");
    }
}
