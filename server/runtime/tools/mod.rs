//! The tools that Convene itself gives a turn: decides which it has, and carries out their calls while it runs.
//!
//! The process that speaks MCP to the CLI only passes calls on. The server knows the turn by that process's id.

mod check;
mod edits;

pub use check::{CheckRunner, CheckRunning};
pub use edits::{EditWatch, Edits};

use super::{ResolvedAgent, Runtime, TurnHandle, TurnSetup};
use crate::{
    backends::Backend,
    host::{
        Home,
        git::history::{History, HistoryReader},
        lock,
    },
    model::{
        Error, ErrorKind, Result, Tier,
        denied::Denial,
        text,
        turn_tool::{NoArguments, TurnTool},
    },
};
use serde_json::Value;
use std::sync::Arc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// What a turn's tools would work on.
#[derive(Clone, Default)]
pub struct ToolSources {
    pub history: Option<History>,
    pub check: Option<Arc<dyn CheckRunner>>,
}

/// The tools of a running turn.
pub(super) struct OpenTools {
    history: Option<HistoryReader>,
    check: Option<Arc<dyn CheckRunner>>,
    /// Lets one check run at a time.
    checking: tokio::sync::Mutex<()>,
    turn_ended: CancellationToken,
    checks: TaskTracker,
}

impl ToolSources {
    /// The sources for a turn that works in the user's own folder.
    pub(super) fn in_place(backend: &dyn Backend, setup: &TurnSetup, home: &Home) -> Self {
        if backend.is_text_only() {
            return Self::default();
        }
        let has_check = setup.tier > Tier::ReadOnly && !setup.options.isolation.worktree;
        Self {
            history: History::of_checkout(&setup.cwd, &setup.env),
            check: if has_check { check::in_place(setup, home) } else { None },
        }
    }

    pub(super) fn tools(&self) -> Vec<TurnTool> {
        let mut tools = Vec::new();
        if self.check.is_some() {
            tools.push(TurnTool::RunCheck);
        }
        if self.history.is_some() {
            tools.extend(TurnTool::HISTORY);
        }
        tools
    }

    /// Sentences that tell the agent of its tools.
    pub(super) fn briefing(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if let Some(check) = &self.check {
            let commands = text::label(Some(&check.commands().join(" && ")), 200).unwrap_or_default();
            sentences.push(format!("Test your changes with the run_check tool, which runs `{commands}` in a sandbox."));
        }
        if let Some(history) = &self.history {
            let extent = if history.is_for_copy() { " before the change, whose base they call HEAD" } else { "" };
            sentences.push(format!("The git_log, git_diff, git_blame and git_show tools read the history{extent}."));
        }
        sentences
    }
}

impl Runtime {
    /// Carries out a call that came from `turn`, and returns what its agent is told. Dropping the call stops a check.
    pub async fn call_turn_tool(&self, turn: Arc<TurnHandle>, tool: TurnTool, arguments: Value) -> Result<String> {
        let absent = || Error::new(ErrorKind::Forbidden, format!("This turn has no {tool} tool."));
        let tools = lock(&turn.tools).clone().ok_or_else(absent)?;
        if tool != TurnTool::RunCheck {
            let reading = tools.history.as_ref().ok_or_else(absent)?.call(tool, arguments);
            return tools.turn_ended.run_until_cancelled(reading).await.unwrap_or_else(|| Err(super::cancelled()));
        }
        let check = tools.check.clone().ok_or_else(absent)?;
        let NoArguments {} = tool.arguments(arguments)?;
        let stop = tools.turn_ended.child_token();
        let _stops_with_call = stop.clone().drop_guard();
        let runtime = self.clone();
        // A check has a task of its own, since it must tidy up even if its caller has gone.
        let running = tools.checks.clone().spawn(async move {
            let _one_at_a_time = tools.checking.lock().await;
            if stop.is_cancelled() {
                return Err(super::cancelled());
            }
            let watch = EditWatch::begin(turn).await;
            let mut result = check.run(&runtime, &watch, &stop).await?.for_agent();
            if !matches!(watch.edits(), Edits::None) {
                result.push_str(
                    "\n\nAnother of your calls overlapped this one, so the check may have missed its changes.",
                );
            }
            Ok(result)
        });
        running.await.map_err(Error::internal)?
    }

    /// The sources of the tools that a turn gets. `has_commit` says whether a commit is checked out in its folder.
    pub(super) async fn usable_tools(&self, agent: &ResolvedAgent, has_commit: bool) -> ToolSources {
        let backend = agent.agent.backend;
        let tier = agent.setup.tier;
        if !backend.takes_turn_tools(tier, &agent.agent.definition.args) {
            return ToolSources::default();
        }
        let ToolSources { mut history, mut check } = agent.tool_sources.clone();
        history.take_if(|history| !history.is_for_copy() && (backend.has_shell(tier) || !has_commit));
        if check.is_some() && (tier == Tier::ReadOnly || self.check_sandbox(agent.env()).await.is_err()) {
            check = None;
        }
        ToolSources { history, check }
    }
}

impl TurnHandle {
    /// Lets the turn call its tools. `unreadable` are the rules as they are now, before the agent could edit them.
    pub(super) fn open_tools(&self, sources: ToolSources, unreadable: Vec<Denial>) -> Result<()> {
        let tools = OpenTools {
            history: sources.history.map(|history| history.open(self.cwd(), unreadable)).transpose()?,
            check: sources.check,
            checking: tokio::sync::Mutex::default(),
            turn_ended: self.cancel.child_token(),
            checks: TaskTracker::new(),
        };
        *lock(&self.tools) = Some(Arc::new(tools));
        Ok(())
    }

    /// Stops any check that the turn began, and returns once it has tidied up.
    pub(super) async fn close_tools(&self) {
        let Some(tools) = lock(&self.tools).take() else { return };
        tools.turn_ended.cancel();
        tools.checks.close();
        tools.checks.wait().await;
    }
}
