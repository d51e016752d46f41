//! `convene chat`: its arguments. Each flag also has the `--chat-` spelling of Summon's flat form.

mod ask;
mod readable;
mod run;

use super::{Folder, Lookup, browser::Browser, credit::Credit};
use crate::{
    model::{Error, Result, Tier},
    rooms::{Format, MESSAGE_LIMIT},
};
use clap::{Args, Subcommand};
use std::path::PathBuf;

/// Talk with several agents in a room
#[derive(Args)]
pub struct Chat {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: Folder,
    /// Also write the room to DIR/ROOM.jsonl, in Summon's format
    #[arg(long, value_name = "DIR", global = true, display_order = 801)]
    conversation_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Make a room, or add agents to one; calls nobody
    Open(OpenArgs),
    /// Ask whoever the message mentions, or @all, in parallel, and wait until the room is quiet
    ///
    /// Mentioning an agent brings it into the room. A room that does not exist yet is opened, and there a message that
    /// names nobody goes to up to three installed vendors. In any other room, such a message is posted as context. Exits
    /// 0 unless an answer failed or the room forked.
    #[command(after_help = "Example:\n  convene chat say events \"@claude @codex Why do we lose events?\"")]
    Say(SayArgs),
    /// Ask one agent, and wait for its answer
    Turn {
        #[command(flatten)]
        target: RoomAndAgent,
        #[command(flatten)]
        ask: AskArgs,
    },
    /// Ask an agent its last question again, and wait for its answer
    Retry {
        #[command(flatten)]
        target: RoomAndAgent,
        /// Use a new vendor session, fed from the room's transcript
        #[arg(long)]
        fresh: bool,
        /// Ask this agent instead, which takes its seat
        #[arg(long, value_name = "AGENT", conflicts_with = "fresh")]
        hand_to: Option<String>,
    },
    /// Keep the agents from answering each other, after the turns that are under way
    Pause {
        #[command(flatten)]
        room: RoomName,
    },
    /// Let agents that are paused, or at the room's cap, go on, and wait until the room is quiet
    Continue {
        #[command(flatten)]
        room: RoomName,
        #[command(flatten)]
        credit: Credit,
    },
    /// Add a message as context; calls nobody
    Post {
        #[command(flatten)]
        room: RoomName,
        #[command(flatten)]
        text: MessageArgs,
    },
    /// Leave a message for one participant, from AGENT or from you; calls nobody
    Message {
        #[command(flatten)]
        target: RoomAndAgent,
        /// A participant, or `human`
        #[arg(value_name = "TO", conflicts_with = "to")]
        recipient: Option<String>,
        /// The same as TO
        #[arg(long, alias = "chat-to", value_name = "TO")]
        to: Option<String>,
        #[command(flatten)]
        text: MessageArgs,
    },
    /// Read the messages that were left for AGENT, or for you
    Inbox {
        #[command(flatten)]
        target: RoomAndAgent,
        #[command(flatten)]
        since: AfterCursor,
    },
    /// Print a room's history
    Show {
        #[command(flatten)]
        room: RoomName,
        #[command(flatten)]
        since: AfterCursor,
    },
    /// List this project's rooms
    List {
        /// List the rooms of every project
        #[arg(long)]
        all: bool,
    },
    /// Stop AGENT's running and queued turns, or everyone's
    Cancel {
        #[command(flatten)]
        target: RoomAndAgent,
    },
    /// Copy a room with its history, to go on in fresh sessions; calls nobody
    Fork {
        #[command(flatten)]
        target: RoomAndAgent,
        /// Why, for the record
        #[arg(long, alias = "chat-reason", value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
        #[command(flatten)]
        text: MessageArgs,
    },
    /// Record that you accept the unknown cost of AGENT's interrupted turn; never runs it again
    Recover {
        #[command(flatten)]
        target: RoomAndAgent,
        /// Required: you have checked what the turn did
        #[arg(long, alias = "confirm")]
        chat_confirm: bool,
    },
}

#[derive(Args)]
struct SayArgs {
    /// The room's name. Leave it out to open a room that is named after the question
    #[arg(value_name = "ROOM", required_unless_present = "chat_session", conflicts_with = "chat_session")]
    room: Option<String>,
    /// The message, in place of --message
    #[arg(value_name = "QUESTION", conflicts_with = "message")]
    plain: Option<String>,
    #[arg(long, hide = true)]
    chat_session: Option<String>,
    /// Whom to ask, besides those mentioned
    #[arg(long, alias = "chat-to", value_name = "A,B", value_delimiter = ',')]
    to: Vec<String>,
    /// Have them speak in a set order, instead of all at once
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    ask: AskArgs,
}

#[derive(Args)]
struct OpenArgs {
    #[command(flatten)]
    room: RoomName,
    /// What the atlas calls it [default: its name]
    #[arg(long)]
    title: Option<String>,
    /// The agents to seat
    #[arg(long, alias = "chat-participants", value_name = "A,B", value_delimiter = ',')]
    participants: Vec<String>,
    /// What those agents may do: read-only, safe-edit or yolo [default: read-only]
    #[arg(long, value_name = "TIER", requires = "participants")]
    permission: Option<Tier>,
    /// How often agents may answer each other's mentions for one message of yours; 0 for never [default: 4]
    #[arg(long, value_name = "N")]
    reply_cap: Option<usize>,
    /// Also show the room in the atlas
    #[arg(long, alias = "browser", value_enum, value_name = "BROWSER")]
    chat_browser: Option<Browser>,
    /// The folder that its agents work in; moves a room that exists [default: --cwd]
    #[arg(long, alias = "chat-project-root", value_name = "DIR")]
    project_root: Option<PathBuf>,
    /// What the atlas calls its project [default: the folder's name]
    #[arg(long, alias = "chat-project-id", value_name = "LABEL")]
    project_id: Option<String>,
    /// The application that started it, which rooms are grouped by [default: the calling CLI, or terminal]
    #[arg(long, alias = "chat-initiator-host", value_name = "HOST")]
    initiator_host: Option<String>,
    /// The agent that started it [default: human]
    #[arg(long, alias = "chat-initiator-agent", value_name = "AGENT")]
    initiator_agent: Option<String>,
    /// A label shown with the room; it grants nothing [default: chat]
    #[arg(long, alias = "chat-mode", value_parser = ["chat", "council", "deliberate"])]
    mode: Option<String>,
    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Args)]
struct RoomName {
    /// The room's name (required)
    #[arg(value_name = "ROOM", required_unless_present = "chat_session", conflicts_with = "chat_session")]
    room: Option<String>,
    #[arg(long, hide = true)]
    chat_session: Option<String>,
}

#[derive(Args)]
struct RoomAndAgent {
    #[command(flatten)]
    room: RoomName,
    /// A participant's name
    #[arg(value_name = "AGENT", conflicts_with = "participant")]
    agent: Option<String>,
    /// The same as AGENT
    #[arg(long, alias = "chat-participant", value_name = "AGENT")]
    participant: Option<String>,
}

#[derive(Args)]
struct MessageArgs {
    /// The message
    #[arg(long, alias = "chat-message", value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Read the message from a file, or from stdin with `-`, which may follow --message
    #[arg(long, value_name = "FILE")]
    message_file: Option<PathBuf>,
}

#[derive(Args)]
struct AskArgs {
    #[command(flatten)]
    text: MessageArgs,
    /// How long each turn may run, from its launch [default: 10m]
    #[arg(long, alias = "chat-timeout", value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// What those asked may do from now on: read-only, safe-edit or yolo
    #[arg(long, value_name = "TIER")]
    permission: Option<Tier>,
    #[command(flatten)]
    credit: Credit,
    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Args)]
struct AfterCursor {
    /// Only what came after this cursor
    #[arg(long, alias = "chat-after", value_name = "CURSOR", default_value_t = 0)]
    after: u32,
}

impl RoomName {
    fn get(&self) -> &str {
        self.room.as_deref().or(self.chat_session.as_deref()).unwrap_or_default()
    }
}

impl RoomAndAgent {
    fn agent(&self) -> Option<String> {
        self.agent.clone().or(self.participant.clone())
    }

    fn required_agent(&self) -> Result<String> {
        self.agent().ok_or(Error::invalid("Name the agent after the room, as in `plan claude`."))
    }
}

impl MessageArgs {
    fn get(&self) -> Result<Option<String>> {
        super::text_input::read("message", self.message.as_deref(), self.message_file.as_deref(), MESSAGE_LIMIT)
    }

    fn required(&self) -> Result<String> {
        self.get()?.ok_or(Error::invalid("--message is missing."))
    }
}
