//! Mail between agents: who sends it, what it is, and when it may wake its reader.

use super::{Error, Result, checked::is_plain_name, room::Project};
use serde::{Deserialize, Serialize};
use std::{ops::Range, path::PathBuf};

/// The owner, writing from the atlas.
pub const OWNER: &str = "you";
/// The sender of notices and of the results of councils and votes.
pub const CONVENE: &str = "convene";
/// In characters.
pub const BODY_LIMIT: usize = 200_000;
/// Mail with this many hops never wakes anyone.
pub const NEVER_WAKES: u32 = 100;

/// The kind of CLI that a peer is.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(description = "")]
pub enum Host {
    Claude,
    Codex,
    Opencode,
    Antigravity,
    Gemini,
    Other,
}

impl Host {
    /// Those that have `ask_` and `spawn_` tools.
    pub const TARGETS: [Self; 4] = [Self::Claude, Self::Codex, Self::Opencode, Self::Antigravity];

    pub fn backend(self) -> String {
        if self == Self::Antigravity { "agy".into() } else { self.to_string() }
    }

    pub fn of_backend(backend: &str) -> Self {
        if backend == "agy" { Self::Antigravity } else { backend.parse().unwrap_or(Self::Other) }
    }
}

/// What is kept of a session under its name. Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    pub name: String,
    pub agent: Host,
    pub session: Option<String>,
    pub cwd: PathBuf,
    pub project: Project,
    /// The id and the pid of the front that holds the name, and keeps it while the server is away.
    pub front: Option<(String, i32)>,
    pub auto_wake: Option<bool>,
    pub max_jobs: Option<usize>,
    /// How many subagents of its own the host is running, where its hooks and calls do not say whose they are.
    #[serde(default)]
    pub open_subagents: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Message,
    Question,
    Approval,
    Progress,
    Report,
    Decision,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mail {
    #[serde(skip)]
    pub seq: i64,
    pub id: String,
    pub project: String,
    pub from: String,
    pub agent: Host,
    /// As the sender wrote it.
    pub to: String,
    pub kind: Kind,
    pub conversation_id: String,
    pub hop: u32,
    pub reply_to: Option<String>,
    /// It was not addressed to a kind of agent.
    #[serde(skip)]
    pub is_direct: bool,
    pub created_at: i64,
    pub body: String,
}

/// Mail as one recipient has it.
#[derive(Clone, Debug)]
pub struct Letter {
    pub mail: Mail,
    pub is_quiet: bool,
    /// It was offered before, and that was never confirmed.
    pub is_repeat: bool,
    pub has_woken: bool,
    /// The bytes of the body to hand over next. The recipient has been given those before them.
    pub span: Range<usize>,
}

impl Letter {
    /// As it is before anything has been done with it.
    pub fn unread(mail: Mail) -> Self {
        Self { span: 0..mail.body.len(), mail, is_quiet: false, is_repeat: false, has_woken: false }
    }

    pub fn text(&self) -> &str {
        self.mail.body.get(self.span.clone()).unwrap_or(&self.mail.body)
    }

    pub fn is_whole(&self) -> bool {
        self.span == (0..self.mail.body.len())
    }

    /// Whether more of the body follows its span.
    pub fn goes_on(&self) -> bool {
        self.span.end < self.mail.body.len()
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub recipient: String,
    pub read_at: Option<i64>,
}

/// Which mail a wait is for. Every part that is set must hold. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// A name, or a kind of agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub id: String,
    pub filter: Filter,
    pub blocks: bool,
}

impl Mail {
    /// The start of a new conversation. It is sent nowhere yet.
    pub fn new(project: &str, (from, agent): (&str, Host), to: &str, kind: Kind, body: String) -> Self {
        let id = super::id::uuid();
        Self {
            seq: 0,
            conversation_id: id.clone(),
            id,
            project: project.to_owned(),
            from: from.to_owned(),
            agent,
            to: to.to_owned(),
            kind,
            hop: 0,
            reply_to: None,
            is_direct: true,
            created_at: super::now_ms(),
            body,
        }
    }

    pub fn is_quiet(&self) -> bool {
        thread_of(&self.conversation_id) != self.conversation_id || self.conversation_id.starts_with("files-progress-")
    }
}

/// A conversation's id without the mark that makes its mail quiet.
pub fn thread_of(conversation: &str) -> &str {
    conversation.strip_suffix(":note").or(conversation.strip_suffix(":ack")).unwrap_or(conversation)
}

impl Filter {
    pub fn admits(&self, mail: &Mail) -> bool {
        self.from.as_ref().is_none_or(|from| *from == mail.from || *from == mail.agent.to_string())
            && self.reply_to.as_ref().is_none_or(|id| mail.reply_to.as_ref() == Some(id))
            && self.conversation_id.as_ref().is_none_or(|id| *id == mail.conversation_id)
    }
}

/// Mail to a kind of agent is for its one session that is `online`, or else waits for the next under the kind's name.
pub fn recipient_of_kind(kind: &str, mut online: Vec<String>) -> Result<String> {
    if online.len() > 1 {
        return Err(Error::invalid(format!("Several {kind} sessions are online: {}. Name one.", online.join(", "))));
    }
    Ok(online.pop().unwrap_or(kind.to_owned()))
}

/// Whether it could be the name of a session or a job.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64 && is_plain_name(name)
}
