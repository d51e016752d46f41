//! Who is asking for something to be run.

use super::Live;
use crate::{
    backends,
    model::{
        Env,
        room::{Author, Initiator},
    },
};
use std::sync::Arc;

/// Who is acting, and with what environment.
#[derive(Clone)]
pub struct Caller {
    pub env: Env,
    /// Set when the caller is an agent inside a turn.
    pub job: Option<Arc<Live>>,
}

impl Caller {
    pub fn author(&self) -> Author {
        self.job.as_ref().map_or(Author::Human, |job| Author::Agent(job.agent.clone()))
    }

    /// Without a `host`, it is the CLI that the command was run from, or else the terminal.
    pub fn initiator(&self, host: Option<&str>) -> Initiator {
        let host = host.or(backends::caller(&self.env).map(|cli| cli.program)).unwrap_or("terminal");
        Initiator { host: host.to_owned(), agent: self.author().name().to_owned() }
    }
}
