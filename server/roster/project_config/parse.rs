//! Parses `.agents/convene.toml`. Each mistake is reported with its file, line and cause.

use super::{ReviewDefaults, Settings, writable::WritableRules};
use crate::model::{Error, ErrorKind, Result, duration, fail_on::FailOn, text};
use clap::ValueEnum;
use std::{ops::Range, path::Path, time::Duration};
use toml_edit::{Document, Item, TableLike, TomlError};

const TOP_KEYS: [&str; 6] = ["setup", "check", "setup_timeout", "check_timeout", "sandbox", "review"];
const SANDBOX_KEYS: [&str; 3] = ["writable", "env", "network"];
const REVIEW_KEYS: [&str; 5] = ["reviewers", "fail_on", "focus", "verify", "timeout"];

/// The settings in `text`. `path` is only for errors.
pub(super) fn settings(path: &Path, text: &str, rules: &WritableRules) -> Result<Settings> {
    let text = text::unix_newlines(text);
    let source = Source { path, text: &text };
    let document = Document::parse(text.as_str()).map_err(|cause| source.syntax_error(&cause))?;
    let mut settings = Settings::default();
    for field in source.fields(document.as_table()) {
        match field.key {
            "setup" => settings.setup = field.strings(check_command)?,
            "check" => settings.check = field.strings(check_command)?,
            "setup_timeout" => settings.setup_timeout = Some(field.duration()?),
            "check_timeout" => settings.check_timeout = Some(field.duration()?),
            "sandbox" => read_sandbox(&field, rules, &mut settings)?,
            "review" => settings.review = read_review(&field)?,
            _ => return Err(field.unknown(&TOP_KEYS)),
        }
    }
    Ok(settings)
}

fn read_sandbox(table: &Field, rules: &WritableRules, settings: &mut Settings) -> Result<()> {
    for field in table.fields()? {
        match field.key {
            "writable" => settings.writable = field.strings(|folder| rules.resolve(folder).map(drop))?,
            "env" => settings.env = field.strings(check_variable)?,
            "network" => settings.network = field.switch()?,
            _ => return Err(field.unknown(&SANDBOX_KEYS)),
        }
    }
    Ok(())
}

fn read_review(table: &Field) -> Result<ReviewDefaults> {
    let mut review = ReviewDefaults::default();
    for field in table.fields()? {
        match field.key {
            "reviewers" => {
                // The flag takes `a,b`, so people write that here too.
                let typed = field.strings(|_| Ok(()))?.join(",");
                review.reviewers = text::names(&Vec::from_iter(typed.split(',').map(String::from)));
            }
            "fail_on" => review.fail_on = Some(field.fail_on()?),
            "focus" => review.focus = Some(field.string("text in quotes")?.to_owned()),
            "verify" => review.verify = Some(field.switch()?),
            "timeout" => review.timeout = Some(field.duration()?),
            _ => return Err(field.unknown(&REVIEW_KEYS)),
        }
    }
    Ok(review)
}

fn check_command(command: &str) -> Result<()> {
    if command.lines().all(|line| line.trim().is_empty() || line.trim().starts_with('#')) {
        return Err(Error::invalid("This command is only a comment, so it would always pass."));
    }
    if command.contains(is_odd_space) {
        return Err(Error::invalid(
            "This command has a no-break or wide space, at which a shell does not split words.",
        )
        .hint("Type its spaces again."));
    }
    Ok(())
}

/// Text that is copied from a web page often has these.
fn is_odd_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
}

fn check_variable(name: &str) -> Result<()> {
    let is_name_character = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.starts_with(|c: char| c.is_ascii_digit()) || !name.chars().all(is_name_character) {
        // What follows a `=` may be a secret, which does not belong in an error.
        let shown = name.split_once('=').map_or(name.to_owned(), |(name, _)| format!("{name}=…"));
        return Err(Error::invalid(format!("`{shown}` is not the name of a variable."))
            .hint("Give names only, as in env = [\"DATABASE_URL\"]. Their values come from your environment."));
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

/// One key with its value.
struct Field<'a> {
    source: Source<'a>,
    key: &'a str,
    span: Option<Range<usize>>,
    item: &'a Item,
}

impl<'a> Source<'a> {
    fn fields(self, table: &'a dyn TableLike) -> Vec<Field<'a>> {
        let field = |(key, item)| Field { source: self, key, span: table.key(key).and_then(|key| key.span()), item };
        table.iter().map(field).collect()
    }

    fn syntax_error(self, cause: &TomlError) -> Error {
        let error = self.locate(cause.span(), Error::invalid(format!("{}.", cause.message().trim())));
        let line = self.text.lines().nth(self.line_of(cause.span()) - 1).unwrap_or_default();
        match line.chars().find(|c| is_odd_space(*c) || matches!(c, '‘'..='”' | '\u{ff01}'..='\u{ff5e}')) {
            Some(c) => error.hint(format!("The line has `{c}` (U+{:04X}). Type the plain character.", u32::from(c))),
            None => error,
        }
    }

    fn line_of(self, span: Option<Range<usize>>) -> usize {
        let before = self.text.get(..span.map_or(0, |span| span.start)).unwrap_or(self.text);
        before.matches('\n').count() + 1
    }

    /// Puts the file and the line before an error's message.
    fn locate(self, span: Option<Range<usize>>, error: Error) -> Error {
        let line = self.line_of(span);
        let message = format!("{}, line {line}: {}", self.path.display(), text::visible(&error.message));
        Error { kind: ErrorKind::ConfigInvalid, message, ..error }
    }
}

impl<'a> Field<'a> {
    fn fields(&self) -> Result<Vec<Field<'a>>> {
        match self.item.as_table_like() {
            Some(table) => Ok(self.source.fields(table)),
            None => Err(self.wrong_type(&format!("a table, which begins with the line [{}]", self.key))),
        }
    }

    /// Reads one string or a list of them, and has `check` judge each.
    fn strings(&self, check: impl Fn(&str) -> Result<()>) -> Result<Vec<String>> {
        const WANTED: &str = "text in quotes, or a list such as [\"a\", \"b\"]";
        let values = match self.item.as_value() {
            Some(toml_edit::Value::Array(list)) => list.iter().collect(),
            Some(value) => vec![value],
            None => return Err(self.wrong_type(WANTED)),
        };
        let mut strings = Vec::new();
        for value in values {
            let at_value = |error| self.source.locate(value.span(), error);
            let string = value.as_str().ok_or_else(|| at_value(self.must_be(WANTED)))?.trim();
            self.check_text(string).and_then(|()| check(string)).map_err(at_value)?;
            strings.push(string.to_owned());
        }
        Ok(strings)
    }

    fn string(&self, wanted: &str) -> Result<&'a str> {
        let string = self.item.as_str().ok_or_else(|| self.wrong_type(wanted))?.trim();
        self.check_text(string).map_err(|error| self.locate(error))?;
        Ok(string)
    }

    /// Refuses a character that cannot be seen, since the user trusts what they are shown.
    fn check_text(&self, string: &str) -> Result<()> {
        if string.is_empty() {
            return Err(Error::invalid(format!("`{}` has an empty value.", self.key)).hint("Fill it in, or remove it."));
        }
        if string.split('\n').any(|line| text::visible(line) != line) {
            return Err(Error::invalid(format!("`{}` holds a control character.", self.key))
                .hint("To keep a backslash as it is, put the value in 'single quotes'."));
        }
        Ok(())
    }

    fn switch(&self) -> Result<bool> {
        self.item.as_bool().ok_or_else(|| self.wrong_type("true or false, without quotes"))
    }

    fn duration(&self) -> Result<Duration> {
        let typed = self.string("a number and a unit in quotes, such as \"10m\"")?;
        duration::parse(typed).map_err(|error| self.locate(error))
    }

    fn fail_on(&self) -> Result<FailOn> {
        const WANTED: &str = "\"high\", \"medium\", \"low\" or \"never\"";
        let typed = self.string(WANTED)?;
        FailOn::from_str(typed, /* ignore_case */ true)
            .map_err(|_| self.wrong_type(WANTED).suggest(typed, ["high", "medium", "low", "never"]))
    }

    /// The error for a key that is none of `known`, which are the keys of its table.
    fn unknown(&self, known: &[&'static str]) -> Error {
        let key = self.key;
        let error = self.locate(Error::invalid(format!("`{}` is not a setting here.", text::head(key, 60))));
        if TOP_KEYS.contains(&key) {
            error.hint("It belongs at the top of the file, above the first [table].")
        } else if SANDBOX_KEYS.contains(&key) {
            error.hint("It belongs under [sandbox].")
        } else if REVIEW_KEYS.contains(&key) {
            error
                .hint("A review's default belongs under [review].")
                .hint(format!("The keys here are {}.", known.join(", ")))
        } else {
            error.suggest(key, known.iter().copied()).hint(format!("The keys here are {}.", known.join(", ")))
        }
    }

    fn wrong_type(&self, wanted: &str) -> Error {
        self.locate(self.must_be(wanted))
    }

    fn must_be(&self, wanted: &str) -> Error {
        Error::invalid(format!("`{}` must be {wanted}.", self.key))
    }

    fn locate(&self, error: Error) -> Error {
        self.source.locate(self.span.clone(), error)
    }
}
