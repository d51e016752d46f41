//! Reads the Markdown of a file of rules: its imports, its comments and its frontmatter.

use crate::model::text;
use comrak::{Arena, Options, nodes::NodeValue};

/// The text that an agent is given. As in claude, a comment on lines of its own is for people only.
pub fn tidy(contents: &str) -> String {
    let mut tidied = text::unix_newlines(contents);
    if tidied.contains("<!--") {
        let arena = Arena::new();
        let mut lines: Vec<Option<&str>> = tidied.split('\n').map(Some).collect();
        for node in comrak::parse_document(&arena, &tidied, &Options::default()).children() {
            let data = node.data();
            if let NodeValue::HtmlBlock(block) = &data.value
                && is_one_comment(&block.literal)
            {
                let first = data.sourcepos.start.line.saturating_sub(1);
                for line in lines.iter_mut().skip(first).take(block.literal.lines().count()) {
                    *line = None;
                }
            }
        }
        tidied = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
    }
    tidied.trim().to_owned()
}

fn is_one_comment(html: &str) -> bool {
    let after = html.trim().strip_prefix("<!--").and_then(|rest| rest.split_once("-->"));
    after.is_some_and(|(_, rest)| rest.is_empty())
}

/// The paths that the text names as `@path`, outside code. A space in one is written `\ `.
pub fn imports(contents: &str) -> Vec<String> {
    if !contents.contains('@') {
        return Vec::new();
    }
    let arena = Arena::new();
    let mut prose = String::new();
    for node in comrak::parse_document(&arena, contents, &Options::default()).descendants() {
        match &node.data().value {
            NodeValue::Text(words) => prose.push_str(words),
            _ => prose.push(' '),
        }
    }
    let mut paths = Vec::new();
    // No file of rules holds a NUL, so one can stand for a space while the words are split.
    for word in prose.replace("\\ ", "\0").split_whitespace() {
        let Some(path) = word.strip_prefix('@') else { continue };
        // A path may name a heading, and a sentence may end with it.
        let path = path.split('#').next().unwrap_or_default().trim_end_matches(['.', ',', ';', ':', ')']);
        if !path.is_empty() {
            paths.push(path.replace('\0', " "));
        }
    }
    paths
}

/// Whether the frontmatter limits the rules to some `paths`.
pub fn is_scoped(contents: &str) -> bool {
    let frontmatter = contents.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    frontmatter.is_some_and(|(keys, _)| keys.lines().any(|line| line.starts_with("paths:")))
}
