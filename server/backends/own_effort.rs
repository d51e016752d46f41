//! Whether the user has chosen an effort in a CLI's own settings, which no default of Convene's may override.

use super::{Cli, ReadFile};
use crate::model::Env;

/// Whether the CLI's settings mention an effort. It may be for one model or profile: the CLI decides whether it
/// applies.
pub fn is_set(cli: &Cli, env: &Env, read: ReadFile) -> bool {
    let (file, setting) = match cli.program {
        "claude" if env.get("CLAUDE_CODE_EFFORT_LEVEL").is_some() => return true,
        "claude" => ("settings.json", ["\"effortLevel\"", "\"CLAUDE_CODE_EFFORT_LEVEL\""].as_slice()),
        "codex" => ("config.toml", ["model_reasoning_effort"].as_slice()),
        _ => return false,
    };
    let settings = cli.config_dir(env).and_then(|folder| read(&folder.join(file))).unwrap_or_default();
    let mut lines = settings.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.any(|line| setting.iter().any(|name| line.contains(name)))
}
