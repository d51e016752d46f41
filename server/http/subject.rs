//! What a page is about, which decides who may read it and which events reach it.

use crate::{
    model::id::RoomId,
    runs::{self, Workflow},
};

/// A subject's text form is part of the address of the page's stream.
#[derive(Clone, PartialEq, strum::Display)]
pub enum Subject {
    #[strum(to_string = "room.{0}")]
    Room(RoomId),
    #[strum(to_string = "{kind}.{id}")]
    Run { kind: String, id: String },
    #[strum(to_string = "swarm.{0}")]
    Swarm(String),
    /// A project's first page.
    #[strum(to_string = "project")]
    Project,
    #[strum(to_string = "decisions")]
    Decisions,
    #[strum(to_string = "job.{0}")]
    Job(String),
    #[strum(to_string = "jobs")]
    Jobs,
    /// The string is the id of a message, if the page shows only its thread, or else empty.
    #[strum(to_string = "peers.{0}")]
    Peers(String),
    #[strum(to_string = "waiting")]
    Waiting,
    #[strum(to_string = "network")]
    Network,
    #[strum(to_string = "other")]
    Other,
}

impl Subject {
    pub fn of_run<W: Workflow>(id: &str) -> Self {
        Self::Run { kind: W::KIND.name.to_owned(), id: id.to_owned() }
    }

    /// Returns the path of the subject's page, if it is a subject that can be shared.
    pub fn path(&self) -> Option<String> {
        match self {
            Self::Room(id) => Some(format!("/rooms/{id}")),
            Self::Run { kind, id } => Some(runs::page_path(kind, id)),
            _ => None,
        }
    }
}

impl From<&str> for Subject {
    fn from(name: &str) -> Self {
        match name.split_once('.') {
            Some(("room", id)) => Self::Room(id.to_owned().into()),
            Some(("swarm", id)) => Self::Swarm(id.into()),
            Some(("job", id)) => Self::Job(id.into()),
            _ if name == "decisions" => Self::Decisions,
            Some(("peers", id)) => Self::Peers(id.into()),
            _ if name == "project" => Self::Project,
            _ if name == "waiting" => Self::Waiting,
            _ if name == "network" => Self::Network,
            _ if name == "jobs" => Self::Jobs,
            Some((kind, id)) => Self::Run { kind: kind.into(), id: id.into() },
            None => Self::Other,
        }
    }
}
