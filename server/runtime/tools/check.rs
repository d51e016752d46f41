//! What the `run_check` tool runs. This file has the check of a turn that works in the user's own folder.

use super::EditWatch;
use crate::{
    host::{Home, git},
    model::{Result, check::Check},
    roster::project_config::ProjectConfig,
    runtime::{
        Runtime, TurnSetup,
        commands::{CommandRequest, Confinement},
    },
};
use std::{pin::Pin, sync::Arc};
use tokio_util::sync::CancellationToken;

/// A check whose commands were fixed before the agent started. It always runs in the sandbox.
pub trait CheckRunner: Send + Sync {
    fn commands(&self) -> &[String];

    /// Runs the check to its end. If `stop` fires, it ends the commands and tidies up.
    fn run<'a>(&'a self, runtime: &'a Runtime, edits: &'a EditWatch, stop: &'a CancellationToken) -> CheckRunning<'a>;
}

pub type CheckRunning<'a> = Pin<Box<dyn Future<Output = Result<Check>> + Send + 'a>>;

struct InPlaceCheck(CommandRequest);

/// The project's check, if it has one. Settings that are wrong or not trusted cost the turn only this tool.
pub fn in_place(setup: &TurnSetup, home: &Home) -> Option<Arc<dyn CheckRunner>> {
    let TurnSetup { cwd, env, .. } = setup;
    let config = ProjectConfig::load(cwd, env, home).ok()?;
    if config.check.is_empty() {
        return None;
    }
    let confinement = Confinement {
        workspace: cwd.clone(),
        origin: cwd.clone(),
        git_dir: None,
        settings: config.sandbox,
        private_folder: None,
        is_setup: false,
        home: home.clone(),
    };
    Some(Arc::new(InPlaceCheck(CommandRequest {
        commands: config.check,
        cwd: git::checkout(cwd).unwrap_or(cwd).join(&config.folder),
        env: env.clone(),
        time_limit: config.check_timeout,
        confinement: Some(confinement),
    })))
}

impl CheckRunner for InPlaceCheck {
    fn commands(&self) -> &[String] {
        &self.0.commands
    }

    fn run<'a>(&'a self, runtime: &'a Runtime, _: &'a EditWatch, stop: &'a CancellationToken) -> CheckRunning<'a> {
        Box::pin(async move {
            let run = runtime.run_commands(self.0.clone(), stop, &|_| {}).await;
            Ok(Check { run, ..Check::default() })
        })
    }
}
