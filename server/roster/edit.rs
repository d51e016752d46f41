//! Changes settings in an agent file, and leaves every other byte of it as it was.

use super::{definition::KEYS, frontmatter};
use crate::model::{Error, Result, text};
use std::{path::Path, str::FromStr};

/// One `KEY=VALUE`.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: &'static str,
    /// Empty removes the key.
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

/// `file` is only for errors.
pub fn apply(file: &Path, source: &str, changes: &[Change]) -> Result<String> {
    changes.iter().try_fold(source.to_owned(), |source, change| apply_one(file, &source, change))
}

/// Puts new instructions, if there are any, under the settings.
pub fn with_body(file: &Path, source: &str, body: Option<&str>) -> Result<String> {
    let Some(body) = body else { return Ok(source.to_owned()) };
    let lines = split_lines(source);
    let newline = lines.first().map(|(_, ending)| *ending).filter(|ending| !ending.is_empty()).unwrap_or("\n");
    // Without a header of its own, text that begins with `---` would become one.
    let header = parse(file, source)?
        .close
        .map_or(vec!["---"; 2], |close| lines[..close].iter().map(|(line, _)| &**line).collect());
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
    let newline = lines.first().map(|(_, ending)| *ending).filter(|ending| !ending.is_empty()).unwrap_or("\n");
    let removes = change.value.is_empty();
    match (document.fields.iter().find(|field| field.key == change.key), document.close) {
        (Some(field), _) => {
            let (at, is_note) = (field.line - 1, |line: &str| line.trim().is_empty() || line.trim().starts_with('#'));
            let mut span = lines.drain(at..=at + field.more).collect::<Vec<_>>().into_iter();
            let first = span.next().filter(|_| !removes).map(|(old, ending)| {
                let (name, written) = old.split_once([':', '：']).unwrap_or((change.key, ""));
                setting(name, change, frontmatter::comment(written)).map(|line| (line, ending))
            });
            lines.splice(at..at, first.transpose()?.into_iter().chain(span.filter(|(line, _)| is_note(line))));
        }
        (None, _) if removes => {}
        (None, Some(close)) => {
            // A key that is indented less than the others would make them its children.
            let like = document.fields.first().map_or("", |field| &lines[field.line - 1].0);
            let name = format!("{}{}", &like[..like.len() - like.trim_start().len()], change.key);
            lines.insert(close - 1, (setting(&name, change, "")?, newline));
        }
        (None, None) => {
            lines
                .splice(0..0, ["---".into(), setting(change.key, change, "")?, "---".into()].map(|new| (new, newline)));
        }
    }
    Ok(lines.iter().flat_map(|(line, ending)| [line.as_str(), ending]).collect())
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

/// Each line with its own ending, numbered as the parser numbers them.
fn split_lines(mut rest: &str) -> Vec<(String, &'static str)> {
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let (line, after) = rest.split_at(rest.find(['\r', '\n']).unwrap_or(rest.len()));
        let ending = ["\r\n", "\r", "\n"].into_iter().find(|ending| after.starts_with(ending)).unwrap_or("");
        lines.push((line.to_owned(), ending));
        rest = &after[ending.len()..];
    }
    lines
}

/// `source` in the encoding of `original`, byte order mark included.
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
