//! Reads and checks an agent package: Summon's strict format for an agent, `<slug>/agent.md`, in which every key is
//! required and no other is allowed.

use crate::{
    host::files,
    model::{Error, ErrorKind, Result, id, text},
};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::path::Path;

const BYTE_LIMIT: u64 = 64 << 10;
const LINE_LIMIT: usize = 64;
const KEYS: [&str; 12] = [
    "schema_version",
    "name",
    "description",
    "role",
    "model",
    "cli",
    "transport",
    "permission_ceiling",
    "skills",
    "authority_class",
    "consent_class",
    "worktree_mode",
];
const CLIS: [&str; 6] = ["claude", "codex", "cursor-agent", "gemini", "agy", "kimi"];
const AUTHORITY_KEYS: [&str; 3] = ["authority_class", "consent_class", "worktree_mode"];
const AUTHORITY_COMBINATIONS: [&str; 3] =
    ["contained/none/none", "workspace-write/none/required", "full-bypass/full-authority/required"];
/// The keys that no line of the body may appear to set, in addition to [`AUTHORITY_KEYS`].
const NOT_IN_BODY: [&str; 8] =
    ["run-agent", "executable", "command", "args", "permission", "cli", "transport", "permission_ceiling"];

/// A package's identity and permissions. Its description and body are represented only by the digests.
#[derive(Debug, Serialize)]
pub struct Package {
    #[serde(flatten)]
    pub keys: Map<String, Value>,
    pub source_digest: String,
    pub definition_digest: String,
}

impl Package {
    /// Reads the package in `folder`. `shown` is how errors name its file.
    pub fn read(folder: &Path, shown: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::new(ErrorKind::AgentInvalid, format!("{shown}: {cause}."));
        let file = folder.join("agent.md");
        match file.symlink_metadata() {
            _ if folder.is_symlink() || file.is_symlink() => return Err(invalid("a package must not be a link")),
            Ok(meta) if meta.len() > BYTE_LIMIT => return Err(invalid("it is over the limit of 64 KiB")),
            Ok(meta) if meta.is_file() => {}
            _ => return Err(invalid("there is no such file")),
        }
        let bytes = files::read(&file, 1 << 20)?;
        let slug = folder.file_name().unwrap_or_default().to_string_lossy();
        let mut keys = text::decode(&bytes).and_then(|source| parse(&slug, &source)).map_err(|why| invalid(&why))?;
        let definition_digest = id::sha256_json(keys.clone().into());
        keys.retain(|key, _| key != "body" && key != "description");
        Ok(Self { keys, source_digest: id::sha256(bytes), definition_digest })
    }
}

/// Returns the frontmatter's keys, with the text after it under `body`.
fn parse(slug: &str, source: &str) -> Result<Map<String, Value>, String> {
    let source = text::unix_newlines(source);
    let lines: Vec<&str> = source.lines().collect();
    if lines.first() != Some(&"---") {
        return Err("line 1 must be `---`".into());
    }
    let close = 1 + lines[1..].iter().position(|line| *line == "---").ok_or("the frontmatter has no closing `---`")?;
    if close - 1 > LINE_LIMIT {
        return Err(format!("the frontmatter is over the limit of {LINE_LIMIT} lines"));
    }
    let mut front_matter = Map::new();
    for (at, line) in lines[..close].iter().enumerate().skip(1) {
        if !line.trim().is_empty() && !line.starts_with('#') {
            read_line(slug, line, &mut front_matter).map_err(|cause| format!("line {}: {cause}", at + 1))?;
        }
    }
    let missing: Vec<&str> = KEYS.into_iter().filter(|key| !front_matter.contains_key(*key)).collect();
    if !missing.is_empty() {
        return Err(format!("it lacks {}", missing.join(", ")));
    }
    if !AUTHORITY_COMBINATIONS
        .contains(&&*AUTHORITY_KEYS.map(|key| front_matter[key].as_str().unwrap_or_default()).join("/"))
    {
        return Err(format!("{} must be one of {}", AUTHORITY_KEYS.join("/"), AUTHORITY_COMBINATIONS.join(", ")));
    }
    for (at, line) in lines.iter().enumerate().skip(close + 1) {
        let opening = line.split_once(':').map(|(name, _)| name.trim().to_lowercase()).unwrap_or_default();
        if NOT_IN_BODY.iter().chain(&AUTHORITY_KEYS).any(|key| *key == opening) {
            return Err(format!("line {}: the body must not have a line that opens with `{opening}:`", at + 1));
        }
    }
    match lines[close + 1..].join("\n").trim() {
        "" => Err("the body is empty".into()),
        body => Ok(front_matter.into_iter().chain([("body".into(), body.into())]).collect()),
    }
}

fn read_line(slug: &str, line: &str, front_matter: &mut Map<String, Value>) -> Result<(), String> {
    if line.starts_with(char::is_whitespace) {
        return Err("a key must not be indented".into());
    }
    let (key, written) = line.split_once(':').ok_or("this is not `key: value`")?;
    let value = unquote(written);
    let check = |holds: bool, rule: &str| if holds { Ok(json!(value)) } else { Err(format!("`{key}` must be {rule}")) };
    let one_of = |choices: &[&str]| check(choices.contains(&value), &choices.join(" or "));
    let identifier = "a lower-case letter, then up to 63 lower-case letters, digits and hyphens";
    let value = match key {
        "schema_version" => one_of(&["1"]).map(|_| json!(1)),
        "name" if value != slug => check(false, &format!("the name of its folder, `{slug}`")),
        "name" | "role" | "model" => check(is_identifier(value), identifier),
        "description" => check((1..=512).contains(&value.chars().count()), "1 to 512 characters"),
        "cli" => one_of(&CLIS),
        "transport" => one_of(&["subprocess"]),
        "permission_ceiling" => one_of(&["read-only", "safe-edit", "yolo"]),
        "skills" => skills(value).ok_or("`skills` must be up to 32 different identifiers, as in `[a, b]`".into()),
        _ if AUTHORITY_KEYS.contains(&key) => Ok(json!(value)),
        _ => Err(format!("`{key}` is not a key of a package")),
    };
    front_matter.insert(key.into(), value?).map_or(Ok(()), |_| Err(format!("`{key}` is set twice")))
}

fn skills(value: &str) -> Option<Value> {
    let inner = value.strip_prefix('[')?.strip_suffix(']')?.trim();
    let skills: Vec<&str> = if inner.is_empty() { Vec::new() } else { inner.split(',').map(unquote).collect() };
    let is_valid = |(at, skill): (usize, &&str)| is_identifier(skill) && !skills[..at].contains(skill);
    if skills.len() <= 32 && skills.iter().enumerate().all(is_valid) { Some(json!(skills)) } else { None }
}

fn unquote(written: &str) -> &str {
    let written = written.trim();
    ['"', '\''].iter().find_map(|quote| written.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(written)
}

fn is_identifier(word: &str) -> bool {
    word.len() <= 64
        && word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "---\nschema_version: 1\nname: a\ndescription: Reads.\nrole: critic\nmodel: opus\ncli: claude\n\
        transport: subprocess\npermission_ceiling: read-only\nskills: [x, y]\nauthority_class: contained\n\
        consent_class: none\nworktree_mode: none\n---\nBody.\n";

    #[test]
    fn line_endings_and_quotes_do_not_change_the_definition() {
        let untidy = CLEAN.replace('\n', "\r\n").replace("opus", "\"opus\" ");
        assert_eq!(parse("a", &untidy).unwrap(), parse("a", CLEAN).unwrap());
    }

    #[test]
    fn each_rule_names_its_cause() {
        for (from, to, cause) in [
            ("---\nschema", "\n---\nschema", "line 1 must be"),
            ("---\nBody", "Body", "no closing"),
            ("role", &format!("{}role", "\n".repeat(64)), "64 lines"),
            ("version: 1", "version: 2", "line 2: `schema_version` must be 1"),
            ("name: a", "name: b", "name of its folder"),
            ("Reads.", &"x".repeat(513), "1 to 512"),
            ("opus", "gpt-5.5", "line 6: `model` must be a lower-case"),
            ("claude", "opencode", "`cli` must be claude or"),
            ("subprocess", "acp", "`transport` must be"),
            ("read-only", "all", "`permission_ceiling` must be"),
            ("[x, y]", "[x, x]", "`skills` must be"),
            ("role", " role", "line 5: a key must not be indented"),
            ("role: critic", "args: -x", "`args` is not a key"),
            ("role: critic", "role: a\nrole: b", "set twice"),
            ("role: critic\n", "", "it lacks role"),
            ("contained", "full-bypass", "must be one of contained/none/none"),
            ("Body.", " ", "the body is empty"),
            ("Body.", "Body.\n Permission: yolo", "line 16: the body must not"),
        ] {
            let refusal = parse("a", &CLEAN.replace(from, to)).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
