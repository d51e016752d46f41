//! Changes settings in an agent file, and leaves every other byte of it as it was.

use super::{definition::KEYS, frontmatter};
use crate::model::{Error, Result, text};
use std::{path::Path, str::FromStr};

/// One `KEY=VALUE` to set in an agent file.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: &'static str,
    /// An empty value removes the key.
    pub value: String,
}

impl FromStr for Change {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (name, value) = typed.split_once('=').ok_or_else(|| {
            Error::invalid(format!("`{typed}` is not KEY=VALUE.")).hint("Write `model=opus`, or `model=` to remove it.")
        })?;
        let key = KEYS.into_iter().find(|key| text::squash(key) == text::squash(name)).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a key of an agent file."))
                .suggest(name, KEYS)
                .hint(format!("The keys are {}.", KEYS.join(", ")))
        })?;
        if value.contains(char::is_control) {
            return Err(Error::invalid(format!("The value of `{key}` must be one line.")));
        }
        Ok(Self { key, value: value.trim().to_owned() })
    }
}

/// Returns `source` with the changes made. `file` is only for errors.
pub fn apply(file: &Path, source: &str, changes: &[Change]) -> Result<String> {
    let mut source = source.to_owned();
    for change in changes {
        source = apply_one(file, &source, change)?;
    }
    Ok(source)
}

/// Replaces the instructions under the settings, if a new `body` is given.
pub fn with_body(file: &Path, source: &str, body: Option<&str>) -> Result<String> {
    let Some(body) = body else { return Ok(source.to_owned()) };
    let lines = split_lines(source);
    let newline = newline_of(&lines);
    let header = match parse(file, source)?.close {
        Some(close) => lines[..close].iter().map(|line| line.text.as_str()).collect(),
        // Without a header of its own, text that begins with `---` would become one.
        None => vec!["---"; 2],
    };
    Ok(header.into_iter().chain(body.trim_end().lines()).flat_map(|line| [line, newline]).collect())
}

fn parse(file: &Path, source: &str) -> Result<frontmatter::Document> {
    frontmatter::parse(source, &KEYS).map_err(|(line, cause)| {
        Error::invalid(format!("{}, line {line}: {cause}", file.display())).hint("Mend that line in an editor first.")
    })
}

fn apply_one(file: &Path, source: &str, change: &Change) -> Result<String> {
    let document = parse(file, source)?;
    let mut lines = split_lines(source);
    if let Some(field) = document.fields.iter().find(|field| field.key == change.key) {
        replace_field(&mut lines, field, change)?;
    } else if !change.value.is_empty() {
        add_field(&mut lines, &document, change)?;
    }
    Ok(lines.iter().flat_map(|line| [line.text.as_str(), line.ending]).collect())
}

/// Rewrites or removes the lines of a field. Comments and blank lines among them stay.
fn replace_field(lines: &mut Vec<Line>, field: &frontmatter::Field, change: &Change) -> Result<()> {
    let at = field.line - 1;
    let mut continuation: Vec<Line> = lines.drain(at + 1..=at + field.more).collect();
    continuation.retain(|line| line.text.trim().is_empty() || line.text.trim().starts_with('#'));
    lines.splice(at + 1..at + 1, continuation);
    if change.value.is_empty() {
        lines.remove(at);
        return Ok(());
    }
    let (name, written) = lines[at].text.split_once([':', '：']).unwrap_or((change.key, ""));
    lines[at].text = setting(name, change, frontmatter::comment(written))?;
    Ok(())
}

/// Adds a field at the end of the frontmatter, and makes the frontmatter if there is none.
fn add_field(lines: &mut Vec<Line>, document: &frontmatter::Document, change: &Change) -> Result<()> {
    let ending = newline_of(lines);
    let Some(close) = document.close else {
        let header = ["---".into(), setting(change.key, change, "")?, "---".into()];
        lines.splice(0..0, header.map(|text| Line { text, ending }));
        return Ok(());
    };
    // A key that is indented less than the others would make them its children.
    let first = document.fields.first().map_or("", |field| &lines[field.line - 1].text);
    let name = format!("{}{}", &first[..first.len() - first.trim_start().len()], change.key);
    lines.insert(close - 1, Line { text: setting(&name, change, "")?, ending });
    Ok(())
}

/// A line that reads back as the change, with quotes only if it needs them.
fn setting(name: &str, Change { key, value }: &Change, comment: &str) -> Result<String> {
    let reads_back = |line: &String| {
        let document = frontmatter::parse(&format!("---\n{line}\n---"), &KEYS);
        document.is_ok_and(|document| document.fields.iter().any(|field| field.value.as_ref() == Some(value)))
    };
    let mut spellings = ["", "\"", "'"].into_iter().map(|quote| format!("{name}: {quote}{value}{quote}{comment}"));
    spellings.find(reads_back).ok_or_else(|| {
        Error::invalid(format!("That value of `{key}` cannot be quoted.")).hint("Use only one kind of quote in it.")
    })
}

/// One line of a file.
struct Line {
    text: String,
    /// The line's own ending, which is empty at the end of a file that has none.
    ending: &'static str,
}

/// Splits a file into the same lines as the parser does.
fn split_lines(mut rest: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let (text, after) = rest.split_at(rest.find(['\r', '\n']).unwrap_or(rest.len()));
        let ending = ["\r\n", "\r", "\n"].into_iter().find(|ending| after.starts_with(ending)).unwrap_or("");
        lines.push(Line { text: text.to_owned(), ending });
        rest = &after[ending.len()..];
    }
    lines
}

/// The ending to give a new line, which is that of the file's first.
fn newline_of(lines: &[Line]) -> &'static str {
    lines.first().map(|line| line.ending).filter(|ending| !ending.is_empty()).unwrap_or("\n")
}

/// Encodes `source` as `original` was encoded, byte order mark included. `encoding_rs` reads UTF-16 but cannot write
/// it.
pub fn encode_like(original: &[u8], source: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{source}");
    match original {
        [0xff, 0xfe, ..] => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [0xef, 0xbb, 0xbf, ..] => marked.into_bytes(),
        _ => source.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(source: &str, change: &str, expected: &str) {
        assert_eq!(apply(Path::new("a.md"), source, &[change.parse().unwrap()]).unwrap(), expected);
    }

    #[test]
    fn changes_one_setting_and_nothing_else() {
        check("---\r\nModel : a  # why\r\n---\nmodel: a", "model=b", "---\r\nModel : b  # why\r\n---\nmodel: a");
        check("---\nmodel: \"a #1\" # why\n---", "model=b", "---\nmodel: b # why\n---");
        check("---\nmodel:\n  # note\n  a\n\nx: y\n---", "model=b", "---\nmodel: b\n  # note\n\nx: y\n---");
        check("---\nx:\n  model: a\nmodel: a\n---\n", "model=", "---\nx:\n  model: a\n---\n");
        check("\r---\r  effort: low\r---", "Run_Agent=codex", "\r---\r  effort: low\r  run-agent: codex\r---");
        check("Body.\r\n", "model=a", "---\r\nmodel: a\r\n---\r\nBody.\r\n");
        check("Body.", "model=", "Body.");
    }

    #[test]
    fn quotes_a_value_that_would_be_misread() {
        check("---\n---", "args=--name #1", "---\nargs: \"--name #1\"\n---");
        check("---\n---", "args=--name \"a #1\"", "---\nargs: --name \"a #1\"\n---");
    }

    crate::model::mangle::survives!(["---\nmodel: a # b\r\ntools:\n  - x\n---\nBody"], |text| [
        "model=b",
        "effort=low",
        "model=",
        text
    ]
    .map(|it| it.parse().and_then(|it| apply("a.md".as_ref(), text, &[it])).is_ok()));
}
