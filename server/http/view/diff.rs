//! Renders the lines of a diff as the rows of a table, for the pages of jobs and of reviews.

use crate::{
    model::text,
    reviews::diff::{Line, LineKind},
};
use askama::Template;

/// How many characters of a line are shown. A minified file can have megabytes on one.
const LINE_LIMIT: usize = 2000;

#[derive(Template)]
#[template(path = "parts/diff-row.html")]
pub struct DiffRow<'a> {
    line: &'a Line,
    id: Option<String>,
}

impl<'a> DiffRow<'a> {
    pub fn new(line: &'a Line) -> Self {
        Self { line, id: None }
    }

    /// A row that other elements can be placed after.
    pub fn with_id(line: &'a Line, id: String) -> Self {
        Self { line, id: Some(id) }
    }

    fn class(&self) -> &'static str {
        match self.line.kind {
            LineKind::Heading => "hunk",
            LineKind::Context => "same",
            LineKind::Added => "added",
            LineKind::Removed => "removed",
        }
    }

    /// Control characters are spelt out, since some would make the code read otherwise than it runs.
    fn text(&self) -> String {
        text::visible(&text::head(&self.line.text, LINE_LIMIT))
    }
}

/// The name by which the browser's highlighter may know a file's language: its extension, or else the whole name.
pub fn language_of(path: &str) -> String {
    path.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase()
}
