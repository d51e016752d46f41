//! A council: one question, its members' sealed positions, their blind review, and a chair's synthesis.
//!
//! `CouncilConfig`, `CouncilData` and `StepKey` are stored as JSON, so a new field needs a default.

use super::CouncilWorkflow;
use crate::{
    host::code_state,
    model::{
        Env, Error, Result, duration,
        id::{self, TurnId},
        spend::Spend,
        turn::Turn,
        turn_options::TextSeat,
    },
    roster::Search,
    runs::{AgentSnapshot, Run, Step},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::PathBuf, time::Duration};

pub const MEMBERS: std::ops::RangeInclusive<usize> = 2..=10;

/// A council's id is `council-YYYYMMDD-HHMMSS-` and four hex digits, which is Summon's `run_id`.
pub type Council = Run<CouncilWorkflow>;

/// One turn of a council.
pub type CouncilStep = Step<CouncilWorkflow>;

/// What is fixed when a council is convened. Only its time limits can be set anew, by a resume.
#[derive(Clone, Debug, Serialize, Deserialize, PartialEq)]
#[serde(default)]
pub struct CouncilConfig {
    pub question: String,
    /// The discussion that led to the question, without its authors' names.
    pub background: Option<String>,
    /// The id of the room that it came from.
    pub room: Option<String>,
    pub cwd: PathBuf,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    pub enable_roles: bool,
    pub members: Vec<String>,
    pub chairman: String,
    pub fallback: Option<String>,
    pub rounds: u8,
    pub quorum: Option<usize>,
    pub min_successful: Option<usize>,
    pub timeouts: Timeouts,
    /// Whether the council waits for the owner before every stage but the first.
    pub pauses: bool,
    pub text_seat: TextSeat,
}

impl CouncilConfig {
    /// The last stage that members take part in.
    pub fn last_stage(&self) -> Stage {
        if self.rounds == 1 { Stage::Position } else { Stage::Review }
    }
}

impl Default for CouncilConfig {
    fn default() -> Self {
        Self {
            question: String::new(),
            background: None,
            room: None,
            cwd: PathBuf::new(),
            agents_dir: None,
            strict_agents_dir: false,
            enable_roles: false,
            members: Vec::new(),
            chairman: String::new(),
            fallback: None,
            rounds: 1,
            quorum: None,
            min_successful: None,
            timeouts: Timeouts::default(),
            pauses: false,
            text_seat: TextSeat::IfExported,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, PartialEq)]
pub struct Timeouts {
    pub member: Duration,
    pub chair: Duration,
    /// The limit for the whole council, from its start or its resume.
    pub overall: Option<Duration>,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { member: duration::DEFAULT_TIMEOUT, chair: duration::DEFAULT_TIMEOUT, overall: None }
    }
}

/// What changes as a council goes on, besides its turns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CouncilData {
    /// This is 1 at first, and rises each time that the council is restarted after it has ended.
    pub generation: u32,
    /// When the present generation began.
    pub began_ms: i64,
    /// The agent that chairs, which is the config's chairman until the owner chooses another.
    pub chair: String,
    /// How each member and chair was set up when it was last checked.
    pub agents: Vec<AgentSnapshot>,
    /// The numbers of the steps that no longer count, so that their work is asked for again.
    pub released: BTreeSet<i64>,
    /// Context from the owner, for every turn that starts afterwards.
    pub notes: Vec<String>,
    pub dropped: Vec<(Stage, String)>,
    pub follow_ups: Vec<String>,
    pub pause_wanted: bool,
    /// The stage that may be launched without a pause.
    pub cleared: Option<Stage>,
    /// A digest of the code as it was when these positions first had a synthesis.
    pub code: Option<String>,
    /// Files that are left out of that digest.
    pub aside: BTreeSet<PathBuf>,
    pub out: Option<PathBuf>,
    pub run_dir: PathBuf,
}

impl CouncilData {
    pub fn has_dropped(&self, stage: Stage, member: &str) -> bool {
        self.dropped.iter().any(|(at, dropped)| *at == stage && dropped == member)
    }

    pub fn note_agent(&mut self, snapshot: AgentSnapshot) {
        match self.agents.iter_mut().find(|known| known.agent == snapshot.agent) {
            Some(known) => *known = snapshot,
            None => self.agents.push(snapshot),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Position,
    Review,
    Chair,
    /// The follow-up at this index of [`CouncilData::follow_ups`].
    FollowUp(usize),
}

impl Stage {
    pub fn title(self) -> &'static str {
        match self {
            Self::Position => "positions",
            Self::Review => "blind review",
            other => other.noun(),
        }
    }

    pub fn follow_up(self) -> Option<usize> {
        if let Self::FollowUp(index) = self { Some(index) } else { None }
    }

    /// What a turn of this stage produces.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Position => "position",
            Self::Review => "review",
            Self::Chair => "synthesis",
            Self::FollowUp(_) => "follow-up",
        }
    }
}

/// Names one turn of a council.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepKey {
    pub agent: String,
    pub inputs: StepInputs,
    pub generation: u32,
    /// This is 1 the first time that the agent is given these inputs, and rises each time that it is asked again.
    pub attempt: usize,
}

impl CouncilStep {
    pub fn agent(&self) -> &str {
        &self.turn().receipt.agent
    }

    pub fn turn(&self) -> &Turn {
        &self.work
    }

    pub fn inputs(&self) -> &StepInputs {
        &self.key.inputs
    }

    pub fn stage(&self) -> Stage {
        self.key.inputs.stage
    }

    /// The agent's whole text. A short preamble such as "Let me look" is left out, if it is at most 500 bytes and no
    /// longer than the answer.
    pub fn text(&self) -> &str {
        let progress = &self.turn().progress;
        if progress.answer_at <= progress.answer().len().min(500) { progress.answer() } else { &progress.text }
    }
}

/// What a turn is asked about. Its answer counts for as long as the council would ask the same again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepInputs {
    pub stage: Stage,
    /// The turns whose text the agent is shown. A reviewer's own position is first, then the others as it sees them.
    pub given: Vec<TurnId>,
    /// For a chair, how many of the owner's notes it is shown.
    pub notes: usize,
}

impl Council {
    /// Counts one more generation, and gives the council its whole time limit from now.
    pub(super) fn begin_generation(&mut self, now_ms: i64) {
        self.data.generation += 1;
        self.data.began_ms = now_ms;
        self.start_clock(now_ms);
    }

    pub(super) fn start_clock(&mut self, now_ms: i64) {
        self.deadline_ms = self.config.timeouts.overall.map(|limit| now_ms + limit.as_millis() as i64);
    }

    /// The key of the step that would give `agent` these inputs now.
    pub(super) fn next_key(&self, agent: &str, inputs: StepInputs) -> StepKey {
        let earlier = self.steps.iter().filter(|step| step.key.agent == agent && step.key.inputs == inputs).count();
        StepKey { agent: agent.to_owned(), inputs, generation: self.data.generation, attempt: earlier + 1 }
    }

    pub fn is_released(&self, step: &CouncilStep) -> bool {
        self.data.released.contains(&step.number)
    }

    pub(super) async fn code_digest(&self, env: &Env) -> Result<String> {
        code_state::digest(&self.config.cwd, &self.data.aside, env).await
    }

    /// The end of the id, which is enough for a command.
    pub fn short_id(&self) -> &str {
        crate::model::text::tail(self.id.as_str(), 4)
    }

    pub fn agent(&self, name: &str) -> Option<&AgentSnapshot> {
        self.data.agents.iter().find(|snapshot| snapshot.agent == name)
    }

    pub fn live_turns(&self) -> impl Iterator<Item = &CouncilStep> {
        self.steps.iter().filter(|step| step.turn().ending.is_none())
    }

    pub fn spend(&self) -> Spend {
        Spend::of(self.steps.iter().map(|step| step.turn()))
    }

    /// The live turns, except those that answer follow-ups.
    pub fn deliberating(&self) -> impl Iterator<Item = &CouncilStep> {
        self.live_turns().filter(|step| step.stage().follow_up().is_none())
    }

    /// The steps whose text is shown to a turn with these inputs.
    pub fn given<'a>(&'a self, inputs: &StepInputs) -> impl Iterator<Item = &'a CouncilStep> {
        inputs.given.iter().filter_map(|id| self.steps.iter().find(|step| step.turn().id == *id))
    }

    /// The answers to a follow-up, without those that failed and were asked again.
    pub fn answers_to(&self, follow_up: usize) -> impl Iterator<Item = &CouncilStep> {
        self.steps.iter().filter(move |step| step.stage() == Stage::FollowUp(follow_up) && !self.is_released(step))
    }

    /// A digest of the state of the council and its turns, by which a form tells that it is out of date.
    pub fn fingerprint(&self) -> String {
        let turns = self.steps.iter().map(|step| step.turn().state().to_string());
        id::sha256(format!("{} {} {}", self.state, self.data.generation, turns.collect::<String>()))
    }

    pub fn member(&self, name: &str) -> Result<&str> {
        let members = || self.config.members.iter().map(String::as_str);
        members().find(|member| *member == name).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a member of this council."))
                .suggest(name, members())
                .hint(format!("Its members are {}.", self.config.members.join(", ")))
        })
    }
}

impl From<&CouncilConfig> for Search {
    fn from(config: &CouncilConfig) -> Self {
        let agents_dir = config.agents_dir.clone();
        Self { agents_dir, strict_agents_dir: config.strict_agents_dir, enable_roles: config.enable_roles }
    }
}
