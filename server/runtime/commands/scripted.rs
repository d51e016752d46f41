//! The project's commands in tests. They follow a script, no process is started, and every run is recorded.

use super::{CommandRequest, OnProgress};
use crate::{
    host::lock,
    model::{
        Error, ErrorKind, Result,
        check::{CommandRun, CommandState},
    },
};
use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct ScriptedCommands {
    script: Mutex<Option<Script>>,
    requests: Mutex<Vec<CommandRequest>>,
    lacks_sandbox: AtomicBool,
}

type Script = Arc<dyn Fn(&CommandRequest) -> CommandReply + Send + Sync>;

/// What one run of scripted commands does. The default passes at once.
#[derive(Clone, Default)]
pub struct CommandReply {
    pub exit_code: i32,
    pub output: String,
    /// The paths and contents of the files that it writes, from its working folder.
    pub files: Vec<(&'static str, &'static str)>,
    pub duration: Duration,
}

impl CommandReply {
    pub fn failing(output: &str) -> Self {
        Self { exit_code: 1, output: output.into(), ..Self::default() }
    }
}

impl ScriptedCommands {
    pub fn script(&self, script: impl Fn(&CommandRequest) -> CommandReply + Send + Sync + 'static) {
        *lock(&self.script) = Some(Arc::new(script));
    }

    /// Makes this a machine on which no sandbox can start.
    pub fn remove_sandbox(&self) {
        self.lacks_sandbox.store(true, Ordering::Relaxed);
    }

    /// Every run so far, oldest first.
    pub fn requests(&self) -> Vec<CommandRequest> {
        lock(&self.requests).clone()
    }

    pub(in crate::runtime) fn check_sandbox(&self) -> Result<()> {
        if self.lacks_sandbox.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::SandboxUnavailable, "This machine has no sandbox."));
        }
        Ok(())
    }

    pub(in crate::runtime) async fn run(
        &self,
        request: CommandRequest,
        stop: &CancellationToken,
        on_progress: OnProgress<'_>,
    ) -> CommandRun {
        if request.confinement.is_some()
            && let Err(error) = self.check_sandbox()
        {
            return CommandRun::not_run(request.commands, error);
        }
        lock(&self.requests).push(request.clone());
        let script = lock(&self.script).clone();
        let reply = script.map(|script| script(&request)).unwrap_or_default();
        for (path, contents) in reply.files {
            let file = request.cwd.join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, contents).unwrap();
        }
        let mut run = CommandRun {
            last_command: request.commands.last().cloned(),
            commands: request.commands,
            output_tail: reply.output,
            is_sandboxed: request.confinement.is_some(),
            has_network: request.confinement.is_none_or(|confinement| confinement.settings.network),
            time_limit_ms: request.time_limit.as_millis() as u64,
            ..CommandRun::default()
        };
        on_progress(&run);
        let duration = reply.duration.min(request.time_limit);
        if stop.run_until_cancelled(tokio::time::sleep(duration)).await.is_none() {
            run.state = CommandState::Cancelled;
        } else if reply.duration > request.time_limit {
            run.state = CommandState::TimedOut;
        } else {
            run.state = if reply.exit_code == 0 { CommandState::Passed } else { CommandState::Failed };
            run.exit_code = Some(reply.exit_code);
        }
        run.elapsed_ms = Some(duration.as_millis() as u64);
        run
    }
}
