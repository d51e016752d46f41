//! Tells whether an agent file that was written for another tool forbids editing, by its lists and maps of tools. That
//! is the one such limit that a tier can enforce.

use super::frontmatter::Document;
use crate::model::text;

/// The tools that change files, in Claude Code, opencode, gemini, kimi and Copilot, as [`text::squash`] spells them.
const EDITING_TOOLS: [&str; 13] = [
    "applypatch",
    "create",
    "createfile",
    "edit",
    "editfile",
    "editfiles",
    "multiedit",
    "notebookedit",
    "patch",
    "replace",
    "strreplacefile",
    "write",
    "writefile",
];

/// Whether `tools`, `disallowedTools`, a `permission` map or Cursor's `readonly` leave no tool that edits files.
pub fn forbid_editing(document: &Document) -> bool {
    let is_marked = document.text_of("readonly").is_some_and(|value| text::squash(value) == "true");
    if is_marked || permission_map_forbids_editing(document) {
        return true;
    }
    let tools = document.text_of("tools").unwrap_or_default();
    let settings = map_entries(tools);
    if !settings.is_empty() {
        return map_forbids_editing(&settings);
    }
    let allowed = list_items(tools);
    let has_every_tool = tools.is_empty() || allowed.iter().any(|tool| ["*", "all", "inherit"].contains(&&*tool.name));
    let mut editors: Vec<&str> = allowed.iter().map(|tool| &*tool.name).filter(|name| is_editing_tool(name)).collect();
    if has_every_tool {
        editors = vec!["write", "edit"];
    }
    let disallowed = list_items(document.text_of("disallowedtools").unwrap_or_default());
    let is_taken_away = |name: &&str| disallowed.iter().any(|tool| !tool.is_scoped && tool.name == *name);
    editors.iter().all(is_taken_away)
}

/// Whether `permission` is opencode's map, and denies editing.
pub fn permission_map_forbids_editing(document: &Document) -> bool {
    map_forbids_editing(&map_entries(document.text_of("permission").unwrap_or_default()))
}

/// Whether a map denies every editing tool that it names. If it names none, its setting for `*` decides.
fn map_forbids_editing(settings: &[Setting]) -> bool {
    let mut deciding: Vec<&Setting> = settings.iter().filter(|setting| is_editing_tool(&setting.tool)).collect();
    if deciding.is_empty() {
        deciding = settings.iter().filter(|setting| setting.tool == "*").collect();
    }
    !deciding.is_empty() && deciding.iter().all(|setting| setting.is_denial())
}

fn is_editing_tool(name: &str) -> bool {
    EDITING_TOOLS.contains(&name)
}

struct ListItem {
    name: String,
    /// Whether the item names only some uses of the tool, as `Edit(docs/**)` does.
    is_scoped: bool,
}

/// The tools in `Read, Bash(git diff:*)`, in `[Read, Grep]`, or on lines that begin with `-`.
fn list_items(list: &str) -> Vec<ListItem> {
    let mut items = Vec::new();
    let mut rest = list;
    while !rest.is_empty() {
        let end = rest.find(|c: char| c.is_whitespace() || ",;[](".contains(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(end);
        let is_scoped = after.starts_with('(');
        let name = tool_name(word);
        if !name.is_empty() {
            items.push(ListItem { name, is_scoped });
        }
        let mut following = after.chars();
        following.next();
        rest = if is_scoped { after.split_once(')').map_or("", |(_, rest)| rest) } else { following.as_str() };
    }
    items
}

/// A tool's name as [`text::squash`] spells it. Copilot puts a group first, as in `edit/editFiles`, and the group is
/// taken.
fn tool_name(written: &str) -> String {
    let name = written.trim().trim_matches(['"', '\'', '“', '”', '‘', '’']);
    if name == "*" { name.to_owned() } else { text::squash(name.split('/').next().unwrap_or_default()) }
}

struct Setting {
    tool: String,
    /// The tool's setting, with whatever is nested under it.
    value: String,
}

impl Setting {
    fn is_denial(&self) -> bool {
        let value = self.value.to_lowercase();
        let says = |words: &[&str]| value.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
        says(&["deny", "false"]) && !says(&["allow", "ask", "true"])
    }
}

/// The outermost entries of a map, written on indented lines or within braces. A list has none.
fn map_entries(map: &str) -> Vec<Setting> {
    let entries = match map.trim().strip_prefix('{') {
        Some(inner) => split_at_outer_commas(inner),
        None => split_at_outer_lines(map),
    };
    let setting = |entry: &String| {
        let (tool, value) = entry.split_once(':')?;
        let is_list = tool.contains(['(', ',', '[']) || tool.trim_start().starts_with("- ");
        if is_list { None } else { Some(Setting { tool: tool_name(tool), value: value.to_owned() }) }
    };
    entries.iter().filter_map(setting).collect()
}

fn split_at_outer_commas(inner: &str) -> Vec<String> {
    let mut entries = Vec::new();
    let mut entry = String::new();
    let mut depth = 0;
    for c in inner.chars() {
        match c {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        if c == ',' && depth == 0 {
            entries.push(std::mem::take(&mut entry));
        } else {
            entry.push(c);
        }
    }
    entries.push(entry);
    entries
}

fn split_at_outer_lines(block: &str) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let outer = block.lines().next().map_or(0, indent);
    let mut entries: Vec<String> = Vec::new();
    for line in block.lines() {
        match entries.last_mut() {
            Some(entry) if indent(line) > outer => entry.push_str(line),
            _ => entries.push(line.to_owned()),
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use crate::{model::Tier, roster::Definition};

    fn check(expected: Tier, cases: &[&str]) {
        for keys in cases {
            for source in
                [format!("---\n{keys}\n---\nReview."), format!("---\n{keys}\n---\nReview.").replace('\n', "\r\n")]
            {
                let tier = Definition::parse("a.md".as_ref(), &source).map(|definition| definition.tier());
                assert_eq!(tier, Ok(expected), "{source}");
            }
        }
    }

    #[test]
    fn a_file_that_leaves_no_editing_tool_is_read_only() {
        check(
            Tier::ReadOnly,
            &[
                "tools: Read, Grep, Glob",
                "Tools: \"Read, Grep\" # no Write",
                "tools: Read Grep TodoWrite",
                "tools: Read, Grep, Bash(git diff:*, edit)",
                "tools: [\"Read\", 'Grep']",
                "tools: []",
                "readonly: true",
                "\x1b[32mtools: Read\x1b[0m",
                "tools:\n  - Read\n  # - Write\n  - Bash(git log:*)",
                "tools:\n- read_file\n- grep_search\nmodel: inherit",
                "disallowedTools: Write, Edit, Bash",
                "disallowed-tools:\n  - Edit\n  - Write",
                "tools: Read, Edit\ndisallowedTools: Edit",
                "tools: \"*\"\ndisallowedTools: [Write, Edit]",
                "tools:\n  write: false\n  edit: false\n  bash: true",
                "tools: { \"*\": false, read: true }",
                "permission:\n  edit: deny\n  bash:\n    \"*\": ask\n    \"git diff\": allow",
                "permission:\n  edit:\n    \"*\": deny",
                "permission: {bash: {\"*\": allow, rm: deny}, edit: deny}",
                "permission:\n  \"*\": deny\n  read: allow",
            ],
        );
    }

    #[test]
    fn a_file_that_leaves_one_or_sets_a_tier_keeps_its_tier() {
        check(
            Tier::SafeEdit,
            &[
                "tools:",
                "tools: *",
                "readonly: false",
                "tools: Read, Write",
                "tools: Read,\n  Edit",
                "tools: Read, Edit(docs/**)",
                "tools: ['search', 'edit/editFiles']",
                "tools:\n  - read_file\n  - write_file",
                "disallowedTools: Bash, Write",
                "disallowedTools: Write, Edit(secrets/**)",
                "tools:\n  bash: false",
                "tools:\n  \"*\": false\n  edit: true",
                "tools: Read, Grep\npermission: safe-edit",
                "metadata:\n  tools: Read",
            ],
        );
    }
}
