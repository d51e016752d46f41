//! Renders a review's diff with its findings, and the list of its files.

use super::{
    ReviewSnapshot,
    finding::FindingCard,
    layout::{Layout, Position, ShownFile},
};
use crate::{
    http::view::{
        diff::{DiffRow, language_of},
        render,
    },
    model::{Result, text},
    reviews::{
        change::ChangeKind,
        model::Severity,
        summary::{Coverage, Summary},
    },
    runs::RunState,
};
use askama::Template;

/// The browser highlights a file in blocks of this many rows, each when it comes near the screen.
const ROWS_PER_BLOCK: usize = 200;

#[derive(Template)]
#[template(path = "review/diff.html")]
pub struct Diff<'a> {
    snapshot: &'a ReviewSnapshot,
    summary: &'a Summary<'a>,
    layout: &'a Layout<'a>,
}

/// One file of the diff.
struct Section<'a> {
    index: usize,
    shown: &'a ShownFile<'a>,
    language: String,
    note: Option<String>,
    count: Option<Count>,
    findings: Option<Findings<'a>>,
    blocks: Vec<Vec<Row<'a>>>,
}

struct Row<'a> {
    line: DiffRow<'a>,
    findings: Option<Findings<'a>>,
}

/// The findings at one position.
#[derive(Template)]
#[template(path = "review/findings.html")]
struct Findings<'a> {
    position: Position,
    cards: Vec<FindingCard<'a>>,
}

/// How many findings count in one file, for its heading.
#[derive(Template)]
#[template(path = "review/count.html")]
struct Count {
    file: usize,
    words: String,
}

impl<'a> Diff<'a> {
    pub fn new(snapshot: &'a ReviewSnapshot, summary: &'a Summary<'a>, layout: &'a Layout<'a>) -> Self {
        Self { snapshot, summary, layout }
    }

    /// Renders the elements that come and go between the diff's fixed ones.
    pub fn insertions(&self) -> Result<Vec<String>> {
        let mut parts = Vec::new();
        for findings in self.layout.findings.keys().filter_map(|position| self.findings_at(*position)) {
            parts.push(render(&findings)?);
        }
        for count in (0..self.layout.files.len()).filter_map(|file| self.count_in(file)) {
            parts.push(render(&count)?);
        }
        Ok(parts)
    }

    /// The ids of [`Self::insertions`], by which a page knows which of its own to remove.
    pub fn insertion_ids(&self) -> Vec<String> {
        let counted = (0..self.layout.files.len()).filter(|file| self.count_in(*file).is_some());
        self.layout
            .findings
            .keys()
            .map(|position| position.id())
            .chain(counted.map(|it| format!("count-{it}")))
            .collect()
    }

    fn sections(&self) -> Vec<Section<'a>> {
        let mut sections = Vec::new();
        for (file, shown) in self.layout.files.iter().enumerate() {
            let mut blocks: Vec<Vec<Row>> = Vec::new();
            for (row, line) in shown.lines.iter().enumerate() {
                let position = Position::Line { file, row };
                let row = Row { line: DiffRow::with_id(line, position.anchor()), findings: self.findings_at(position) };
                match blocks.last_mut() {
                    Some(block) if block.len() < ROWS_PER_BLOCK => block.push(row),
                    _ => blocks.push(vec![row]),
                }
            }
            sections.push(Section {
                index: file,
                shown,
                language: language_of(&shown.file.path),
                note: note_on(shown),
                count: self.count_in(file),
                findings: self.findings_at(Position::File { file }),
                blocks,
            });
        }
        sections
    }

    fn outside(&self) -> Option<Findings<'a>> {
        self.findings_at(Position::Outside)
    }

    fn files_left_out(&self) -> usize {
        self.summary.files.len() - self.layout.files.len()
    }

    fn findings_at(&self, position: Position) -> Option<Findings<'a>> {
        let card = |index: &usize| FindingCard::new(self.snapshot, &self.summary.findings[*index], position);
        Some(Findings { position, cards: self.layout.findings.get(&position)?.iter().map(card).collect() })
    }

    fn count_in(&self, file: usize) -> Option<Count> {
        let count = severities_in(self.summary, self.layout, file).len();
        if count == 0 { None } else { Some(Count { file, words: text::count(count, "finding") }) }
    }
}

impl Findings<'_> {
    fn is_row(&self) -> bool {
        matches!(self.position, Position::Line { .. })
    }
}

fn note_on(shown: &ShownFile) -> Option<String> {
    match (shown.file.omission, shown.file.kind) {
        (Some(omission), _) if omission.is_skipped() => Some(format!("skipped: {}", omission.reason())),
        (Some(omission), _) => Some(format!("not reviewed: {}", omission.reason())),
        (None, ChangeKind::Added) => Some("new".to_owned()),
        (None, ChangeKind::Deleted) => Some("deleted".to_owned()),
        (None, ChangeKind::Modified | ChangeKind::Renamed) => None,
    }
}

/// The severity of each finding that counts in a file.
fn severities_in(summary: &Summary, layout: &Layout, file: usize) -> Vec<Severity> {
    let findings = layout.findings_in(file).map(|index| &summary.findings[index]);
    findings.filter(|finding| finding.counts()).map(|finding| finding.severity()).collect()
}

#[derive(Template)]
#[template(path = "review/file-list.html")]
pub struct FileList<'a> {
    title: String,
    added: u64,
    removed: u64,
    folders: Vec<Folder<'a>>,
}

struct Folder<'a> {
    /// It is empty for the top of the checkout.
    path: &'a str,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    index: usize,
    name: &'a str,
    mark: Mark,
}

enum Mark {
    Findings { count: usize, gravest: Severity },
    Clean,
    Skipped,
    Unreviewed,
    Pending,
}

impl<'a> FileList<'a> {
    pub fn new(summary: &Summary, layout: &Layout<'a>) -> Self {
        let is_running = summary.review.state == RunState::Running;
        let mut folders: Vec<Folder> = Vec::new();
        for (index, shown) in layout.files.iter().enumerate() {
            let severities = severities_in(summary, layout, index);
            let mark = match (severities.iter().max(), shown.coverage) {
                (Some(gravest), _) => Mark::Findings { count: severities.len(), gravest: *gravest },
                (None, Coverage::Skipped(_)) => Mark::Skipped,
                (None, _) if is_running => Mark::Pending,
                (None, Coverage::Reviewed(_)) => Mark::Clean,
                (None, Coverage::Unreviewed(_)) => Mark::Unreviewed,
            };
            let file = shown.file;
            let (path, name) = file.path.rsplit_once('/').unwrap_or(("", &file.path));
            let entry = Entry { index, name, mark };
            match folders.last_mut() {
                Some(folder) if folder.path == path => folder.entries.push(entry),
                _ => folders.push(Folder { path, entries: vec![entry] }),
            }
        }
        let files = &summary.review.config.change.files;
        Self {
            title: text::count(files.len(), "file"),
            added: files.iter().map(|file| u64::from(file.added)).sum(),
            removed: files.iter().map(|file| u64::from(file.removed)).sum(),
            folders,
        }
    }
}
