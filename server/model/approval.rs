//! An agent's request to do something that its tier does not allow by itself.

use super::id::{TurnId, id_type};
use serde::{Deserialize, Serialize};

id_type!(
    /// The id of a request for approval: a UUID.
    ApprovalId
);

/// What an agent asks to be allowed. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permission {
    pub tool: String,
    /// All that the tool would do, as the vendor gives it.
    pub command: String,
    pub reason: Option<String>,
}

/// The answer to a request. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub allowed: bool,
    /// Who answered, or `None` if the time ran out.
    pub by: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub id: ApprovalId,
    pub turn: TurnId,
    pub agent: String,
    pub request: Permission,
    pub deadline_ms: i64,
    pub ruling: Option<Ruling>,
}

impl Ruling {
    /// What the agent is told when it is refused.
    pub fn refusal(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or("Do not try another way to do the same.");
        self.by
            .as_ref()
            .map_or("Nobody answered in time, so this is denied.".into(), |by| format!("{by} denied this. {reason}"))
    }
}

/// Whether one of the patterns matches an MCP tool. Each is `server` or `server.tool`, with `*` as a wildcard. The
/// tools that write a handoff never match.
pub fn is_allowed(patterns: &[String], server: &str, tool: &str) -> bool {
    let matches_tool = |pattern: &String| {
        let whole = if pattern.contains('.') { pattern.clone() } else { format!("{pattern}.*") };
        let parts: Vec<String> = whole.split('*').map(regex::escape).collect();
        regex::Regex::new(&format!("^{}$", parts.join(".*"))).is_ok_and(|it| it.is_match(&format!("{server}.{tool}")))
    };
    patterns.iter().any(matches_tool) && !["set_handoff", "update_handoff"].iter().any(|never| tool.ends_with(never))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pattern_takes_in_only_what_it_names() {
        for (pattern, server, tool, expected) in [
            ("desk", "desk", "anything", true),
            ("desk", "desk2", "anything", false),
            ("desk.get_*", "desk", "get_issue", true),
            ("desk.get_*", "desk", "forget_issue", false),
            ("desk.get", "desk", "get_issue", false),
            ("desk", "desk", "set_handoff", false),
        ] {
            assert_eq!(super::is_allowed(&[pattern.into()], server, tool), expected, "{pattern} {tool}");
        }
    }
}
