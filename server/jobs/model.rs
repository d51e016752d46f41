//! A job: one request, and every turn that was taken for it.
//!
//! `Spec` is stored as JSON, so a new field needs a default.

use super::{JobSource, StepId, envelope::Envelope, observations::Observations, stored_spec};
use crate::{
    model::{
        Tier,
        check::{Check, CheckRequest, CommandRun, SandboxConsent},
        id::TurnId,
        turn::{StepKind, Turn, TurnState},
        turn_options::TurnOptions,
        worktree::{StartPoint, Worktree},
    },
    roster::Search,
};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, time::Duration};

pub use crate::model::worktree::Checkout;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The id of its first attempt.
    pub id: TurnId,
    /// The first line of its prompt.
    pub title: String,
    pub spec: Spec,
    #[serde(serialize_with = "stored_spec::serialize_source", deserialize_with = "stored_spec::deserialize_source")]
    pub source: JobSource,
    /// The step of a run that the job is, if it is one.
    pub step: Option<StepId>,
    /// Whether the job is seen only through its run.
    pub is_sealed: bool,
    /// Ties a result file to its launch record.
    pub nonce: String,
    pub prompt_sha256: String,
    pub request_sha256: String,
    pub first: Turn,
    /// Every turn but the first, in the order that they were queued.
    pub others: Vec<(Role, Turn)>,
    /// What Convene itself learnt about the job, apart from what its turns said.
    #[serde(rename = "findings")]
    pub observations: Observations,
    pub worktree: Option<Worktree>,
    pub has_ended: bool,
    pub resumes: Option<TurnId>,
    pub resumed_by: Option<TurnId>,
}

/// Everything that a client asks of a job, apart from the prompt and the environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub agent: String,
    pub cwd: PathBuf,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    pub enable_roles: bool,
    /// A backend to use in place of the agent's own.
    pub cli: Option<String>,
    /// The backend that holds the session to resume. It is chosen if the agent lists it.
    pub session_backend: Option<String>,
    #[serde(rename = "terms")]
    pub options: TurnOptions,
    /// The vendor session to continue.
    pub resume: Option<String>,
    /// For a job that `jobs resume` started, the owner's message, which may be empty. Earlier versions stored none.
    pub resume_message: Option<String>,
    pub gate: Option<Gate>,
    pub schema: Option<serde_json::Value>,
    pub artifacts: Vec<PathBuf>,
    pub worktree: Option<Checkout>,
    /// What a new worktree starts from.
    pub start: StartPoint,
    /// The project's set-up is not run in the worktree.
    pub skips_setup: bool,
    /// The check that Convene runs in the worktree once the agent has finished.
    pub check: Option<CheckRequest>,
    pub consent: SandboxConsent,
    pub second_turns: SecondTurns,
    /// Where the envelope is written, and looked for first.
    pub out: Option<PathBuf>,
    pub retry_nonretryable: bool,
    /// Set for a background job: where its record and result are written.
    pub job_dir: Option<PathBuf>,
    pub debug_dir: Option<PathBuf>,
    /// The files that the caller's own output goes to, which are no part of the code.
    pub redirections: Vec<PathBuf>,
    /// The client's description of the context packet that ends the prompt. The envelope repeats it.
    pub context: Option<serde_json::Value>,
    /// That packet names files, which the agent must be able to read.
    pub needs_files: bool,
}

/// What the bridge decides for a subagent's job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delegated {
    pub name: String,
    /// Replaces the tier in the agent's file, which is still the most that the agent can have.
    pub tier: Tier,
    /// Is added to the agent's instructions.
    #[serde(rename = "setting")]
    pub system_suffix: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gate {
    pub agent: String,
    pub timeout: Duration,
}

/// Which turns may be paid for after the first.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SecondTurns {
    pub retries: u8,
    pub transient_retry: bool,
    pub no_repair: bool,
    pub kimi_over_acp: bool,
    pub pay_as_you_go: bool,
}

/// A job's place in a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Membership {
    pub run_id: String,
    pub file: PathBuf,
    pub job: String,
}

/// Why a turn was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Gate,
    First,
    Retry,
    /// The same work by another route.
    Fallback,
    /// Asks again for JSON that fits the schema.
    Correction,
    /// Asks for the report block.
    Repair,
}

/// A message that was sent to a job after it was dispatched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steering {
    pub key: i64,
    /// The message was delivered to a turn. Otherwise it waits for the job to be resumed.
    pub live: bool,
    pub text: String,
}

impl Job {
    /// Every turn, in the order that they run: a gate comes before the first attempt.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = (Role, &Turn)> {
        let others = || self.others.iter().map(|(role, turn)| (*role, turn));
        let gates = others().filter(|(role, _)| *role == Role::Gate);
        let later = others().filter(|(role, _)| *role != Role::Gate);
        gates.chain([(Role::First, &self.first)]).chain(later)
    }

    pub fn turns_mut(&mut self) -> impl Iterator<Item = &mut Turn> {
        self.others.iter_mut().map(|(_, turn)| turn).chain([&mut self.first])
    }

    /// The latest attempt at the work itself.
    pub fn turn(&self) -> &Turn {
        let again = self.others.iter().rfind(|(role, _)| matches!(role, Role::Retry | Role::Fallback));
        again.map_or(&self.first, |(_, turn)| turn)
    }

    pub fn turn_as(&self, role: Role) -> Option<&Turn> {
        self.turns().rfind(|(its_role, _)| *its_role == role).map(|(_, turn)| turn)
    }

    pub fn answer_of(&self, role: Role) -> Option<&str> {
        self.turn_as(role).filter(|turn| turn.state() == TurnState::Success).map(|turn| turn.progress.answer())
    }

    /// The turns of its own agent that were launched.
    pub fn attempts(&self) -> impl Iterator<Item = &Turn> {
        self.turns().filter(|(role, turn)| *role != Role::Gate && turn.started_ms.is_some()).map(|(_, turn)| turn)
    }

    /// The vendor session that holds all of its work.
    pub fn session(&self) -> Option<&str> {
        let sequels = [Role::Repair, Role::Correction].into_iter().filter_map(|role| self.turn_as(role));
        let mut turns = sequels.filter(|turn| turn.state() == TurnState::Success).chain([self.turn()]);
        turns.find_map(|turn| turn.progress.session_id.as_deref())
    }

    /// The time from the job's first launch to its last end, where both are known.
    pub fn elapsed_ms(&self) -> Option<i64> {
        Some(self.attempts().last()?.ending.as_ref()?.at_ms? - self.attempts().next()?.started_ms?)
    }

    /// The sum of the costs that were reported for the job's turns, including a gate's.
    pub fn cost_usd(&self) -> Option<f64> {
        self.turns().filter_map(|(_, turn)| turn.progress.usage.as_ref()?.cost_usd).reduce(|a, b| a + b)
    }

    /// Whether a turn was launched that its tier, or an approval, would let write.
    pub fn could_write(&self) -> bool {
        self.attempts().any(|turn| turn.receipt.tier > Tier::ReadOnly || self.spec.options.asks)
    }

    pub fn may_have_written(&self) -> bool {
        let unconfined = self.attempts().filter(|turn| turn.receipt.tier > Tier::ReadOnly);
        unconfined
            .flat_map(|turn| &turn.progress.steps)
            .any(|step| !matches!(step.kind, StepKind::Read | StepKind::Search))
    }

    /// Whether this later job takes up the work of `earlier`: by resuming it, or in the same worktree.
    pub fn continues(&self, earlier: &Job) -> bool {
        let shares_worktree = match (&self.worktree, &earlier.worktree) {
            (Some(own), Some(other)) => own.id == other.id,
            _ => false,
        };
        shares_worktree || self.resumes.as_ref() == Some(&earlier.id)
    }

    pub fn has_begun(&self) -> bool {
        self.observations.setup.is_some() || self.turns().any(|(_, turn)| turn.started_ms.is_some())
    }

    /// What a job that has not ended is doing, for a person.
    pub fn activity(&self) -> &'static str {
        if self.observations.check.is_some() {
            "checking"
        } else if self.observations.setup.as_ref().is_some_and(CommandRun::is_running) {
            "setting up"
        } else if self.has_begun() {
            "running"
        } else {
            "queued"
        }
    }

    /// Whether the job's verdict depends on a check.
    pub fn ends_with_check(&self) -> bool {
        self.spec.check.as_ref().is_some_and(|check| !check.is_on_demand)
    }

    /// The newest check that Convene ran for the job: its own, or one that was asked for after it ended.
    pub fn latest_check(&self) -> Option<&Check> {
        self.observations.later_check.as_ref().or(self.observations.check.as_ref())
    }

    /// Tells the owner how to let set-up install the dependencies that the agent added.
    pub fn network_hint(&self) -> String {
        format!(
            "Set-up had no network. Once you have read what it would install, run `convene jobs check {:.8} --setup-network`.",
            self.id.as_str()
        )
    }

    /// Summon's word for the job's state: `prepared`, `running`, or the status of its envelope.
    pub fn state(&self) -> String {
        match (self.has_ended, self.has_begun()) {
            (false, false) => "prepared".into(),
            (false, true) => "running".into(),
            (true, _) => self.envelope().status().to_string(),
        }
    }

    pub fn envelope(&self) -> Envelope {
        Envelope::of_job(self)
    }

    pub fn result_file(&self) -> Option<PathBuf> {
        self.spec.out.clone().or_else(|| Some(self.spec.job_dir.as_ref()?.join(format!("{}.json", self.id))))
    }

    pub fn record_file(&self) -> Option<PathBuf> {
        Some(self.spec.job_dir.as_ref()?.join(format!(".summon-records/{}.json", self.id)))
    }

    pub fn debug_file(&self) -> Option<PathBuf> {
        Some(self.spec.debug_dir.as_ref()?.join(format!("{}.debug.json", self.id)))
    }
}

#[cfg(test)]
impl Job {
    pub fn example(first: Turn) -> Self {
        Self {
            id: first.id.clone(),
            title: String::new(),
            spec: Spec::default(),
            source: JobSource::Client,
            step: None,
            is_sealed: false,
            nonce: String::new(),
            prompt_sha256: String::new(),
            request_sha256: String::new(),
            first,
            others: Vec::new(),
            observations: Observations::default(),
            worktree: None,
            has_ended: false,
            resumes: None,
            resumed_by: None,
        }
    }
}

impl From<&Spec> for Search {
    fn from(spec: &Spec) -> Self {
        Self {
            agents_dir: spec.agents_dir.clone(),
            strict_agents_dir: spec.strict_agents_dir,
            enable_roles: spec.enable_roles,
        }
    }
}

impl Search {
    /// Makes a job look for its agent where this search does.
    pub fn apply(self, spec: &mut Spec) {
        spec.agents_dir = self.agents_dir;
        spec.strict_agents_dir = self.strict_agents_dir;
        spec.enable_roles = self.enable_roles;
    }
}
