//! What a page is about, which decides who may read it and which events reach it.

/// A subject's text form is part of the address of the page's stream.
#[derive(Clone, PartialEq, strum::Display)]
pub enum Subject {
    #[strum(to_string = "room.{0}")]
    Room(String),
    #[strum(to_string = "council.{0}")]
    Council(String),
    #[strum(to_string = "deliberation.{0}")]
    Deliberation(String),
    #[strum(to_string = "swarm.{0}")]
    Swarm(String),
    #[strum(to_string = "decisions")]
    Decisions,
    #[strum(to_string = "job.{0}")]
    Job(String),
    #[strum(to_string = "manifest.{0}")]
    Manifest(String),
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
    /// Returns the path of the subject's page, if it is a subject that can be shared.
    pub fn path(&self) -> Option<String> {
        match self {
            Self::Room(id) => Some(format!("/rooms/{id}")),
            Self::Council(id) => Some(format!("/councils/{id}")),
            Self::Deliberation(id) => Some(format!("/deliberations/{id}")),
            _ => None,
        }
    }
}

impl From<&str> for Subject {
    fn from(name: &str) -> Self {
        match name.split_once('.') {
            Some(("room", id)) => Self::Room(id.into()),
            Some(("council", id)) => Self::Council(id.into()),
            Some(("deliberation", id)) => Self::Deliberation(id.into()),
            Some(("swarm", id)) => Self::Swarm(id.into()),
            Some(("job", id)) => Self::Job(id.into()),
            Some(("manifest", id)) => Self::Manifest(id.into()),
            _ if name == "decisions" => Self::Decisions,
            Some(("peers", id)) => Self::Peers(id.into()),
            _ if name == "waiting" => Self::Waiting,
            _ if name == "network" => Self::Network,
            _ if name == "jobs" => Self::Jobs,
            _ => Self::Other,
        }
    }
}
