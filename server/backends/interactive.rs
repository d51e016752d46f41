//! How each vendor's terminal interface resumes a session, and which of a project's files it loads when it does.

use super::args::{option, words};
use crate::model::Tier;

/// Any of the CLIs may read these, and a variable such as `NODE_OPTIONS` runs code.
const VARIABLE_FILES: [&str; 2] = [".env", ".env.local"];

/// One start of a vendor's terminal interface.
pub struct Interface {
    pub args: Vec<String>,
    /// The files and folders that it loads and may run, from its working folder or one above that.
    pub loads: Vec<&'static str>,
}

/// Returns `None` for a backend that has no terminal interface, or none that is known to resume a headless session.
pub fn resume(backend: &str, session: &str, model: Option<&str>, tier: Tier) -> Option<Interface> {
    let (resume, loads): (&str, &[&str]) = match backend {
        "claude" => ("--resume", &[".claude", ".mcp.json"]),
        "codex" => ("resume", &[".codex", ".agents/skills", ".agents/plugins"]),
        "gemini" => ("--resume", &[".gemini", ".agents/skills"]),
        "opencode" => (
            "--session",
            &[
                ".opencode",
                "opencode.json",
                "opencode.jsonc",
                "tui.json",
                "tui.jsonc",
                ".claude/skills",
                ".agents/skills",
            ],
        ),
        "kimi" => ("--session", &[".kimi-code", ".mcp.json", ".agents/skills", ".agents/agents"]),
        _ => return None,
    };
    let mut args = vec![resume.to_owned(), session.to_owned()];
    if backend == "codex" {
        // The session names a permission profile that only its turn had, and codex refuses it unless another is chosen.
        let profile = if tier == Tier::ReadOnly { ":read-only" } else { ":workspace" };
        args.extend(option("-c", Some(format!("default_permissions=\"{profile}\""))));
        args.extend(words("--ask-for-approval on-request"));
    }
    args.extend(option("--model", model));
    Some(Interface { args, loads: [loads, &VARIABLE_FILES].concat() })
}
