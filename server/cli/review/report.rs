//! Writes a review as text for a person: failures first, then findings as a compiler prints them, and the verdict last.
//!
//! Text from an agent or from the change goes through [`text::visible`], so only this file's own colours reach a terminal.

use super::printer::Notes;
use crate::{
    cli::{
        output,
        terminal::{BOLD, DIM, Layout, code_line},
    },
    host::git,
    model::text,
    reviews::{
        change::Target,
        diff::Side,
        findings::Finding,
        model::{Place, ReviewConfig, Severity},
        summary::{Coverage, Summary, Verdict},
    },
    runs::RunState,
};
use console::Style;
use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

const INDENT: &str = "  ";
const RED: Style = Style::new().red().bold();
const YELLOW: Style = Style::new().yellow().bold();
const GREEN: Style = Style::new().green();

pub struct TextReport<'a> {
    summary: &'a Summary<'a>,
    url: &'a str,
    notes: Notes,
    /// The user's current folder, and the top of the reviewed checkout.
    here: PathBuf,
    checkout: &'a Path,
    has_heading: bool,
    layout: Layout,
}

/// Names the change and both commits, and gives the warnings.
pub fn heading(config: &ReviewConfig, warnings: &[String]) -> Vec<String> {
    let change = &config.change;
    let added: u64 = change.files.iter().map(|file| u64::from(file.added)).sum();
    let removed: u64 = change.files.iter().map(|file| u64::from(file.removed)).sum();
    let mut lines = vec![
        format!("Review of {}", text::visible(&change.title())),
        format!("{} · {}, +{added} -{removed}", config.commits(), text::count(change.files.len(), "file")),
    ];
    lines.extend(warnings.iter().map(|warning| format!("warning: {}", one_line(warning))));
    lines
}

impl<'a> TextReport<'a> {
    pub fn plain(summary: &'a Summary<'a>, url: &'a str, notes: Notes) -> Self {
        let cwd = &summary.review.config.selection.cwd;
        let here = std::env::current_dir().and_then(|folder| folder.canonicalize()).unwrap_or_default();
        let checkout = git::checkout(cwd).unwrap_or(cwd);
        Self { summary, url, notes, here, checkout, has_heading: true, layout: Layout::PLAIN }
    }

    pub fn for_stdout(summary: &'a Summary<'a>, url: &'a str, notes: Notes) -> Self {
        let mut report = Self::plain(summary, url, notes);
        if io::stdout().is_terminal() {
            report.has_heading = !(notes.is_announced && io::stderr().is_terminal());
            report.layout = Layout::of_stdout();
        }
        report
    }

    pub fn whole(&self) -> String {
        let review = self.summary.review;
        let mut sections = Vec::new();
        if self.has_heading {
            let mut lines = heading(&review.config, &review.warnings);
            lines[0] = self.paint(BOLD, &lines[0]);
            sections.push(lines);
        }
        sections.push(self.failures());
        sections.extend(self.summary.findings.iter().filter(|it| it.counts()).map(|it| self.finding(it)));
        sections.extend([self.folded(), self.unread_files(), self.account(), self.verdict()]);
        sections.retain(|lines| !lines.is_empty());
        let sections: Vec<String> = sections.iter().map(|lines| lines.join("\n") + "\n").collect();
        format!("{}{}", if self.has_heading { "" } else { "\n" }, sections.join("\n"))
    }

    /// The failures, a line for each finding that counts, and the verdict.
    pub fn brief(&self) -> String {
        let mut lines = self.failures();
        lines.extend(self.summary.findings.iter().filter(|it| it.counts()).map(|it| self.title(it)));
        lines.extend(self.verdict());
        lines.join("\n")
    }

    fn failures(&self) -> Vec<String> {
        let review = self.summary.review;
        let mut lines = Vec::new();
        for failure in self.summary.failures() {
            lines.extend(self.wrap(&one_line(&failure), "").iter().map(|line| self.paint(Style::new().red(), line)));
        }
        let command = self.paint(BOLD, &format!("convene review resume {}", review.short_id()));
        if review.state == RunState::Paused {
            lines.push(format!("To pay for the rest and go on: {command}"));
        } else if self.summary.can_resume() {
            lines.push(format!("To ask again for only what is missing: {command}"));
        }
        lines
    }

    fn title(&self, finding: &Finding) -> String {
        let style = match finding.severity() {
            Severity::High => RED,
            Severity::Medium => YELLOW,
            Severity::Low => Style::new().cyan().bold(),
        };
        let severity = self.paint(style, &format!("{}:", finding.severity()));
        let title = self.paint(BOLD, &one_line(&finding.lead().title));
        let id = self.paint(DIM, &format!("[{}]", finding.id));
        format!("{}: {severity} {title} {id}", self.paint(BOLD, &self.location(finding.place())))
    }

    fn finding(&self, finding: &Finding) -> Vec<String> {
        let lead = finding.lead();
        let anchor = finding.place().and_then(|place| place.lines.as_ref());
        let mut facts = vec![finding.agreement()];
        facts.extend(finding.novelty().map(str::to_owned));
        match (anchor, &lead.claimed_place) {
            (Some(anchor), _) if anchor.side == Side::Old => facts.push("in lines that the change removes".to_owned()),
            (None, Some(claimed)) => facts.push(format!("names {claimed}, which was not found")),
            _ => {}
        }
        let facts = self.paint(Style::new().cyan(), &one_line(&facts.join(" · ")));
        let mut lines = vec![self.title(finding), format!("{INDENT}{facts}")];

        let digits = anchor.map_or(1, |anchor| anchor.last.to_string().len());
        let gutter = |mark: &str| self.paint(DIM, &format!("{INDENT}{mark:>digits$} │"));
        if let Some(anchor) = anchor {
            for (number, code) in (anchor.first..).zip(&anchor.code) {
                lines.push(format!("{} {}", gutter(&number.to_string()), code_line(code)));
            }
            if anchor.code.len() <= anchor.last.saturating_sub(anchor.first) as usize {
                lines.push(gutter("…"));
            }
        }
        lines.extend(self.wrap(&lead.body, INDENT));

        let mut remarks = Vec::new();
        for report in finding.reports[1..].iter().filter(|report| report.title != lead.title) {
            remarks.push(format!("{}: {}", report.reviewer, report.title));
        }
        if let Some(check) = finding.deciding_check() {
            remarks.push(format!("{} checked it: {}", check.verifier, check.reason));
        }
        for remark in remarks {
            lines.extend(self.wrap(&one_line(&remark), INDENT).iter().map(|line| self.paint(DIM, line)));
        }
        if let Some(suggestion) = finding.suggestion() {
            lines.push(format!("{INDENT}{}", self.paint(GREEN, "Suggestion:")));
            for code in suggestion.lines() {
                lines.push(format!("{} {}", gutter("+"), self.paint(GREEN, &code_line(code))));
            }
        }
        lines
    }

    /// A line for each finding that does not count, and for each of the last review's that is gone.
    fn folded(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for finding in self.summary.findings.iter().filter(|finding| !finding.counts()) {
            let by = finding.deciding_check().map(|check| format!(" by {}", check.verifier)).unwrap_or_default();
            let place = self.location(finding.place());
            let title = &finding.lead().title;
            let reason = finding.reason().unwrap_or_default();
            lines.push(format!("{place}: {}{by}: {title} [{}] · {reason}", finding.state, finding.id));
        }
        for report in &self.summary.gone {
            let path = report.place.as_ref().map_or("no location".to_owned(), |place| self.path(&place.path));
            lines.push(format!("{path}: gone: {}", report.title));
        }
        lines.iter().flat_map(|line| self.wrap_hanging(line)).map(|line| self.paint(DIM, &line)).collect()
    }

    /// Names every file that nobody read, grouped by the reason.
    fn unread_files(&self) -> Vec<String> {
        let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for file in &self.summary.files {
            let label = match file.coverage {
                Coverage::Reviewed(_) => continue,
                Coverage::Skipped(reason) => format!("Skipped ({reason})"),
                Coverage::Unreviewed(_) if self.summary.verdict.is_none() => "Not reviewed yet".to_owned(),
                Coverage::Unreviewed(reason) => format!("Not reviewed ({reason})"),
            };
            groups.entry(label).or_default().push(self.path(file.path));
        }
        groups.iter().flat_map(|(label, paths)| self.wrap(&format!("{label}: {}", paths.join(", ")), "")).collect()
    }

    /// Who reviewed, what it cost, and where to read more.
    fn account(&self) -> Vec<String> {
        let summary = self.summary;
        if summary.review.config.parts.is_empty() {
            return Vec::new();
        }
        let rows = summary.reviewers.iter().map(|it| vec![it.reviewer.name().to_owned(), one_line(&it.line())]);
        let mut lines: Vec<String> = output::table(&rows.collect::<Vec<_>>()).lines().map(str::to_owned).collect();
        lines.extend(self.wrap_hanging(&format!("{} · {}", summary.coverage_line(), summary.spend.line())));
        lines.push(self.url.to_owned());
        if summary.verdict == Some(Verdict::ChangesNeeded) {
            let id = summary.review.short_id();
            if !self.notes.is_fixed_next {
                lines.push(format!("To fix the findings on a new branch: convene implement --from-review {id}"));
            }
            lines.push(format!("If a finding is wrong: convene review dismiss {id} FINDING --reason TEXT"));
        }
        lines.iter().map(|line| self.paint(DIM, line)).collect()
    }

    fn verdict(&self) -> Vec<String> {
        let summary = self.summary;
        let mut lines = Vec::new();
        if self.notes.is_repeat {
            lines.push("This change has been reviewed before, so this cost nothing. --fresh asks again.".to_owned());
        }
        if self.notes.has_changed_since == Some(true) {
            lines.push(self.paint(YELLOW, "The code has changed since this review."));
        }
        lines.extend(summary.comparison().iter().flat_map(|comparison| self.wrap(comparison, "")));
        lines.extend(self.other_target().map(str::to_owned));
        let mut headline = summary.headline();
        let style = match summary.verdict {
            Some(Verdict::Pass) => GREEN.bold(),
            Some(Verdict::ChangesNeeded) => RED,
            Some(Verdict::Incomplete) => YELLOW,
            Some(Verdict::NothingToReview) | None => BOLD,
        };
        if summary.verdict.is_none() {
            lines.push(format!("To wait for the result: convene review show {} --wait", summary.review.short_id()));
        } else if summary.verdict == Some(Verdict::Pass) && summary.findings.iter().any(Finding::counts) {
            headline.push_str(&format!(" (with --fail-on {})", summary.review.config.fail_on));
        }
        lines.push(self.paint(style, &headline));
        lines
    }

    /// What the user may have meant to review, if the change turned out to be empty.
    fn other_target(&self) -> Option<&'static str> {
        let config = &self.summary.review.config;
        if !config.change.files.is_empty() || !config.selection.paths.is_empty() || config.change.head.is_none() {
            return None;
        }
        match config.selection.target {
            Target::Branch | Target::Uncommitted => Some("To review the last commit: convene review --commit HEAD"),
            Target::Staged => Some("To review what is not staged too: convene review --uncommitted"),
            _ => None,
        }
    }

    /// The place in the form that a terminal or an editor can open from the current folder.
    fn location(&self, place: Option<&Place>) -> String {
        match place {
            Some(Place { path, lines: Some(lines) }) => format!("{}:{}", self.path(path), lines.first),
            Some(Place { path, lines: None }) => self.path(path),
            None => "no location".to_owned(),
        }
    }

    fn path(&self, path: &str) -> String {
        text::visible(&path_from(&self.here, self.checkout, path).to_string_lossy())
    }

    fn paint(&self, style: Style, text: &str) -> String {
        self.layout.paint(style, text)
    }

    /// Wraps one entry of a list, with all but its first line indented.
    fn wrap_hanging(&self, entry: &str) -> Vec<String> {
        self.layout.wrap_hanging(&one_line(entry), "", INDENT)
    }

    fn wrap(&self, prose: &str, indent: &str) -> Vec<String> {
        self.layout.wrap(prose, indent)
    }
}

pub fn one_line(prose: &str) -> String {
    text::visible(&prose.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The way from `here` to a file of the checkout. It is the whole path if `here` is outside the checkout.
fn path_from(here: &Path, checkout: &Path, path: &str) -> PathBuf {
    let file = checkout.join(path);
    let mut way_up = PathBuf::new();
    for folder in here.ancestors().take_while(|folder| folder.starts_with(checkout)) {
        if let Ok(way_down) = file.strip_prefix(folder) {
            return way_up.join(way_down);
        }
        way_up.push("..");
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_from_the_current_folder() {
        for (here, expected) in [
            ("/shop", "src/a.js"),
            ("/shop/src", "a.js"),
            ("/shop/docs/api", "../../src/a.js"),
            ("/shop/src/deep", "../a.js"),
            ("/elsewhere", "/shop/src/a.js"),
        ] {
            assert_eq!(path_from(Path::new(here), Path::new("/shop"), "src/a.js"), Path::new(expected));
        }
    }
}
