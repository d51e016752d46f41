//! What a client asks of a job. Whatever only the server may set is in [`super::Origin`] instead.

use super::model::Spec;
use crate::{
    host::Home,
    model::{Env, Result, id, remote::Remote, turn_options::TurnOptions},
    runtime::{self, AgentCatalog},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::PathBuf;

/// A request for one job. Its environment holds keys, and so is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch {
    pub spec: Spec,
    pub prompt: String,
    pub env: Env,
}

impl Dispatch {
    pub fn new(agent: String, prompt: String, cwd: PathBuf, env: Env) -> Self {
        Self { spec: Spec { agent, cwd, ..Spec::default() }, prompt, env }
    }

    /// A digest that is equal for two dispatches that ask the same thing in the same words.
    pub fn key(&self) -> String {
        let Spec { agent, cwd, agents_dir, cli, options, resume, schema, artifacts, worktree, .. } = &self.spec;
        let TurnOptions { model, effort, max_permission, remote, .. } = options;
        let how =
            json!([cli, model, effort, max_permission, remote, worktree.is_some(), self.spec.start, self.spec.check]);
        id::sha256_json(json!([agent, self.prompt, cwd, agents_dir, resume, schema, artifacts, how]))
    }

    /// The agents that this dispatch can name.
    pub fn catalog(&self, home: &Home) -> Result<AgentCatalog> {
        runtime::roster(&(&self.spec).into(), &self.spec.cwd, &self.env, home)
    }
}

impl Spec {
    /// Makes the job run on another machine. A worktree that it asks for is then made there.
    pub fn place_on(&mut self, remote: Remote) {
        self.options.remote = Some(Remote { worktree: self.worktree.take(), ..remote });
    }
}
