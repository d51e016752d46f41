//! Where a job came from, what the server therefore decides about it, and what its sender is allowed to ask.
//!
//! Neither [`Origin`] nor [`JobSource`] implements `Deserialize`, so no request can carry one.

use super::{
    Dispatch, StepId,
    model::{Delegated, Membership},
    results::Claim,
};
use crate::{
    host::Home,
    model::{
        Error, ErrorKind, Result, Tier,
        check::{CheckRequest, SandboxConsent},
        id::TurnId,
        lane::Selection,
        remote_turn::Guest,
        worktree::FixedStart,
    },
    runtime::TurnHandle,
};
use std::{path::PathBuf, sync::Arc};

/// The server's half of a dispatch. The default is a request that the owner sent directly.
///
/// Only `source`, `step`, `is_sealed`, `title` and `resumes` are stored with the job.
#[derive(Clone, Default)]
pub struct Origin {
    pub source: JobSource,
    /// The step of a run that the job is, if it is one.
    pub step: Option<StepId>,
    /// The job is seen only through its run.
    pub is_sealed: bool,
    /// The turn whose agent is asking, if one is.
    pub parent: Option<Arc<TurnHandle>>,
    /// Nobody asked for this very job, so it is refused while its account bills extra usage.
    pub is_unattended: bool,
    /// Replaces the first line of the prompt as the job's title. It keeps its Markdown, since a branch is named from it,
    /// and backticks show where a secret's value begins.
    pub title: Option<String>,
    pub resumes: Option<ResumedJob>,
    /// Warnings to add to the job's envelope.
    pub warnings: Vec<String>,
    pub overrides: Overrides,
    pub result_file: ResultFileTerms,
}

/// The part of Convene that started a job.
#[derive(Clone, Debug, Default)]
pub enum JobSource {
    /// A command, a page or a tool dispatched it directly.
    #[default]
    Client,
    Manifest(Membership),
    /// An earlier version started it to review another job's changes. Only resuming such a job makes a new one.
    Review(ReviewedChanges),
    Subagent(Delegated),
    Lane(Box<Selection>),
    /// A paired machine asked for it.
    Guest(Guest),
}

/// The changes that a review reads.
#[derive(Clone, Debug)]
pub struct ReviewedChanges {
    /// The job that made them.
    pub job: TurnId,
    /// The state of that job's worktree that the reviewer was shown.
    pub tree: Option<String>,
}

/// The earlier job that a new one continues.
#[derive(Clone)]
pub struct ResumedJob {
    pub id: TurnId,
    /// A request that is repeated with this key gets the same new job.
    pub request_key: Option<String>,
}

/// How the server wants the job's turns run, whatever the agent's file says.
#[derive(Clone, Default)]
pub struct Overrides {
    /// Replaces the tier in the agent's file, which is still the most that the agent can have.
    pub tier: Option<Tier>,
    /// The agent is looked up as if this were the working folder.
    pub agents_of: Option<PathBuf>,
    /// Replaces the agent's instructions.
    pub instructions: Option<String>,
    /// Is added to the agent's instructions.
    pub system_suffix: Option<String>,
    /// A bundled agent is not asked for its report block.
    pub omits_report: bool,
    /// Somebody is watching the answer arrive, so a transport that streams is preferred.
    pub is_watched: bool,
    /// The turn takes steering while it runs, as a background job's always does.
    pub is_steerable: bool,
    /// Every turn of the job times out by this time on the wall clock, however long it waited for a slot.
    pub not_after_ms: Option<i64>,
    /// The job runs in a new worktree that is removed when it ends. A worktree that is kept is `Spec::worktree`.
    pub temporary_worktree: bool,
    /// What the job's new worktree starts from, in place of `Spec::start`.
    pub start: Option<FixedStart>,
    /// Git is not asked what the job changed, and its envelope has no `workspace_evidence`.
    pub skips_evidence: bool,
    /// Warnings to add to the receipt of the job's first turn.
    pub turn_warnings: Vec<String>,
    /// The folders of the attachments that the agent may read.
    pub attachments: Vec<PathBuf>,
}

/// What decides whether the answer in the job's result file can be used again.
#[derive(Clone, Default)]
pub struct ResultFileTerms {
    /// The right to write the file, which is held until it is written.
    pub claim: Option<Arc<Claim>>,
    /// Stands for the state of the code, in place of a fresh snapshot of it.
    pub code_digest: Option<String>,
    /// The jobs whose results this one follows from.
    pub builds_on: Vec<String>,
}

impl Origin {
    /// For a request that a client sent. `parent` is the turn whose agent sent it, if one did.
    pub fn client(parent: Option<Arc<TurnHandle>>) -> Self {
        Self { parent, ..Self::default() }
    }

    /// For a job that the server starts by itself.
    pub fn unattended(source: JobSource, parent: Option<Arc<TurnHandle>>) -> Self {
        Self { parent, is_unattended: true, ..Self::of(source) }
    }

    /// Has the overrides that `source` carries, so that a job which is resumed gets the same ones again.
    pub fn of(source: JobSource) -> Self {
        let mut overrides = Overrides::default();
        if let Some(subagent) = source.subagent() {
            overrides.tier = Some(subagent.tier);
            overrides.system_suffix = Some(subagent.system_suffix.clone());
            overrides.is_steerable = true;
        }
        if let Some(Guest { launch: options, .. }) = source.guest() {
            overrides.tier = Some(options.tier);
            if !options.instructions.is_empty() {
                overrides.instructions = Some(options.instructions.clone());
            }
            overrides.system_suffix.clone_from(&options.system_suffix);
            overrides.is_watched = options.watched;
            overrides.is_steerable = options.steerable;
        }
        Self { source, overrides, ..Self::default() }
    }

    /// The one check of a dispatch's authority. An agent that a tier confines must not have Convene do for it what it
    /// could not do itself, and it passes on the environment that it was given, not the one that it sends.
    pub fn authorize(&self, dispatch: &mut Dispatch, home: &Home) -> Result<()> {
        let Some(parent) = &self.parent else { return Ok(()) };
        let spec = &dispatch.spec;
        if let Some(tier) = self.overrides.tier {
            parent.may_grant(tier)?;
        }
        if let Some(folder) = &spec.agents_dir {
            parent.may_use_agents_in(folder)?;
        }
        let own_job_dir = spec.job_dir.as_ref().filter(|dir| **dir != home.jobs());
        for path in [own_job_dir, spec.out.as_ref(), spec.debug_dir.as_ref()].into_iter().flatten() {
            parent.may_write_in(path)?;
        }
        let privileges = [
            (spec.worktree.is_some() || self.overrides.temporary_worktree, "have a worktree made"),
            (spec.options.keep_processes, "leave processes running"),
            (!spec.options.allow_tools.is_empty(), "allow MCP tools"),
            (spec.options.profile.is_some(), "choose another login"),
            (spec.second_turns.pay_as_you_go, "agree to pay as you go"),
        ];
        for (is_asked, privilege) in privileges {
            if is_asked {
                parent.must_be_unconfined(privilege)?;
            }
        }
        refuse_owners_choices(spec.check.as_ref(), spec.consent)?;
        dispatch.env = parent.env_for_child(std::mem::take(&mut dispatch.env));
        Ok(())
    }
}

/// Refuses what no agent may ask of a check, at any tier. A verdict would otherwise be only that agent's word.
pub fn refuse_owners_choices(check: Option<&CheckRequest>, consent: SandboxConsent) -> Result<()> {
    let choices = [
        (check.is_some_and(|check| !check.commands.is_empty()), "name a check's command"),
        (consent.no_sandbox, "pass --no-sandbox"),
        (consent.setup_network, "pass --setup-network"),
    ];
    for (is_made, choice) in choices {
        if is_made {
            return Err(Error::new(ErrorKind::Forbidden, format!("Only the owner can {choice}, and no agent."))
                .hint("The project's own check can be run in the sandbox."));
        }
    }
    Ok(())
}

impl JobSource {
    pub fn manifest(&self) -> Option<&Membership> {
        if let Self::Manifest(membership) = self { Some(membership) } else { None }
    }

    pub fn review(&self) -> Option<&ReviewedChanges> {
        if let Self::Review(changes) = self { Some(changes) } else { None }
    }

    pub fn subagent(&self) -> Option<&Delegated> {
        if let Self::Subagent(subagent) = self { Some(subagent) } else { None }
    }

    pub fn lane(&self) -> Option<&Selection> {
        if let Self::Lane(selection) = self { Some(selection) } else { None }
    }

    pub fn guest(&self) -> Option<&Guest> {
        if let Self::Guest(guest) = self { Some(guest) } else { None }
    }
}
