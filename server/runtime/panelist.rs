//! An agent that is asked for its opinion, in a council or a vote, and must leave the project as it is.

use super::{Agent, QueuedTurn, ResolvedAgent, Runtime, TurnHandle, TurnInput, TurnSetup};
use crate::{
    councils::model::SeatCard,
    host::{Home, git},
    model::{
        Env, Error, ErrorKind, Result, Tier,
        turn::{Receipt, Turn},
        turn_options::{TextSeat, TurnOptions},
    },
    roster::bundled,
};
use std::{path::Path, sync::Arc, time::Duration};

#[derive(Clone)]
pub struct Panelist {
    pub(super) resolved: ResolvedAgent,
    receipt: Receipt,
}

/// What every panelist of one council or vote is seated with.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub cwd: &'a Path,
    pub env: &'a Env,
    pub home: &'a Home,
    pub system_suffix: &'a str,
    pub text_seat: TextSeat,
}

impl Table<'_> {
    pub fn read_only(self, agent: &Agent) -> Result<Panelist> {
        let (name, backend) = (&agent.file.name, agent.backend.name());
        // A waiver can make a dispatch's read-only a mere request. It does not reach this far.
        if !agent.backend.offers(Tier::ReadOnly) {
            let message = format!("`{name}` runs on {backend}, which cannot be held to read-only.");
            return Err(Error::new(ErrorKind::PermissionUnsupported, message));
        }
        match self.resolved(agent, Tier::ReadOnly, TurnOptions::default()) {
            // Its `args` may be for the higher tier that it usually has.
            Err(error)
                if error.kind == ErrorKind::PermissionUnsupported && agent.definition.tier() > Tier::ReadOnly =>
            {
                self.resolved(
                    agent,
                    Tier::ReadOnly,
                    TurnOptions { max_permission: Some(Tier::ReadOnly), ..TurnOptions::default() },
                )
            }
            seated => seated,
        }
    }

    /// Read-only if it can be. If not, and its file says `yolo`, at that tier, in a new worktree for each turn.
    pub fn contained(self, agent: &Agent) -> Result<Panelist> {
        let refusal = match self.read_only(agent) {
            Err(error) if error.kind == ErrorKind::PermissionUnsupported => error,
            seated => return seated,
        };
        if agent.definition.ceiling != Some(Tier::Yolo) {
            return Err(
                refusal.hint("With `permission: yolo` in its agent file, it would run in a throwaway worktree.")
            );
        }
        if git::checkout(self.cwd).is_none() {
            return Err(refusal.hint("It could run in a throwaway worktree, but this folder is in no git repository."));
        }
        git::version::check(self.env)?;
        let mut options = TurnOptions::default();
        options.isolation.worktree = true;
        let mut panelist = self.resolved(agent, Tier::Yolo, options)?;
        panelist.receipt.warnings.push(unconfined(&agent.file.name));
        Ok(panelist)
    }

    fn resolved(self, agent: &Agent, tier: Tier, options: TurnOptions) -> Result<Panelist> {
        let mut agent = agent.clone();
        bundled::drop_report(&agent.file, &mut agent.definition);
        let options = TurnOptions { text_seat: self.text_seat, ..options };
        let setup = TurnSetup {
            watched: true,
            system_suffix: Some(self.system_suffix.to_owned()),
            ..TurnSetup::new(self.cwd.to_owned(), self.env.clone(), tier, options)
        };
        let resolved = agent.resolve(setup, self.home)?;
        Ok(Panelist { receipt: resolved.preview()?, resolved })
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
        let agent = self.resolved.agent();
        let model = self.receipt.model.as_ref().filter(|_| agent.backend.is_multi_vendor());
        model.or(agent.remote.as_ref().and(agent.definition.backends.first())).unwrap_or(&self.receipt.backend).clone()
    }

    pub fn enqueue(
        &self,
        runtime: &Runtime,
        timeout: Duration,
        parent: Option<&Arc<TurnHandle>>,
    ) -> Result<QueuedTurn> {
        runtime.enqueue(
            &self.resolved,
            Receipt { timeout_ms: timeout.as_millis() as u64, ..self.receipt.clone() },
            parent,
        )
    }

    /// Runs a stored turn to its end, in a fresh session.
    pub async fn consult(&self, runtime: &Runtime, queued: &QueuedTurn, prompt: String) -> Turn {
        let ask = |warnings| TurnInput { prompt, resume: None, warnings };
        if self.receipt.tier == Tier::ReadOnly {
            return runtime.run(queued, &self.resolved, Ok(ask(Vec::new()))).await;
        }
        let worktree = match runtime.create_temporary_worktree(&self.resolved, &queued.turn.id).await {
            Ok(worktree) => worktree,
            Err(error) => return runtime.run(queued, &self.resolved, Err(error)).await,
        };
        let resolved = self.resolved.clone().moved_to(worktree.cwd.clone());
        let turn = runtime.run(queued, &resolved, Ok(ask(vec![unconfined(&self.receipt.agent)]))).await;
        runtime.remove_temporary_worktree(worktree, self.resolved.env()).await;
        turn
    }
}
