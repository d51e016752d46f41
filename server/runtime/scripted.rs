//! The executor for tests. Its agents follow scripts, no process is started, and every launch is recorded.

use super::{
    ResolvedAgent,
    commands::{CommandExecution, CommandRequest, OnProgress, scripted::ScriptedCommands},
    executor::{ExecutedTurn, Execution, Executor, PlannedTurn, TurnContext},
    process::Standby,
};
use crate::{
    host::lock,
    model::{
        Env, Error, ErrorKind, Result,
        approval::Permission,
        id::TurnId,
        now_ms,
        turn::{Ending, Progress, Receipt, StepKind, StepState, Tokens, Usage},
    },
};
use std::{
    collections::HashMap,
    convert::Infallible,
    fs,
    pin::Pin,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct ScriptedExecutor {
    /// By agent name.
    scripts: Mutex<HashMap<String, Script>>,
    launches: watch::Sender<Vec<LaunchRecord>>,
    pub commands: ScriptedCommands,
}

type Script = Arc<dyn Fn(&LaunchRecord) -> Reply + Send + Sync>;

/// One launch of a scripted agent.
#[derive(Clone, Debug)]
pub struct LaunchRecord {
    pub turn: TurnId,
    /// It has the agent's name, its backend, tier, model and folder, and the session that was resumed.
    pub receipt: Receipt,
    /// How many times this agent had been launched before.
    pub earlier_launches: usize,
    pub prompt: String,
    pub instructions: String,
    /// The steering messages that reached the turn while it ran.
    pub steering: Vec<String>,
}

/// What a scripted agent does in one turn, in order. The turn succeeds if it gets through all of it.
#[derive(Clone, Default)]
pub struct Reply(Vec<Action>);

#[derive(Clone)]
enum Action {
    Say(String),
    Sleep(Duration),
    WaitFor(CancellationToken),
    WriteFile { path: String, contents: String },
    AskApproval(Permission),
    Report(Arc<dyn Fn(&mut Progress) + Send + Sync>),
    Fail(ErrorKind),
}

impl Reply {
    pub fn new() -> Self {
        Self::default()
    }

    /// Streams one more piece of the answer.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Action::Say(text.into()))
    }

    pub fn sleep(self, duration: Duration) -> Self {
        self.then(Action::Sleep(duration))
    }

    /// Waits until the test cancels `signal`.
    pub fn wait_for(self, signal: &CancellationToken) -> Self {
        self.then(Action::WaitFor(signal.clone()))
    }

    /// Waits until the turn is cancelled or its time is up.
    pub fn hang(self) -> Self {
        self.wait_for(&CancellationToken::new())
    }

    /// Writes a file in the turn's working folder, and reports that as a tool use. No tier stops it.
    pub fn write_file(self, path: &str, contents: &str) -> Self {
        self.then(Action::WriteFile { path: path.into(), contents: contents.into() })
    }

    /// Asks to run a command, and then says `allowed` or `denied`.
    pub fn ask_approval(self, command: &str) -> Self {
        self.then(Action::AskApproval(Permission { tool: "Bash".into(), command: command.into(), reason: None }))
    }

    /// Reports this cost, and 100 tokens in and 10 out.
    pub fn cost(self, usd: f64) -> Self {
        let tokens = Tokens { input: 100, cached: 0, output: 10 };
        self.report(move |progress| progress.usage = Some(Usage { tokens, cost_usd: Some(usd), ..Usage::default() }))
    }

    /// Reports anything else that a vendor can, such as the served model or who pays.
    pub fn report(self, change: impl Fn(&mut Progress) + Send + Sync + 'static) -> Self {
        self.then(Action::Report(Arc::new(change)))
    }

    pub fn fail(self, kind: ErrorKind) -> Self {
        self.then(Action::Fail(kind))
    }

    fn then(mut self, action: Action) -> Self {
        self.0.push(action);
        self
    }
}

impl ScriptedExecutor {
    pub fn set_script(&self, agent: &str, script: impl Fn(&LaunchRecord) -> Reply + Send + Sync + 'static) {
        lock(&self.scripts).insert(agent.to_owned(), Arc::new(script));
    }

    /// Every launch so far, oldest first.
    pub fn launches(&self) -> Vec<LaunchRecord> {
        self.launches.borrow().clone()
    }

    /// Returns once there have been at least `count` launches in all.
    pub async fn wait_for_launches(&self, count: usize) {
        self.launches.subscribe().wait_for(|launches| launches.len() >= count).await.unwrap();
    }

    fn record_launch(&self, context: TurnContext, prompt: String) -> LaunchRecord {
        let agent = &context.receipt.agent;
        let launch = LaunchRecord {
            turn: context.handle.id.clone(),
            receipt: context.receipt.clone(),
            earlier_launches: self.launches.borrow().iter().filter(|other| other.receipt.agent == *agent).count(),
            prompt,
            instructions: context.agent.instructions(),
            steering: Vec::new(),
        };
        self.launches.send_modify(|launches| launches.push(launch.clone()));
        launch
    }

    async fn take_steering(&self, context: TurnContext<'_>) -> Infallible {
        let mut steering = context.handle.accept_steering();
        while let Some((message, was_taken)) = steering.recv().await {
            self.launches.send_modify(|launches| {
                launches.iter_mut().find(|launch| launch.turn == context.handle.id).unwrap().steering.push(message);
            });
            let _ = was_taken.send(true);
        }
        std::future::pending().await
    }
}

impl Executor for ScriptedExecutor {
    fn warm_up(&self, _agent: &ResolvedAgent) -> Option<Standby> {
        None
    }

    fn check_sandbox<'a>(&'a self, _env: &'a Env) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'a>> {
        Box::pin(async { self.commands.check_sandbox() })
    }

    fn run_commands<'a>(
        &'a self,
        request: CommandRequest,
        stop: &'a CancellationToken,
        on_progress: OnProgress<'a>,
    ) -> CommandExecution<'a> {
        Box::pin(self.commands.run(request, stop, on_progress))
    }

    fn execute<'a>(&'a self, turn: PlannedTurn<'a>) -> Execution<'a> {
        let PlannedTurn { context, prompt, .. } = turn;
        Box::pin(async move {
            let launch = self.record_launch(context, prompt);
            let script = lock(&self.scripts).get(&launch.receipt.agent).cloned();
            let reply = match script {
                Some(script) => script(&launch),
                None => Reply::new().say(format!("This is {}'s answer.", launch.receipt.agent)),
            };
            let session = launch.receipt.resumes.unwrap_or_else(|| format!("session-{}", launch.turn));
            context.handle.mark_launched(None);
            context.handle.update(|out| out.progress.session_id = Some(session));
            let played = async {
                tokio::select! {
                    biased;
                    never = self.take_steering(context) => match never {},
                    verdict = play(reply, context) => verdict,
                }
            };
            let failure = context.judge(context.supervise(played).await.flatten()).err();
            ExecutedTurn {
                ending: Ending { at_ms: Some(now_ms()), failure, ..Ending::default() },
                raw_output: String::new(),
            }
        })
    }
}

async fn play(reply: Reply, context: TurnContext<'_>) -> Result<()> {
    let handle = context.handle;
    for action in reply.0 {
        match action {
            Action::Say(text) => handle.update(|out| out.write(&text)),
            Action::Sleep(duration) => tokio::time::sleep(duration).await,
            Action::WaitFor(signal) => signal.cancelled().await,
            Action::WriteFile { path, contents } => {
                let file = context.receipt.cwd.join(&path);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, contents).unwrap();
                handle.update(|out| out.step(&path, StepKind::Edit, &path, StepState::Done));
            }
            Action::AskApproval(request) => {
                let ruling = context.ask_approval(request).await;
                handle.update(|out| out.write(if ruling.allowed { "allowed" } else { "denied" }));
            }
            Action::Report(change) => handle.update(|out| change(&mut out.progress)),
            Action::Fail(kind) => return Err(Error::new(kind, format!("The script fails this turn with {kind}."))),
        }
    }
    Ok(())
}
