//! The one error type: a stable kind for programs, a message and hints for people.

use serde::{Deserialize, Serialize};
use std::{fmt, io, path::Path};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    #[serde(rename = "error_kind")]
    pub kind: ErrorKind,
    /// What was wrong.
    #[serde(rename = "error")]
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    /// Whether the error is transient: the database's disk was full, failing or busy, so a retry may succeed.
    #[serde(skip)]
    pub is_passing_disk_fault: bool,
}

/// The names are a public contract: add to them, never rename one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorKind {
    // Refused before anything is launched.
    Validation,
    NotFound,
    Conflict,
    Forbidden,
    AgentNotFound,
    AgentInvalid,
    AgentRetired,
    AgentUntrusted,
    ProjectUntrusted,
    StrictAgentsDirMiss,
    BackendUnsupported,
    BackendModelIncompatible,
    ModelSelectionConflict,
    PermissionUnsupported,
    PromptTooLarge,
    TextSeatNoTools,
    MissingExecutable,
    IsolationRequired,
    SandboxUnavailable,
    CheckMissing,
    SetupFailed,
    GateRefused,
    DependencyFailed,
    ResultPathConflict,
    BudgetExceeded,
    CreditNotAllowed,
    UncertainSpend,
    SnapshotDrift,
    LedgerInvalid,
    LaneRefused,
    NetworkOff,
    HostUnreachable,
    // A turn that went wrong.
    AuthenticationFailed,
    RateLimited,
    ProviderForbidden,
    ProviderUnreachable,
    ProviderError,
    ModelNotFound,
    ContextWindowExceeded,
    SessionNotFound,
    EmptyTerminalResult,
    AnswerIncomplete,
    BackendFailed,
    OutputTooLarge,
    TargetModelMismatch,
    ServedModelMismatch,
    ServedModelUnverified,
    ResumeModelMismatch,
    ResumeModelUnverified,
    CheckFailed,
    Timeout,
    Cancelled,
    Interrupted,
    // Convene's own surroundings.
    ConfigInvalid,
    GitFailed,
    BrowserUnavailable,
    HostSandboxed,
    ServerUnavailable,
    ServerIncompatible,
    JournalFailure,
    Io,
    #[serde(other)]
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hints: Vec::new(), is_passing_disk_fault: false }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Validation, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("Convene hit a fault of its own: {cause}"))
    }

    /// `action` completes "Could not …", as in `Error::io("read", path, error)`.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("Could not {action} {}: {cause}", path.display()))
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Makes sure that the message says which agent it is about.
    pub fn about(mut self, agent: &str) -> Self {
        if !self.message.contains(&format!("`{agent}`")) {
            self.message = format!("`{agent}`: {}", self.message);
        }
        self
    }

    pub fn in_file(self, path: &Path) -> Self {
        Self { message: format!("{}: {}", path.display(), self.message), ..self }
    }

    /// Adds "Did you mean …?" when one of `known` is close to `typed`.
    pub fn suggest<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match super::spelling::closest(typed, known) {
            Some(name) => self.hint(format!("Did you mean `{name}`?")),
            None => self,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for hint in &self.hints {
            write!(f, "\n  {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}
