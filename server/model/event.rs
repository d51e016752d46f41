//! The kinds of event in the journal, which is the store's ordered log of what has changed.

use serde::{Deserialize, Serialize};

/// The names are stored, and follow Summon's where it has one. In them, `Session` is Summon's word for a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    ProjectOpened,
    SessionCreated,
    SessionChanged,
    SessionDeleted,
    HumanMessage,
    AgentMessage,
    MessagePosted,
    NoticePosted,
    ForkCreated,
    TurnQueued,
    TurnStarted,
    TurnCancelRequested,
    TurnFinished,
    TurnRecovered,
    TurnExtended,
    SteeringQueued,
    SteeringDelivered,
    JobChanged,
    RunChanged,
    DecisionRecorded,
    MailStored,
    BridgeChanged,
    NetworkChanged,
    ApprovalChanged,
    QuestionChanged,
    SwarmChanged,
}
