//! Refuses, as a typed error, a flag that Convene has but that the chosen command would not use.

use crate::model::Error;
use clap::{
    Command,
    error::{ContextKind, ErrorKind},
};
use std::ffi::OsString;

/// The flags of `dispatch` that a manifest's job has a key for.
const JOB_KEYS: [(&str, &str); 13] = [
    ("agent", "agent"),
    ("artifact", "artifacts"),
    ("cli", "cli"),
    ("debug-dir", "debug_dir"),
    ("effort", "effort"),
    ("json-schema", "json_schema"),
    ("max-permission", "max_permission"),
    ("model", "model"),
    ("out", "id"),
    ("prompt", "prompt"),
    ("prompt-file", "prompt_file"),
    ("timeout", "timeout"),
    ("worktree", "worktree"),
];

/// The flags of `dispatch` that a council's member or a vote's seat takes from its own file.
const AGENT_KEYS: [(&str, &str); 5] = [
    ("cli", "run-agent"),
    ("effort", "effort"),
    ("model", "model"),
    ("profile", "profile"),
    ("transport", "transport"),
];

/// The consents that a manifest or a council takes only from the environment.
const VARIABLES: [(&str, &str); 5] = [
    ("allow-kimi-acp-fallback", "SUMMON_KIMI_ACP_FALLBACK=1"),
    ("allow-payg", "SUMMON_ALLOW_BYTEPLUS_PAYG=1"),
    ("allow-text-only", "SUMMON_ALLOW_TEXT_ONLY=1"),
    ("no-acp-fallback", "SUMMON_ACP_FALLBACK=0"),
    ("require-tools", "SUMMON_REQUIRE_TOOLS=1"),
];

/// Returns the error for a flag that belongs to another command. Any other parse error is left for clap to explain.
pub fn misplaced(parse_error: &clap::Error, args: &[OsString], cli: &Command) -> Option<Error> {
    if parse_error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let flag = parse_error.get(ContextKind::InvalidArg)?.to_string();
    let name = flag.strip_prefix("--")?;
    let chosen = args.iter().skip(1).find_map(|word| cli.find_subcommand(word))?;
    let owners: Vec<&Command> =
        cli.get_subcommands().filter(|command| super::flat::find_flag(command, name).is_some()).collect();
    if owners.is_empty() || owners.iter().any(|owner| owner.get_name() == chosen.get_name()) {
        return None;
    }
    let lookup = |table: &[(&str, &'static str)], commands: &[&str]| {
        table.iter().find(|(flag, _)| *flag == name && commands.contains(&chosen.get_name())).map(|(_, found)| *found)
    };
    let owners: Vec<String> = owners.iter().map(|owner| format!("`convene {}`", owner.get_name())).collect();
    let hint = match (
        lookup(&JOB_KEYS, &["manifest"]),
        lookup(&AGENT_KEYS, &["council", "vote", "deliberate"]),
        lookup(&VARIABLES, &["manifest", "council"]),
    ) {
        (Some(key), ..) => format!("Set `{key}` on a job in the manifest, or in its `defaults`."),
        (_, Some(key), _) => format!("Set `{key}` in the agent's own file."),
        (.., Some(variable)) => format!("To choose that for every turn, export {variable}."),
        _ => format!("It belongs to {}.", owners.join(", ")),
    };
    Some(
        Error::invalid(format!("{flag} does not apply to `convene {}`, so nothing was run.", chosen.get_name()))
            .hint(hint),
    )
}
