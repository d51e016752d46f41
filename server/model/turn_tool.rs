//! The tools that Convene itself gives a turn: the project's check, and the repository's history.

use super::{
    Error, Result, text,
    turn::{Step, StepKind},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TurnTool {
    RunCheck,
    GitLog,
    GitDiff,
    GitBlame,
    GitShow,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogArguments {
    /// The newest commit to list, such as a commit's id, a branch or HEAD~3. The default is HEAD.
    pub revision: Option<String>,
    /// List only the commits that changed this file or folder.
    pub path: Option<String>,
    /// List only the commits whose message has this text.
    pub message: Option<String>,
    /// How many commits to skip.
    pub skip: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffArguments {
    /// The older revision. The default is HEAD.
    pub from: Option<String>,
    /// The newer revision. The default is the files as they are now.
    pub to: Option<String>,
    /// Compare only this file or folder.
    pub path: Option<String>,
    /// The line of the result to start at, to read on after a cut.
    pub start_line: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BlameArguments {
    /// The file.
    pub path: String,
    /// The revision of the file. The default is HEAD.
    pub revision: Option<String>,
    /// The first line.
    pub start_line: Option<u32>,
    /// The last line.
    pub end_line: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowArguments {
    /// A commit's id, a branch, a tag, or such as HEAD~3. The default is HEAD.
    pub revision: Option<String>,
    /// The file to read. Without it, the commit itself is shown.
    pub path: Option<String>,
    /// The line of the result to start at, to read on after a cut.
    pub start_line: Option<u32>,
}

impl TurnTool {
    pub const HISTORY: [Self; 4] = [Self::GitLog, Self::GitDiff, Self::GitBlame, Self::GitShow];

    /// What a model is told of the tool.
    pub fn description(self) -> &'static str {
        match self {
            Self::RunCheck => {
                "Runs the project's check, such as its tests, in a sandbox on the files as they are now. Gives the verdict \
                 and the end of the output. Call it by itself, once your edits are done."
            }
            Self::GitLog => "Lists commits, newest first, each with its id, date, author and subject.",
            Self::GitDiff => {
                "Shows what changed between two revisions. With no arguments, shows the uncommitted changes."
            }
            Self::GitBlame => "Shows which commit last changed each line of a committed file.",
            Self::GitShow => "Shows a file as it was at a revision, or a commit's message and changes.",
        }
    }

    /// The kind of step that a call is shown as.
    pub fn step_kind(self) -> StepKind {
        if self == Self::RunCheck { StepKind::Run } else { StepKind::Read }
    }

    /// The subject of that step.
    pub fn step_subject(self) -> &'static str {
        match self {
            Self::RunCheck => "the project's check",
            Self::GitLog => "git log",
            Self::GitDiff => "git diff",
            Self::GitBlame => "git blame",
            Self::GitShow => "git show",
        }
    }

    /// The tool that a step shows a call of, if it shows one.
    pub fn of_step(step: &Step) -> Option<Self> {
        let mut all = Self::HISTORY.into_iter().chain([Self::RunCheck]);
        all.find(|tool| tool.step_kind() == step.kind && tool.step_subject() == step.subject)
    }

    /// Reads a call's arguments. Models write `null` or an empty string for what they leave out.
    pub fn arguments<A: DeserializeOwned>(self, mut given: Value) -> Result<A> {
        if given.is_null() {
            given = json!({});
        }
        if let Some(fields) = given.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != "");
        }
        serde_json::from_value(given).map_err(|cause| {
            Error::invalid(format!("The arguments of {self} are wrong: {}.", text::head(&cause.to_string(), 300)))
        })
    }
}
