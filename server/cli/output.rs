//! Prints what a command has to say: one JSON object for a program, or text for a person.

use super::terminal::{Screen, markdown, region};
use crate::{
    host::files,
    http::api::Failure,
    model::{Error, ErrorKind, Result, text},
};
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::ExitCode,
};

pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn new(asked_for_json: bool, json_when_piped: bool) -> Self {
        Self { json: asked_for_json || (json_when_piped && !io::stdout().is_terminal()) }
    }

    /// Prints the result: `value` as JSON for a program, or else the `readable` text.
    pub fn show(&self, value: &impl Serialize, readable: impl FnOnce() -> String) {
        let line = if self.json { json_line(value) } else { text::printable(&readable()) };
        region::clear();
        // A reader that has gone away, as `head` does, is not our error.
        let _ = writeln!(io::stdout(), "{}", line.trim_end());
    }

    /// As [`show`](Self::show), for text in Markdown, which is rendered on a terminal.
    pub fn show_markdown(&self, value: &impl Serialize, readable: impl FnOnce() -> String) {
        match Screen::of_stdout() {
            Some(screen) if !self.json => screen.print(&markdown::render(&readable(), screen.for_text())),
            _ => self.show(value, readable),
        }
    }

    /// Prints text as it is, at once. Returns whether anyone is still reading.
    pub fn stream(&self, text: &str) -> bool {
        region::clear();
        let mut stdout = io::stdout();
        stdout.write_all(text::printable(text).as_bytes()).and_then(|()| stdout.flush()).is_ok()
    }

    /// Prints bytes exactly, or something readable on a terminal.
    pub fn raw(&self, bytes: &[u8], readable: impl FnOnce() -> String) {
        if io::stdout().is_terminal() {
            self.stream(&readable());
        } else {
            let _ = io::stdout().write_all(bytes);
        }
    }

    /// Writes a document to `file`, or else prints it.
    pub fn deliver(&self, format: &str, document: &str, file: Option<&Path>) -> Result<()> {
        match file.map(files::writable_file).transpose()? {
            Some(file) => {
                files::write_private(&file, document)?;
                self.show(&json!({"format": format, "file": file}), || format!("Wrote {}.", file.display()));
            }
            None if self.json => self.show(&json!({"format": format, "document": document}), String::new),
            None => self.raw(document.as_bytes(), || document.to_owned()),
        }
        Ok(())
    }

    /// Prints a line on stderr, unless the output is JSON.
    pub fn note(&self, note: &str) {
        if !self.json {
            Self::alert(note);
        }
    }

    /// Prints a [`note`](Self::note) that is marked as a warning.
    pub fn warn(&self, warning: impl std::fmt::Display) {
        self.note(&format!("warning: {warning}"));
    }

    /// Prints a line on stderr, even while a program reads stdout.
    pub fn alert(note: &str) {
        region::clear();
        let _ = writeln!(io::stderr(), "{}", text::printable(note));
    }

    /// Whether there is a person at a terminal, who can answer a question.
    pub fn can_ask(&self) -> bool {
        !self.json && io::stdin().is_terminal()
    }

    /// Asks the person at the terminal a question, and returns whether they said yes.
    pub fn agrees(&self, question: &str) -> bool {
        let _ = write!(io::stderr(), "{} [y/N] ", text::printable(question));
        let answer = io::stdin().lines().next().and_then(io::Result::ok);
        answer.is_some_and(|line| ["y", "yes"].contains(&&*line.trim().to_lowercase()))
    }

    /// Prints an error, and returns the exit code for it.
    pub fn fail(&self, error: Error) -> ExitCode {
        let code = if error.kind == ErrorKind::MissingExecutable { 127 } else { 1 };
        self.note(&format!("error: {error}"));
        if self.json {
            self.show(&Failure::from(error), String::new);
        }
        ExitCode::from(code)
    }
}

/// JSON may hold the control characters from DEL up as they are, and some terminals obey them, so they are escaped too.
pub fn json_line(value: &impl Serialize) -> String {
    let mut line = String::new();
    for c in serde_json::to_string(value).unwrap_or_default().chars() {
        if c.is_control() {
            line.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            line.push(c);
        }
    }
    line + "\n"
}

/// How many columns stdout has. A terminal that does not tell is taken to have 80.
pub fn terminal_width() -> usize {
    console::Term::stdout().size_checked().map_or(80, |(_, columns)| usize::from(columns))
}

/// Formats rows under a line of column headings.
pub fn table_with_header(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines = vec![header.iter().map(|heading| heading.to_string()).collect()];
    lines.extend(rows);
    table(&lines)
}

/// Formats rows with their columns lined up.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Formats a JSON value as a cell of a table.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
