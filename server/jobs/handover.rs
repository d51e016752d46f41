//! Hands a job that has ended to another agent, as when its own has met a usage limit.
//!
//! The successor starts a new session in the same worktree or folder. It never has more authority than the job had.

use super::{
    Dispatch, JobSource, Jobs, Origin, ResolvedJob,
    model::{Job, Spec},
};
use crate::{
    host::Home,
    model::{
        Env, Error, ErrorKind, Result, Tier,
        turn::{BillingSource, Turn},
        turn_options::{Isolation, TurnOptions},
    },
    runtime::Agent,
};

/// An agent that could take a job over, and who would pay for it.
pub struct Successor {
    pub agent: String,
    pub billing: BillingSource,
}

impl Jobs {
    /// Those of `agents` that could take the job over now, on another backend. This reads their files.
    pub fn successors(&self, job: &Job, agents: &[&str], env: &Env) -> Vec<Successor> {
        let mut successors = Vec::new();
        for agent in agents {
            let origin = Origin::of(job.source.clone());
            if let Ok(resolved) = self.hand_over(job, agent, String::new(), env.clone()).resolve(origin)
                && resolved.receipt.backend != job.turn().receipt.backend
            {
                successors.push(Successor { agent: (*agent).to_owned(), billing: resolved.receipt.billing.source });
            }
        }
        successors
    }

    pub(super) fn hand_over(&self, job: &Job, agent: &str, prompt: String, env: Env) -> Handover {
        let earlier = self.spec_to_resume(job, None);
        let options = TurnOptions {
            model: None,
            effort: None,
            profile: None,
            transport: None,
            require_exact_model: false,
            allow_tools: Vec::new(),
            native_subagents: None,
            isolation: Isolation { tool_credentials: false, ..earlier.options.isolation },
            ..earlier.options.clone()
        };
        let spec = Spec { agent: agent.trim().to_owned(), cli: None, session_backend: None, options, ..earlier };
        Handover { job: job.clone(), dispatch: Dispatch { spec, prompt, env }, home: self.home.clone() }
    }
}

/// A hand-over that has yet to be checked.
pub(super) struct Handover {
    job: Job,
    pub dispatch: Dispatch,
    home: Home,
}

impl Handover {
    /// Refuses an agent that could not do the job's work, and decides its tier. This blocks.
    pub fn resolve(self, mut origin: Origin) -> Result<Box<ResolvedJob>> {
        let Self { job, mut dispatch, home } = self;
        job.check_may_be_handed_over()?;
        let before = &job.first.receipt;
        let tier = if before.text_only { Tier::ReadOnly } else { before.tier };
        let successor = dispatch.agent(&dispatch.catalog(&home)?)?;
        check_can_do_the_work(&successor, &job, tier)?;
        if takes_any_tier(&successor) {
            origin.overrides.tier = Some(tier);
        }
        // The limit is stored with the job, so it also holds when the job is resumed.
        let limit = &mut dispatch.spec.options.max_permission;
        if limit.is_some() || successor.definition.tier() > tier {
            *limit = Some(tier);
        }
        let mut resolved = dispatch.resolve_without_prompt(origin, &home)?;
        let now = &resolved.receipt;
        if now.tier < tier {
            resolved.warnings.push(format!("The job ran at {tier}, and `{}` has only {}.", now.agent, now.tier));
        }
        if now.billing.source == BillingSource::Api && before.billing.source != BillingSource::Api {
            resolved.warnings.push(format!("`{}` is billed by use. {}", now.agent, now.billing.note));
        }
        Ok(resolved)
    }
}

impl Job {
    fn check_may_be_handed_over(&self) -> Result<()> {
        let cause = match &self.source {
            JobSource::Lane(_) => "It ran in a lane, whose approval chose its agent.",
            JobSource::Guest(_) => "It is another machine's.",
            JobSource::Subagent(_) => "It is a subagent's, whose supervisor chose its agent.",
            _ if self.first.receipt.host.is_some() => "It ran on another machine, so its work is there.",
            _ if self.is_sealed => "It is part of a run.",
            JobSource::Client | JobSource::Manifest(_) | JobSource::Review(_) => return Ok(()),
        };
        Err(Error::conflict(format!("The job cannot be handed over. {cause}")).hint("Start a new one."))
    }

    /// Tells the owner of a job that met a limit how another agent can go on with it.
    pub(super) fn hand_over_hint(&self) -> Option<String> {
        let kind = self.turn().failure()?.kind;
        let met_limit = matches!(kind, ErrorKind::RateLimited | ErrorKind::ProviderForbidden);
        if !met_limit || self.check_may_be_handed_over().is_err() {
            return None;
        }
        Some(format!("`convene jobs resume {:.8} --agent OTHER` has another agent go on with it.", self.id.as_str()))
    }
}

/// Whether asking the same vendor again would not help.
pub fn is_shut_out(turn: &Turn) -> bool {
    turn.failure().is_some_and(|error| {
        matches!(error.kind, ErrorKind::RateLimited | ErrorKind::AuthenticationFailed | ErrorKind::ProviderForbidden)
    })
}

/// Whether the agent is a bare CLI, which has no tier of its own.
pub(super) fn takes_any_tier(agent: &Agent) -> bool {
    agent.file.is_cli && agent.definition.ceiling.is_none()
}

fn check_can_do_the_work(successor: &Agent, job: &Job, tier: Tier) -> Result<()> {
    let name = &successor.file.name;
    if *name == job.first.receipt.agent {
        return Err(Error::invalid(format!("The job is `{name}`'s already.")).hint("Leave out --agent."));
    }
    if let Some(remote) = &successor.remote {
        return Err(Error::invalid(format!("`{name}` runs on {}, and the job's work is here.", remote.host)));
    }
    if successor.backend.is_text_only() && !job.first.receipt.text_only {
        let message = format!("`{name}` is text-only: it has no tools, and this job works on files.");
        return Err(Error::new(ErrorKind::TextSeatNoTools, message));
    }
    if tier > Tier::ReadOnly && successor.definition.tier() == Tier::ReadOnly {
        let message = format!("`{name}` is read-only, and this job writes at {tier}.");
        return Err(Error::new(ErrorKind::PermissionUnsupported, message).hint("Choose an agent that may edit."));
    }
    Ok(())
}
