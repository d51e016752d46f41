//! A council: one question, its members' sealed positions, their blind review, and a chair's synthesis.
//!
//! `Charter`, `Course`, `Brief` and `Panel` are stored as JSON, so a new field needs a default.

use crate::model::{
    Error, ErrorKind, Result, Tier,
    author::Initiator,
    duration,
    id::{self, TurnId},
    spend::Spend,
    turn::{Receipt, Turn},
    turn_options::TextSeat,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::PathBuf, time::Duration};

pub const MEMBERS: std::ops::RangeInclusive<usize> = 2..=10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Council {
    /// `council-YYYYMMDD-HHMMSS-` and four hex digits, which is Summon's `run_id`.
    pub id: String,
    pub project: String,
    pub title: String,
    pub initiator: Initiator,
    pub created_ms: i64,
    pub state: State,
    pub charter: CouncilConfig,
    pub course: CouncilState,
    /// Every turn that it has asked for, oldest first.
    pub sittings: Vec<CouncilStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Running,
    /// Between two stages, for the owner.
    Paused,
    /// It went as far as it could, which need not be as far as a synthesis.
    Finished,
    Cancelled,
    TimedOut,
    Interrupted,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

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
    /// Wait for the owner before every stage but the first.
    pub pauses: bool,
    pub text_seat: TextSeat,
}

impl CouncilConfig {
    /// Of those that members take part in.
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
    /// For a whole run, from its start or its resume.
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
pub struct CouncilState {
    /// 1, and one more each time that it is taken up again after it had ended.
    pub generation: u32,
    pub began_ms: i64,
    pub ended_ms: Option<i64>,
    /// The charter's chairman, until the owner chooses another.
    pub chair: String,
    pub seats: Vec<SeatCard>,
    /// Context from the owner, for every turn that starts afterwards.
    pub notes: Vec<String>,
    pub dropped: Vec<(Stage, String)>,
    pub follow_ups: Vec<String>,
    pub pause_wanted: bool,
    /// Why it is paused, if its next stage would be billed as extra usage.
    pub credit_pause: Option<String>,
    /// The stage that may be launched without a pause.
    pub cleared: Option<Stage>,
    /// A digest of the code as it was when these positions first had a synthesis.
    pub code: Option<String>,
    /// Files that are left out of that digest.
    pub aside: BTreeSet<PathBuf>,
    pub out: Option<PathBuf>,
    pub run_dir: PathBuf,
    pub warnings: Vec<String>,
}

impl CouncilState {
    pub fn has_dropped(&self, stage: Stage, member: &str) -> bool {
        self.dropped.iter().any(|(at, dropped)| (*at, &**dropped) == (stage, member))
    }

    pub fn reseat(&mut self, card: SeatCard) {
        match self.seats.iter_mut().find(|seat| seat.agent == card.agent) {
            Some(seat) => *seat = card,
            None => self.seats.push(card),
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

/// How an agent was seated. It is hashed into ledgers, so its fields must stay as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeatCard {
    pub agent: String,
    pub backend: String,
    pub model: Option<String>,
    pub tier: Tier,
    pub text_only: bool,
    pub definition_sha256: String,
}

impl SeatCard {
    /// `claude · opus · read-only`.
    pub fn line(&self) -> String {
        format!("{} · {} · {}", self.backend, self.model.as_deref().unwrap_or("default"), self.tier)
    }
}

impl From<&Receipt> for SeatCard {
    fn from(receipt: &Receipt) -> Self {
        let Receipt { agent, backend, model, tier, text_only, agent_def, .. } = receipt.clone();
        Self { agent, backend, model, tier, text_only, definition_sha256: agent_def.sha256 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Position,
    Review,
    Chair,
    /// By its place in [`CouncilState::follow_ups`].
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

/// One turn of a council.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CouncilStep {
    /// From 1.
    pub number: i64,
    pub generation: u32,
    pub brief: StepInputs,
    /// The generation in which it was set aside, to be taken again.
    pub released: Option<u32>,
    pub turn: Turn,
}

impl CouncilStep {
    pub fn agent(&self) -> &str {
        &self.turn.receipt.agent
    }

    /// All that it wrote, unless what precedes its answer is a mere "Let me look".
    pub fn text(&self) -> &str {
        let progress = &self.turn.progress;
        if progress.answer_at <= progress.answer().len().min(500) { progress.answer() } else { &progress.text }
    }
}

/// What a turn is asked about. It stands for as long as the council would ask the same again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepInputs {
    pub stage: Stage,
    /// The turns whose text it is shown. A judge's own position is first, and the others follow in its order.
    pub given: Vec<TurnId>,
    /// For a chair, how many of the owner's notes it is shown.
    pub notes: usize,
}

/// A saved choice of agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Panel {
    pub name: String,
    pub members: Vec<String>,
    pub chairman: String,
    pub rounds: u8,
}

impl Panel {
    pub fn unknown(name: &str) -> Error {
        Error::new(ErrorKind::NotFound, format!("There is no panel `{name}`."))
            .hint("The council form in the atlas saves panels.")
    }
}

impl Council {
    pub fn new_id(at_ms: i64) -> String {
        let time = jiff::Timestamp::from_millisecond(at_ms).unwrap_or_default();
        format!("council-{}-{}", time.strftime("%Y%m%d-%H%M%S"), id::random_hex::<2>())
    }

    pub fn is_id(name: &str) -> bool {
        let parts = name.strip_prefix("council-").into_iter().flat_map(|rest| rest.split('-'));
        parts.map(|part| part.chars().all(|c| c.is_ascii_hexdigit()).then_some(part.len())).eq([8, 6, 4].map(Some))
    }

    pub fn seat(&self, agent: &str) -> Option<&SeatCard> {
        self.course.seats.iter().find(|seat| seat.agent == agent)
    }

    pub fn live_turns(&self) -> impl Iterator<Item = &CouncilStep> {
        self.sittings.iter().filter(|sitting| sitting.turn.ending.is_none())
    }

    pub fn spend(&self) -> Spend {
        Spend::of(self.sittings.iter().map(|sitting| &sitting.turn))
    }

    /// The live turns, follow-ups aside.
    pub fn deliberating(&self) -> impl Iterator<Item = &CouncilStep> {
        self.live_turns().filter(|sitting| sitting.brief.stage.follow_up().is_none())
    }

    pub fn given<'a>(&'a self, brief: &StepInputs) -> impl Iterator<Item = &'a CouncilStep> {
        brief.given.iter().filter_map(|id| self.sittings.iter().find(|sitting| sitting.turn.id == *id))
    }

    pub fn answers_to(&self, follow_up: usize) -> impl Iterator<Item = &CouncilStep> {
        self.sittings.iter().filter(move |sitting| sitting.brief.stage == Stage::FollowUp(follow_up))
    }

    /// Changes whenever there is something new to show, short of the text of a live turn.
    pub fn revision(&self) -> String {
        let turns = self.sittings.iter().map(|sitting| sitting.turn.state().to_string());
        id::sha256(format!("{} {} {}", self.state, self.course.generation, turns.collect::<String>()))
    }

    pub fn member(&self, name: &str) -> Result<&str> {
        let members = || self.charter.members.iter().map(String::as_str);
        members().find(|member| *member == name).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a member of this council."))
                .suggest(name, members())
                .hint(format!("Its members are {}.", self.charter.members.join(", ")))
        })
    }
}
