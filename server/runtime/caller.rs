//! Who is asking for something to be run, and the environment that it is run with.

use super::TurnHandle;
use crate::{
    backends,
    host::{self, lock},
    model::{
        Env,
        author::{Author, Initiator},
        id::ProjectId,
    },
};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

/// Who is acting, and with what environment.
#[derive(Clone)]
pub struct Caller {
    pub env: Env,
    /// The caller's turn, if the caller is an agent that Convene is running.
    pub job: Option<Arc<TurnHandle>>,
    /// The caller's name on the bridge, if it has one.
    pub peer: Option<String>,
}

/// For each project, the environment of the last `convene open` there. Turns started in the browser get it.
#[derive(Clone, Default)]
pub struct Environments(Arc<Mutex<HashMap<ProjectId, Env>>>);

impl Environments {
    /// A project that was never opened gets the server's own environment.
    pub fn of(&self, project: &ProjectId) -> Env {
        lock(&self.0).get(project).cloned().unwrap_or_else(host::own_env)
    }

    pub fn set(&self, project: ProjectId, env: Env) {
        lock(&self.0).insert(project, env);
    }
}

impl Caller {
    pub fn author(&self) -> Author {
        self.job.as_ref().map(|job| job.agent.clone()).or(self.peer.clone()).map_or(Author::Human, Author::Agent)
    }

    /// Who is recorded as having started something. Without a `host`, that is the CLI that the command was run from, or else the terminal.
    pub fn initiator(&self, host: Option<&str>) -> Initiator {
        let host = host.or(backends::caller(&self.env).map(|cli| cli.program)).unwrap_or("terminal");
        Initiator { host: host.to_owned(), agent: self.author().name().to_owned() }
    }
}
