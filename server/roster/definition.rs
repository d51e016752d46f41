//! Turns an agent file into a [`Definition`]: its backend, tier, model and instructions.

use super::{
    frontmatter::{self, Field},
    tool_lists,
};
use crate::model::{Effort, Error, Result, Tier, remote::Remote, text, turn_options::Transport};
use std::path::{Path, PathBuf};

/// The settings and instructions of one agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    /// The backends that may run the agent. The first that is installed does.
    pub backends: Vec<String>,
    /// The highest tier that the file allows. A CLI under its own name has no file, and no ceiling.
    pub ceiling: Option<Tier>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub args: Vec<String>,
    pub provider: Option<String>,
    pub base_url: Option<String>,
    /// The variable that holds the endpoint's key. An empty name means that no key is sent.
    pub api_key_env: Option<String>,
    pub text_only: bool,
    /// Whether to bill an API key even if a subscription is signed in.
    pub bill_api: bool,
    pub lifecycle: Lifecycle,
    /// The agent to use in place of one that is deprecated or retired.
    pub successor: Option<String>,
    pub transport: Option<Transport>,
    /// Whether a turn fails if the provider serves another model than `model`.
    pub exact_model: bool,
    /// The paired machine that runs the agent. `backends` then names agents of that machine.
    pub remote: Option<Remote>,
    pub profile: Option<String>,
    pub read_roots: Vec<PathBuf>,
    pub openrouter_options: Option<serde_json::Map<String, serde_json::Value>>,
    pub description: String,
    pub instructions: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lifecycle {
    #[default]
    Active,
    Deprecated,
    Retired,
}

/// The keys that an agent file's frontmatter may set.
pub(super) const KEYS: [&str; 19] = [
    "run-agent",
    "permission",
    "permissionMode",
    "model",
    "effort",
    "args",
    "provider",
    "base_url",
    "api_key_env",
    "capability",
    "billing",
    "lifecycle",
    "successor",
    "transport",
    "model-policy",
    "host",
    "profile",
    "read-roots",
    "openrouter_options",
];

impl Definition {
    /// The definition of a CLI that is used under its own name.
    pub fn of_cli(name: &str) -> Self {
        let description = format!("The {name} CLI, with no added instructions.");
        Self { backends: vec![name.to_owned()], description, ..Self::default() }
    }

    /// Parses an agent file. `file` is only for errors.
    pub fn parse(file: &Path, source: &str) -> Result<Self> {
        let located = |line: usize, cause: &str| {
            let stop = if cause.ends_with(['.', '?']) { "" } else { "." };
            Error::invalid(format!("{}, line {line}: {cause}{stop}", file.display()))
        };
        if source.trim().is_empty() {
            return Err(located(1, "the file is empty"));
        }
        let document = frontmatter::parse(source, &KEYS).map_err(|(line, cause)| located(line, &cause))?;
        let mut definition = Self::default();
        for field in &document.fields {
            // In opencode's files this key is a map. One that allows editing in part means no tier, and is refused.
            if field.key == "permission" && tool_lists::permission_map_forbids_editing(&document) {
                continue;
            }
            definition.set(field).map_err(|error| located(field.line, &error.message))?;
        }
        let summary = document.body.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        definition.description = shorten(summary.unwrap_or(&definition.description));
        let is_limited = tool_lists::forbid_editing(&document) || says_read_only_anywhere(source);
        definition.ceiling.get_or_insert(if is_limited { Tier::ReadOnly } else { Tier::SafeEdit });
        definition.instructions = document.body;
        Ok(definition)
    }

    /// The tier of a dispatch that does not choose one.
    pub fn tier(&self) -> Tier {
        self.ceiling.unwrap_or(Tier::SafeEdit)
    }

    /// Takes one key of the frontmatter.
    fn set(&mut self, Field { key, value, .. }: &Field) -> Result<()> {
        let value = match (*key, value.as_deref()) {
            ("name", _) | ("description", None) => return Ok(()),
            (_, Some(value)) => value,
            (key, None) => return Err(Error::invalid(format!("`{key}` takes one value, not a map or a list"))),
        };
        let lower = value.to_lowercase();
        let one_of = |choices| Error::invalid(format!("`{value}` is not a `{key}`; use {choices}"));
        match *key {
            "api_key_env" if !is_variable_name(value) => {
                return Err(Error::invalid("`api_key_env` takes the name of a variable, not the key itself"));
            }
            "api_key_env" => self.api_key_env = Some(value.into()),
            _ if value.is_empty() => {}
            "description" => self.description = value.into(),
            "run-agent" => {
                self.backends = lower
                    .split([',', '[', ']'])
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .map(String::from)
                    .collect()
            }
            "permission" => self.lower_ceiling(value.parse()?),
            // Claude Code's own agent files say read-only this way. Its other modes grant nothing here.
            "permissionMode" if lower == "plan" || matches!(value.parse(), Ok(Tier::ReadOnly)) => {
                self.lower_ceiling(Tier::ReadOnly);
            }
            "model" if lower != "inherit" => self.model = Some(value.into()),
            "effort" => self.effort = Some(value.parse()?),
            "args" => self.args = shlex::split(value).ok_or(Error::invalid("`args` has an unclosed quote"))?,
            "provider" => self.provider = Some(value.into()),
            "base_url" => self.base_url = Some(value.into()),
            "capability" => self.text_only = value.split(',').any(|word| text::squash(word) == "textonly"),
            "billing" => self.bill_api = lower == "api",
            "lifecycle" => {
                self.lifecycle = match &*lower {
                    "active" => Lifecycle::Active,
                    "deprecated" => Lifecycle::Deprecated,
                    "retired" => Lifecycle::Retired,
                    _ => return Err(one_of("active, deprecated or retired")),
                }
            }
            "successor" => self.successor = Some(value.into()),
            "transport" => self.transport = Some(value.parse()?),
            "model-policy" if lower == "exact" => self.exact_model = true,
            "model-policy" => return Err(one_of("exact")),
            "host" => self.remote = Some(value.parse()?),
            "profile" => self.profile = Some(value.into()),
            "read-roots" => self.read_roots = read_roots(value)?,
            "openrouter_options" => {
                let unreadable = |cause| Error::invalid(format!("`{key}` is not a JSON object on one line: {cause}"));
                self.openrouter_options = Some(serde_json::from_str(value).map_err(unreadable)?);
            }
            _ => {}
        }
        Ok(())
    }

    fn lower_ceiling(&mut self, tier: Tier) {
        self.ceiling = Some(self.ceiling.map_or(tier, |ceiling| ceiling.min(tier)));
    }
}

/// Whether any line of the frontmatter says `permission: read-only`, even one that is nested under another key. Summon
/// ignores indentation, and a line that it reads as a limit must not be lost here.
fn says_read_only_anywhere(source: &str) -> bool {
    let lines = source.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let header = lines.skip(1).take_while(|line| !line.starts_with("---"));
    header.filter_map(|line| line.split_once(':')).any(|(key, value)| {
        let value = value.split('#').next().unwrap_or_default();
        text::squash(key) == "permission" && value.parse() == Ok(Tier::ReadOnly)
    })
}

/// Reads the value of `read-roots`: a JSON array, or paths with `;` between them.
fn read_roots(value: &str) -> Result<Vec<PathBuf>> {
    if value.starts_with('[') {
        return serde_json::from_str(value)
            .map_err(|cause| Error::invalid(format!("`read-roots` is not a JSON array of paths: {cause}")));
    }
    Ok(value.split(';').map(str::trim).filter(|root| !root.is_empty()).map(PathBuf::from).collect())
}

/// Whether this can name an environment variable. The empty name passes, and stands for no variable.
pub fn is_variable_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Cuts a description to 240 characters, at the end of a word.
fn shorten(description: &str) -> String {
    let Some((end, _)) = description.char_indices().nth(240) else { return description.to_owned() };
    let cut = &description[..end];
    format!("{} ...", cut.rsplit_once(' ').map_or(cut, |(words, _)| words))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "---\nrun-agent: claude\npermission: read-only\n---\n# Critic\n\nFinds faults.\n";

    fn parse(source: &str) -> Result<Definition> {
        Definition::parse(Path::new("a.md"), source)
    }

    fn with_keys(keys: &str) -> String {
        CLEAN.replace("permission: read-only\n", &format!("{keys}\npermission: read-only\n"))
    }

    #[test]
    fn an_untidy_file_is_the_same_agent() {
        let clean = parse(CLEAN).unwrap();
        assert_eq!((clean.tier(), &*clean.description), (Tier::ReadOnly, "Finds faults."));
        for untidy in [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "\r"),
            format!("\n  \n{CLEAN}"),
            CLEAN.replace("---\n", "---  \n").replace("read-only", "read-only \u{a0}"),
            CLEAN.replace("read-only", "Read-Only # reviews only"),
            CLEAN.replace("read-only", "\"read_only\" # reviews only"),
            CLEAN.replace("read-only", "“read only”"),
            CLEAN.replace("read-only", "\n  read-only"),
            CLEAN.replace("permission:", " Permission :"),
            CLEAN.replace("run-agent: claude", "  run_agent: Claude").replace("permission", "  permission"),
            CLEAN.replace("permission: read-only", "permissionMode: plan"),
            CLEAN.replace("permission", "tools:\n  - Read\n  permission"),
            CLEAN.replace("permission", "description: >\n  Text.\n  permission"),
        ] {
            assert_eq!(parse(&untidy).as_ref(), Ok(&clean), "{untidy:?}");
        }
        assert_eq!(parse("---\npermission: read-only\n---").unwrap().tier(), Tier::ReadOnly);
    }

    #[test]
    fn a_file_written_for_another_tool_loads() {
        for keys in [
            "description: Use when: the build fails",
            "description: |\n  permission: yolo\n\n  ---\n  more",
            "description: >-\n  Folded\n  text",
            "description: \"Quoted and\n  model: opus\n  closed\"",
            "description: \"never closed",
            "description: Examples:\n<example>\nContext: x\nuser: \"a\"\nassistant: \"b\"\nuser: \"c\"\n</example>",
            "tools: *",
            "tools:\n- Read\n- Bash\nskills: [a, b]",
            "metadata:\n  permission: yolo\n  nested:\n    run-agent: codex",
            "hooks:\n  - command: $(touch x)",
            "mode: subagent\nmodel: inherit\ncapabilities:\n  - review\npermissionMode: bypassPermissions",
        ] {
            assert_eq!(parse(&with_keys(keys)), parse(CLEAN), "{keys}");
        }
    }

    #[test]
    fn what_might_lose_a_setting_is_refused_with_its_line() {
        for (source, cause) in [
            (CLEAN.replace("permission", "permisson"), "line 3: `permisson` is not a key; did you mean `permission`?"),
            (with_keys("permission: yolo"), "line 4: `permission` is set twice, first on line 3"),
            (CLEAN.replace("read-only", "\n  edit: ask"), "line 3: `permission` takes one value"),
            (CLEAN.replace("read-only", "read-write"), "line 3: `read-write` is not a permission"),
            (CLEAN.replace("permission:", "permission ="), "line 3: `permission` needs a colon"),
            (CLEAN.replace("permission:", "permission"), "line 3: `permission` needs a colon"),
            (CLEAN.replace("permission", "name: a\n  permission"), "line 4: this key is indented under `name`"),
            (CLEAN.replace("---\n#", "#"), "line 1: the frontmatter has no closing"),
            (format!("# Title\n{CLEAN}"), "line 3: this setting is outside the frontmatter"),
            (format!("---\n---\n{CLEAN}"), "line 4: this setting is outside the frontmatter"),
            ("\n".into(), "the file is empty"),
            (with_keys("mode: opus"), "did you mean `model`?"),
            (with_keys("args: --name 'open"), "line 3: `args` has an unclosed quote"),
            (with_keys("api_key_env: sk-123"), "not the key itself"),
        ] {
            let message = parse(&source).unwrap_err().message;
            assert!(message.starts_with("a.md, ") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn args_split_as_in_a_shell() {
        let definition = parse(&with_keys(r#"args: --name "a #b" -c 'x="y"' # note"#)).unwrap();
        assert_eq!(definition.args, ["--name", "a #b", "-c", r#"x="y""#]);
    }

    crate::model::mangle::survives!(
        [
            CLEAN,
            "---\ntools: {a: {b: c}}\ndisallowedTools: [A(b), C]\n---",
            &with_keys("description: >\n  a\nargs: -c 'x'\nread-roots: [\"/a\"]\nhost: b:/c")
        ],
        parse
    );
}
