//! Whether each agent could run here, and if not, why.

use crate::{
    host::Home,
    model::{Env, Error, ErrorKind, Result, Tier, terms::Isolation, turn::Source},
    roster::{Agent, Definition, Lifecycle},
    runtime::{Cast, Lineup, rehearse},
};
use serde::Serialize;

/// A dispatch may come with any of these, so their lack is no fault of an agent's.
pub const CONSENTING: Isolation = Isolation { worktree: true, lane: true, tool_credentials: true };

pub struct Standing {
    pub agent: Agent,
    pub cast: Result<Cast>,
}

/// A declared permission that the agent's backend does not enforce.
#[derive(Serialize)]
pub struct RosterWarning {
    pub agent: String,
    pub backend: &'static str,
    pub declared: Tier,
    /// What it would really run with. `None` if it is refused.
    pub effective: Option<Tier>,
    pub warning: String,
}

/// Every agent, by name. A CLI is an agent only where it is installed.
pub fn all(lineup: &Lineup, env: &Env) -> Vec<Standing> {
    let standing = |agent: Agent| Standing { cast: Cast::find(lineup, &agent.name, env), agent };
    let is_there = |standing: &Standing| {
        !standing.agent.is_cli || standing.cast.as_ref().is_ok_and(|cast| cast.program(env).is_ok())
    };
    lineup.list().into_iter().map(standing).filter(is_there).collect()
}

impl Standing {
    /// It comes with Convene, so the user did nothing to ask for it.
    pub fn is_bundled(&self) -> bool {
        self.agent.origin.source == Source::Bundled && !self.agent.is_cli
    }

    pub fn is_retired(&self) -> bool {
        self.agent.definition.as_ref().is_ok_and(|definition| definition.lifecycle == Lifecycle::Retired)
    }

    /// Whether it can be dispatched as it is.
    pub fn usable(&self, env: &Env, home: &Home) -> Result<&Cast> {
        self.usable_at(self.agent.definition.as_ref().map_or(Tier::SafeEdit, Definition::tier), CONSENTING, env, home)
    }

    pub fn usable_at(&self, tier: Tier, isolation: Isolation, env: &Env, home: &Home) -> Result<&Cast> {
        let cast = self.cast.as_ref().map_err(Error::clone)?;
        cast.check(tier)?;
        cast.must_be_paired(home)?;
        cast.claim(tier).check(env, home)?;
        // A profile may name a program that is not on PATH.
        if cast.definition.profile.is_none() {
            cast.program(env)?;
        }
        cast.endpoint.iter().try_for_each(|endpoint| endpoint.key(env).map(drop))?;
        rehearse(cast.backend, &cast.definition, cast.endpoint.as_ref(), tier, isolation, env)?;
        Ok(cast)
    }

    pub fn roster_warning(&self, env: &Env) -> Option<RosterWarning> {
        let cast = self.cast.as_ref().ok().filter(|_| !self.is_retired())?;
        let (declared, backend) = (cast.definition.ceiling.filter(|tier| *tier != Tier::Yolo)?, cast.backend.name());
        let bare = Definition { args: Vec::new(), ..cast.definition.clone() };
        let (effective, outcome) =
            match rehearse(cast.backend, &bare, cast.endpoint.as_ref(), declared, CONSENTING, env) {
                Err(error) if error.kind == ErrorKind::PermissionUnsupported => (None, "it is refused"),
                Ok(()) if !cast.backend.offers(declared) => (Some(Tier::Yolo), "nothing holds it"),
                _ => return None,
            };
        let agent = self.agent.name.clone();
        let warning = format!("`{agent}` declares {declared}, which {backend} cannot enforce, so {outcome}.");
        Some(RosterWarning { agent, backend, declared, effective, warning })
    }
}
