//! What passes between the commands and the server.

use crate::{
    backends::hosts::Hook,
    bridge::Origin,
    councils::model::Council,
    deliberations::{Vote, entry::Action, model::Deliberation},
    jobs::model::Job,
    model::{BUILD, Env, Error, Result, VERSION, budget::Budget, id::TurnId, spend::Spend, turn::TurnState},
    rooms::record::{MessageRecord, RoomRecord},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Raise it when a client and a server of different builds could misread each other. `/status` and `/stop` never change.
pub const PROTOCOL: u32 = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    #[serde(rename = "build")]
    pub digest: String,
    /// When the executable was written, which orders two builds of one version.
    pub built_ms: i64,
    pub protocol: u32,
}

impl Build {
    pub fn own() -> Self {
        let written = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
        let built_ms =
            written.and_then(|time| jiff::Timestamp::try_from(time).ok()).map_or(0, |time| time.as_millisecond());
        Self { version: VERSION.into(), digest: BUILD.into(), built_ms, protocol: PROTOCOL }
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        let rank = |build: &Self| {
            let version: Vec<u64> = build.version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
            (build.protocol, version, build.built_ms)
        };
        self.digest != other.digest && rank(self) > rank(other)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub port: u16,
    pub live_turns: usize,
    pub queued_turns: usize,
    pub turns: Vec<LiveTurn>,
    /// What the server found and mended as it started, that the user should know.
    #[serde(default)]
    pub notices: Vec<String>,
    #[serde(flatten)]
    pub build: Build,
}

#[derive(Serialize, Deserialize)]
pub struct LiveTurn {
    pub id: TurnId,
    pub agent: String,
    pub state: TurnState,
}

#[derive(Serialize, Deserialize)]
pub struct Stop {
    /// Refuse if there is a turn or another client.
    pub if_idle: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Open {
    pub cwd: PathBuf,
    /// A path in the atlas, if not the project's page.
    pub page: Option<String>,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct Links {
    pub url: String,
    /// The same page, by a link that is safe on a command line.
    pub ticket_url: String,
}

#[derive(Serialize, Deserialize)]
pub struct JobView {
    pub job: Job,
    pub pid: Option<i32>,
    /// A plain link to its page.
    pub url: String,
    /// To ask for what comes after.
    pub revision: u64,
}

/// What a job waits for a person to allow.
#[derive(Serialize, Deserialize)]
pub struct PendingApprovals {
    /// Each with its id.
    pub requests: Vec<(String, crate::model::approval::Permission)>,
    /// A plain link to the job's page.
    pub url: String,
    /// To ask for what comes after.
    pub revision: u64,
}

#[derive(Serialize, Deserialize)]
pub struct CouncilView {
    pub council: Council,
    /// A plain link to its page.
    pub url: String,
}

#[derive(Serialize, Deserialize)]
pub struct FollowUp {
    pub text: String,
    pub to: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct VoteView {
    pub run: Deliberation,
    /// A plain link to its page.
    pub url: String,
}

impl VoteView {
    pub fn vote(&self) -> Result<Vote> {
        Vote::read(self.run.clone())
    }
}

#[derive(Serialize, Deserialize)]
pub struct VoteCommand {
    pub action: Action,
    pub command_id: Option<String>,
}

#[derive(Deserialize)]
pub struct Listing {
    pub project: String,
    pub limit: u32,
}

#[derive(Deserialize)]
pub struct Watching {
    /// Wait until the revision is no longer this.
    pub seen: Option<String>,
}

/// Each limit as it was typed. With neither, nothing changes.
#[derive(Serialize, Deserialize)]
pub struct BudgetChange {
    pub project: String,
    pub room: Option<String>,
    pub turns: Option<String>,
    pub usd: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct BudgetView {
    /// `None` for the daily budget.
    pub room: Option<String>,
    pub budget: Budget,
    pub spent: Spend,
}

/// A request with its caller's environment.
#[derive(Serialize, Deserialize)]
pub struct WithEnv<T> {
    #[serde(default)]
    pub env: Env,
    #[serde(flatten)]
    pub request: T,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    status: String,
    #[serde(flatten)]
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { status: "error".into(), error }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    /// `created` or `opened`.
    pub status: String,
    #[serde(flatten)]
    pub room: RoomRecord,
}

#[derive(Serialize, Deserialize)]
pub struct RoomList {
    pub rooms: Vec<RoomRecord>,
}

/// What came of sending a message.
#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Sent {
    Posted {
        session_id: String,
        message: MessageRecord,
    },
    Queued {
        session_id: String,
        room_id: String,
        message: MessageRecord,
        answers: Vec<MessageRecord>,
    },
    /// A pause is lifted, but nobody was due to speak.
    Idle {
        session_id: String,
    },
    Forked {
        session_id: String,
        parent_session_id: String,
        reason: String,
        prompt_preserved: bool,
        url: String,
        event: serde_json::Value,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Messages {
    pub session_id: String,
    pub cursor: i64,
    pub messages: Vec<MessageRecord>,
    /// Why the agents that are to speak next wait for a person, if they do.
    pub held: Option<String>,
}

/// Picks out answers in a room, for cancel, retry and recover.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    pub participant: Option<String>,
    /// Only the answers under this message, and those that they led to.
    pub under: Option<i64>,
    pub fresh: bool,
    /// For a retry, the agent that is asked instead, and takes the seat.
    pub hand_to: Option<String>,
}

impl Target {
    /// Refuses a key that the route would pass over.
    pub fn only(&self, keys: &[&str]) -> Result<()> {
        let given = [
            ("participant", self.participant.is_some()),
            ("under", self.under.is_some()),
            ("fresh", self.fresh),
            ("hand_to", self.hand_to.is_some()),
        ];
        let stray = given.into_iter().find(|(key, is_given)| *is_given && !keys.contains(key));
        stray.map_or(Ok(()), |(key, _)| Err(Error::invalid(format!("This request takes no `{key}`."))))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Pruning {
    pub age_ms: i64,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Cancelled {
    /// `cancelled`, or `idle` if nothing was owed.
    pub status: String,
    pub session_id: String,
    pub cancelled: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Recovered {
    /// `recovered` or `already_recovered`.
    pub status: String,
    pub session_id: String,
    pub participant: String,
    pub recovery_kind: String,
    pub message: MessageRecord,
}

#[derive(Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    pub arguments: serde_json::Value,
    /// The host's session, where the call names it.
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct HookCall {
    pub origin: Origin,
    pub hook: Hook,
}

/// Why the server lets a front go. One that crashes says nothing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Farewell {
    Stopping,
    /// A newer front has the same session.
    Replaced,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_different_and_later_build_is_newer() {
        let build = |version: &str, digest: &str, built_ms| Build {
            version: version.into(),
            digest: digest.into(),
            built_ms,
            protocol: 1,
        };
        let running = build("0.9.0", "a", 5);
        assert!(build("0.10.0", "b", 1).is_newer_than(&running) && build("0.9.0", "b", 6).is_newer_than(&running));
        assert!(!build("0.8.0", "b", 9).is_newer_than(&running) && !build("0.9.0", "a", 9).is_newer_than(&running));
    }
}
