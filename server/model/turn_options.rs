//! What a caller chooses about a turn, over and above what the agent's file says.

use super::{Effort, Error, Result, Tier, duration, remote::Remote, text};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, str::FromStr, time::Duration};

/// Stored with a job as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnOptions {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub timeout: Duration,
    /// While the turn makes progress, its time limit grows up to this.
    pub max_runtime: Option<Duration>,
    /// Lowers the tier, and drops the agent's `args`.
    pub max_permission: Option<Tier>,
    pub transport: Option<Transport>,
    /// Whether ACP is used only when it is asked for, or when no other transport can enforce the tier.
    pub no_acp_fallback: bool,
    pub read_roots: Vec<PathBuf>,
    /// Whether an action that the tier forbids is sent to a supervisor or the owner for approval, and not just refused.
    pub asks: bool,
    /// The user's MCP tools that the agent may call without approval, as `server` or `server.tool`. `*` is a wildcard.
    pub allow_tools: Vec<String>,
    /// How many subagents of its own codex may run.
    pub native_subagents: Option<u8>,
    /// The paired machine to run on, which overrides `host` in the agent's file.
    pub remote: Option<Remote>,
    pub profile: Option<String>,
    pub require_exact_model: bool,
    pub text_seat: TextSeat,
    pub isolation: Isolation,
    pub keep_processes: bool,
    /// A JSON Schema for the answer, which is given to a vendor that has structured output. The prompt must ask for
    /// that form too, since other vendors are not told.
    #[serde(skip)]
    pub output_schema: Option<serde_json::Value>,
    /// A run of base64 data of at least this length is left out of the ending's `output_tail`.
    pub max_tool_output_bytes: usize,
}

impl Default for TurnOptions {
    fn default() -> Self {
        Self {
            model: None,
            effort: None,
            timeout: duration::DEFAULT_TIMEOUT,
            max_runtime: None,
            max_permission: None,
            transport: None,
            no_acp_fallback: false,
            read_roots: Vec::new(),
            asks: false,
            allow_tools: Vec::new(),
            native_subagents: None,
            remote: None,
            profile: None,
            require_exact_model: false,
            text_seat: TextSeat::default(),
            isolation: Isolation::default(),
            keep_processes: false,
            output_schema: None,
            max_tool_output_bytes: 512,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Transport {
    /// The vendor's own protocol.
    Subprocess,
    Acp,
    Api,
}

impl FromStr for Transport {
    type Err = Error;

    /// An API is a backend, so it cannot be asked for as a transport.
    fn from_str(name: &str) -> Result<Self> {
        match &*text::squash(name) {
            "subprocess" => Ok(Self::Subprocess),
            "acp" => Ok(Self::Acp),
            _ => Err(Error::invalid(format!("`{name}` is not a transport; use subprocess or acp."))),
        }
    }
}

/// Whether an agent that has no tools may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextSeat {
    /// The agent may run if its file or `SUMMON_ALLOW_TEXT_ONLY` allows it.
    #[default]
    IfDeclared,
    /// The agent may run only if `SUMMON_ALLOW_TEXT_ONLY` allows it, as in a fan-out.
    IfExported,
    Allowed,
    Refused,
}

/// What the caller has done or promised in order to contain an agent whose tier cannot be enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Isolation {
    pub worktree: bool,
    /// `--isolated-lane`: the folder or the machine is disposable.
    pub lane: bool,
    /// `--allow-tool-credentials`: the agent's tools may see provider keys.
    pub tool_credentials: bool,
}
