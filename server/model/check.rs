//! The project's own commands, `setup` and `check`: what a caller asks of them, and what came of running them.
//!
//! These types are stored as JSON, so a new field needs a default.

use super::{Error, ErrorKind, duration, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;

/// Asks for a check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRequest {
    /// The shell commands to run. If there are none, the project's `check` runs.
    pub commands: Vec<String>,
    /// Replaces the project's time limit.
    pub time_limit: Option<Duration>,
    /// The job does not end with this check. It runs only when the agent or a later request asks for it.
    pub is_on_demand: bool,
}

/// What the owner allows set-up and checks to do. No agent may ask for either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxConsent {
    /// `--no-sandbox`: the commands run as the user, whoever wrote the code.
    pub no_sandbox: bool,
    /// `--setup-network`: a set-up that runs in the sandbox has the network.
    pub setup_network: bool,
}

/// One run of a list of shell commands, which stops at the first that fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandRun {
    pub commands: Vec<String>,
    pub state: CommandState,
    /// The command that is running, or that ran last.
    pub last_command: Option<String>,
    /// The exit code of that command, if it exited by itself.
    pub exit_code: Option<i32>,
    /// The end of stdout and stderr together, without terminal escapes.
    pub output_tail: String,
    /// Whether more was printed than `output_tail` holds.
    pub is_output_cut: bool,
    /// The names of the programs that a command left running, which were then ended.
    pub left_running: Vec<String>,
    pub is_sandboxed: bool,
    pub has_network: bool,
    pub time_limit_ms: u64,
    pub elapsed_ms: Option<u64>,
    /// Why the state is [`CommandState::NotRun`].
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandState {
    #[default]
    Running,
    Passed,
    Failed,
    TimedOut,
    TooMuchOutput,
    Cancelled,
    /// The server stopped.
    Interrupted,
    NotRun,
}

/// A check that Convene ran in a worktree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    /// The git tree of the files that were checked, as `jobs diff` names it. It is unknown if they could not be read.
    pub tree: Option<String>,
    /// The set-up that ran first, because the files that declare dependencies had changed.
    pub setup: Option<CommandRun>,
    pub run: CommandRun,
    /// Warnings about the files that `.worktreeinclude` names, if they were copied only for this check.
    pub copy_warnings: Vec<String>,
}

impl CommandRun {
    pub fn not_run(commands: Vec<String>, error: Error) -> Self {
        Self { commands, state: CommandState::NotRun, error: Some(error), ..Self::default() }
    }

    pub fn passed(&self) -> bool {
        self.state == CommandState::Passed
    }

    pub fn is_running(&self) -> bool {
        self.state == CommandState::Running
    }

    /// Whether the commands ran and did not pass, so that the code is at fault and not its surroundings.
    pub fn has_found_fault(&self) -> bool {
        matches!(self.state, CommandState::Failed | CommandState::TimedOut | CommandState::TooMuchOutput)
    }

    /// Closes a run that lost its server.
    pub fn interrupt(&mut self) {
        if self.is_running() {
            self.state = CommandState::Interrupted;
        }
    }

    /// Says how the run went. `subject` is "The check" or "Set-up".
    pub fn sentence(&self, subject: &str) -> String {
        let command = self.last_command.as_ref().or(self.commands.first()).map_or("", String::as_str);
        let command = text::label(Some(command), 120).unwrap_or_default();
        match (self.state, self.exit_code) {
            (CommandState::Running, _) => format!("{subject} is running `{command}`."),
            (CommandState::Passed, _) => {
                format!("{subject} passed in {}.", duration::display(self.elapsed_ms.unwrap_or(0).cast_signed()))
            }
            (CommandState::Failed, Some(code)) => format!("{subject} failed: `{command}` exited with code {code}."),
            (CommandState::Failed, None) => format!("{subject} failed: `{command}` was killed."),
            (CommandState::TimedOut, _) => {
                let limit = duration::display(self.time_limit_ms.cast_signed());
                format!("{subject} was ended: `{command}` had not finished after {limit}.")
            }
            (CommandState::TooMuchOutput, _) => format!("{subject} was ended: `{command}` printed too much."),
            (CommandState::Cancelled, _) => format!("{subject} was stopped."),
            (CommandState::Interrupted, _) => format!("{subject} was cut off, because the server stopped."),
            (CommandState::NotRun, _) => {
                let cause = self.error.as_ref().map_or("", |error| &error.message);
                format!("{subject} could not run. {cause}")
            }
        }
    }

    /// The error of a run that did not pass. `kind` is its kind, unless the run was stopped.
    pub fn failure(&self, subject: &str, kind: ErrorKind) -> Option<Error> {
        let kind = match self.state {
            CommandState::Passed => return None,
            CommandState::Cancelled => ErrorKind::Cancelled,
            CommandState::Interrupted => ErrorKind::Interrupted,
            _ => kind,
        };
        let hints = self.error.as_ref().map(|error| error.hints.clone()).unwrap_or_default();
        Some(Error { hints, ..Error::new(kind, self.sentence(subject)) })
    }

    /// The warning about programs that outlived the commands, if any did.
    pub fn leftovers_warning(&self, subject: &str) -> Option<String> {
        if self.left_running.is_empty() {
            return None;
        }
        Some(format!("{subject} left programs running, which were ended: {}.", self.left_running.join(", ")))
    }

    /// The run as an envelope has it.
    pub fn to_json(&self) -> Value {
        json!({
            "passed": self.passed(),
            "state": self.state,
            "exit_code": self.exit_code,
            "commands": self.commands,
            "last_command": self.last_command,
            "output_tail": self.output_tail,
            "output_truncated": self.is_output_cut,
            "left_running": self.left_running,
            "sandboxed": self.is_sandboxed,
            "network": self.has_network,
            "elapsed_ms": self.elapsed_ms,
            "error": self.error.as_ref().map(|error| &error.message),
        })
    }
}

impl CommandState {
    /// The state in a word or two.
    pub fn label(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::TooMuchOutput => "too much output",
            Self::Cancelled => "stopped",
            Self::Interrupted => "interrupted",
            Self::NotRun => "not run",
        }
    }
}

impl Check {
    pub fn passed(&self) -> bool {
        self.run.passed()
    }

    /// Closes a check that lost its server.
    pub fn interrupt(&mut self) {
        self.run.interrupt();
        if let Some(setup) = &mut self.setup {
            setup.interrupt();
        }
    }

    pub fn sentence(&self) -> String {
        match &self.setup {
            Some(setup) if setup.is_running() => setup.sentence("Set-up"),
            _ => self.run.sentence("The check"),
        }
    }

    pub fn failure(&self) -> Option<Error> {
        self.run.failure("The check", ErrorKind::CheckFailed)
    }

    /// What a reader should know beside the verdict.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.copy_warnings.clone();
        if let Some(setup) = &self.setup {
            if !setup.passed() && !setup.is_running() {
                warnings.push(setup.sentence("The set-up before the check"));
            }
            warnings.extend(setup.leftovers_warning("Set-up"));
        }
        warnings.extend(self.run.leftovers_warning("The check"));
        warnings
    }

    /// Whether set-up failed without the network, and so might pass with it.
    pub fn may_need_network(&self) -> bool {
        self.setup.as_ref().is_some_and(|setup| setup.state == CommandState::Failed && !setup.has_network)
    }

    /// The verdict and the end of the output, in Markdown, for an agent to read.
    pub fn for_agent(&self) -> String {
        let mut parts = self.warnings();
        if let Some(setup) = &self.setup
            && !setup.passed()
        {
            parts.push(text::quoted(&setup.output_tail));
        }
        parts.push(self.sentence());
        if !self.run.output_tail.trim().is_empty() {
            parts.push(if self.run.is_output_cut { "The end of its output:" } else { "Its output:" }.to_owned());
            parts.push(text::quoted(&self.run.output_tail));
        }
        parts.join("\n\n")
    }

    /// The check as an envelope has it.
    pub fn to_json(&self) -> Value {
        let mut check = self.run.to_json();
        check["tree"] = json!(self.tree);
        check["setup"] = json!(self.setup.as_ref().map(CommandRun::to_json));
        check
    }
}
