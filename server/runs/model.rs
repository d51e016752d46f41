//! A run and its steps, as the engine stores them and as a workflow's rules read them.

use super::Workflow;
use crate::model::{
    author::Initiator,
    budget::Budget,
    id::{ProjectId, RunId, TurnId},
    now_ms,
};
use serde::{Deserialize, Serialize};

/// Several steps with an owner, a state and an end. `W` says what kind of run it is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Run<W: Workflow> {
    pub id: RunId,
    pub project: ProjectId,
    pub title: String,
    pub initiator: Initiator,
    pub created_ms: i64,
    pub ended_ms: Option<i64>,
    pub state: RunState,
    /// A counter that rises whenever the run changes or one of its steps ends.
    pub revision: i64,
    /// The time on the wall clock at which the engine stops the run.
    pub deadline_ms: Option<i64>,
    /// The most that the run's turns may use, together with those of its child runs.
    pub budget: Budget,
    /// Why the run is paused, if its next steps would be billed as extra usage.
    pub credit_pause: Option<String>,
    pub warnings: Vec<String>,
    pub config: W::Config,
    pub data: W::Data,
    /// Every step that the run has launched, oldest first.
    pub steps: Vec<Step<W>>,
}

/// One job, child run or action that a run has launched.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Step<W: Workflow> {
    /// The step's place in its run, from 1.
    pub number: i64,
    pub key: W::Key,
    pub has_ended: bool,
    pub work: W::Work,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunState {
    Running,
    /// The run launches nothing until its owner gives a command.
    Paused,
    /// The run went as far as its workflow could take it, which need not be a success.
    Finished,
    Cancelled,
    TimedOut,
    /// The run lost its server, or met an unexpected error.
    Interrupted,
}

/// Why the engine is stopping a run before its workflow has ended it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// `by` is the name of the agent that cancelled the run, or `human`.
    Cancelled {
        by: String,
    },
    TimedOut,
    Interrupted,
}

/// What can be said of a run without knowing its workflow.
#[derive(Clone, Debug)]
pub struct RunSummary {
    pub id: RunId,
    pub kind: String,
    pub project: ProjectId,
    pub title: String,
    pub state: RunState,
    pub revision: i64,
    /// Whether the run appears in the rail and in search, and can be shared.
    pub is_listed: bool,
}

/// A step as it is stored, from which [`super::Work::read`] finds what the step has done.
pub struct StepRecord {
    pub number: i64,
    pub has_ended: bool,
    pub job: Option<TurnId>,
    pub child: Option<RunId>,
    /// How the step went, once it has ended. A sealed job and a child run that started have none.
    pub summary: Option<crate::jobs::JobSummary>,
    /// What the step's action gave, if it is one and has succeeded.
    pub result: Option<serde_json::Value>,
    /// The step's server has gone, so whatever of it is stored as running is to be read as interrupted.
    pub is_abandoned: bool,
}

impl<W: Workflow> Run<W> {
    /// A run that has yet to be started, with no deadline and no budget.
    pub fn new(
        id: RunId,
        project: ProjectId,
        title: String,
        initiator: Initiator,
        config: W::Config,
        data: W::Data,
    ) -> Self {
        Self {
            id,
            project,
            title,
            initiator,
            created_ms: now_ms(),
            ended_ms: None,
            state: RunState::Running,
            revision: 0,
            deadline_ms: None,
            budget: Budget::default(),
            credit_pause: None,
            warnings: Vec::new(),
            config,
            data,
            steps: Vec::new(),
        }
    }

    /// The path of the run's page in the atlas.
    pub fn path(&self) -> String {
        page_path(W::KIND.name, &self.id)
    }

    pub fn step(&self, key: &W::Key) -> Option<&Step<W>> {
        self.steps.iter().find(|step| step.key == *key)
    }

    pub fn has_live_steps(&self) -> bool {
        self.steps.iter().any(|step| !step.has_ended)
    }

    /// Makes a paused or ended run a running one again. A workflow calls this when it applies a command.
    pub fn resume(&mut self) {
        self.state = RunState::Running;
        self.ended_ms = None;
        self.credit_pause = None;
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Moves the run to `state`, and notes the time if that is an end.
    pub(super) fn enter(&mut self, state: RunState, now_ms: i64) {
        self.state = state;
        if state.has_ended() {
            self.ended_ms = Some(now_ms);
            self.credit_pause = None;
        }
    }
}

impl RunState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Paused)
    }
}

impl Stop {
    /// The state that a run ends in when it is stopped for this reason.
    pub fn state(&self) -> RunState {
        match self {
            Self::Cancelled { .. } => RunState::Cancelled,
            Self::TimedOut => RunState::TimedOut,
            Self::Interrupted => RunState::Interrupted,
        }
    }
}

impl RunSummary {
    pub fn path(&self) -> String {
        page_path(&self.kind, &self.id)
    }
}

/// The path in the atlas of the page of a run of this kind.
pub fn page_path(kind: &str, id: &str) -> String {
    format!("/{kind}s/{id}")
}
