//! Renders one finding: who found it, its code, a suggested change, each reviewer's own words, and the owner's forms.

use super::{ReviewSnapshot, layout::Position};
use crate::{
    http::view::{
        Avatar,
        diff::{DiffRow, language_of},
        inline, markdown,
    },
    reviews::{
        diff::{Line, LineKind, Side},
        findings::{Finding, State},
        model::{Judgement, Lines},
    },
};
use askama::Template;

#[derive(Template)]
#[template(path = "review/finding.html")]
pub struct FindingCard<'a> {
    snapshot: &'a ReviewSnapshot,
    finding: &'a Finding<'a>,
    position: Position,
    /// Names the card's elements. A finding's id may change while reviewers answer, but its first report stays.
    key: usize,
}

/// What one agent said of the finding. The title and the body are HTML.
struct Words<'a> {
    avatar: Avatar,
    agent: &'a str,
    stance: String,
    title: String,
    body: String,
    /// The reviewer's suggestion, unless it is the one that the card shows.
    suggestion: Option<&'a str>,
}

impl<'a> FindingCard<'a> {
    pub fn new(snapshot: &'a ReviewSnapshot, finding: &'a Finding<'a>, position: Position) -> Self {
        let mut reports = snapshot.review.data.reports.iter();
        let key = reports.position(|report| finding.reports.iter().any(|own| std::ptr::eq(*own, report)));
        Self { snapshot, finding, position, key: key.unwrap_or_default() }
    }

    /// A form names a finding by its id, so there is none for as long as the findings may be renumbered.
    fn has_forms(&self) -> bool {
        self.snapshot.context.is_owner && !self.snapshot.review.may_renumber()
    }

    fn title(&self) -> String {
        inline(&self.finding.lead().title)
    }

    fn body(&self) -> String {
        markdown::render(&self.finding.lead().body, &[])
    }

    fn finders(&self) -> Vec<Avatar> {
        self.finding.reviewers().into_iter().map(|name| self.snapshot.avatar(name)).collect()
    }

    fn confirmer(&self) -> Option<Avatar> {
        let check = self.finding.deciding_check()?;
        if check.judgement == Judgement::Confirmed { Some(self.snapshot.avatar(&check.verifier)) } else { None }
    }

    fn agreement(&self) -> String {
        if self.finding.state != State::Agreed {
            return self.finding.agreement();
        }
        format!("{} of {} agree", self.finding.reviewers().len(), self.snapshot.review.config.reviewers.len())
    }

    /// Says where the finding is, unless the line above it says all.
    fn whereabouts(&self) -> Option<String> {
        let Some(place) = self.finding.place() else {
            return Some(match self.finding.reports.iter().find_map(|report| report.claimed_place.as_ref()) {
                Some(claimed) => format!("The reviewer named {claimed}, which does not exist."),
                None => "The reviewer named no place.".to_owned(),
            });
        };
        match (self.position, &place.lines) {
            (Position::Outside, None) => Some(place.path.clone()),
            (Position::Outside, Some(lines)) => Some(format!("{}, {}", place.path, line_numbers(lines))),
            (Position::File { .. }, None) => Some("About the file as a whole".to_owned()),
            (Position::File { .. }, Some(lines)) => Some(format!("Not in the diff below: {}", line_numbers(lines))),
            (Position::Line { .. }, Some(lines)) if lines.first < lines.last => {
                Some(format!("About {}", line_numbers(lines)))
            }
            (Position::Line { .. }, _) => None,
        }
    }

    /// Says, as HTML, who set the finding aside and why.
    fn ruling(&self) -> String {
        match (self.finding.dismissal, self.finding.deciding_check()) {
            (Some(ruling), _) => {
                let when = if ruling.review == self.snapshot.review.id { "" } else { ", from an earlier review" };
                format!("Reason{when}: {}", inline(ruling.reason.as_deref().unwrap_or_default()))
            }
            (None, Some(check)) => inline(&format!("By {}: {}", check.verifier, check.reason)),
            (None, None) => String::new(),
        }
    }

    fn lines(&self) -> Option<&'a Lines> {
        self.finding.place()?.lines.as_ref()
    }

    fn language(&self) -> String {
        self.finding.place().map(|place| language_of(&place.path)).unwrap_or_default()
    }

    /// The finding's own code, if the diff does not show it.
    fn excerpt(&self) -> Vec<Line> {
        let Some(lines) = self.lines() else { return Vec::new() };
        if matches!(self.position, Position::Line { .. }) {
            return Vec::new();
        }
        let line = |(text, number): (&String, u32)| match lines.side {
            Side::Old => Line { kind: LineKind::Removed, old: Some(number), new: None, text: text.clone() },
            Side::New => Line { kind: LineKind::Context, old: None, new: Some(number), text: text.clone() },
        };
        lines.code.iter().zip(lines.first..=lines.last).map(line).collect()
    }

    fn suggested_change(&self) -> Vec<Line> {
        let replaced = self.lines().filter(|lines| lines.side == Side::New);
        self.finding.suggestion().map(|suggestion| replacement(replaced, suggestion)).unwrap_or_default()
    }

    fn words(&self) -> Vec<Words<'a>> {
        let mut words = Vec::new();
        for report in self.finding.reports.iter().copied() {
            words.push(Words {
                avatar: self.snapshot.avatar(&report.reviewer),
                agent: &report.reviewer,
                stance: report.severity.to_string(),
                title: inline(&report.title),
                body: markdown::render(&report.body, &[]),
                suggestion: report.suggestion.as_deref().filter(|it| Some(*it) != self.finding.suggestion()),
            });
        }
        for check in self.finding.checks.iter().copied() {
            words.push(Words {
                avatar: self.snapshot.avatar(&check.verifier),
                agent: &check.verifier,
                stance: format!("as verifier: {}", check.judgement),
                title: String::new(),
                body: markdown::render(&check.reason, &[]),
                suggestion: None,
            });
        }
        words
    }
}

fn line_numbers(lines: &Lines) -> String {
    let version = if lines.side == Side::Old { "removed " } else { "" };
    if lines.first == lines.last {
        format!("{version}line {}", lines.first)
    } else {
        format!("{version}lines {} to {}", lines.first, lines.last)
    }
}

/// The diff from some lines to their suggested replacement. What both begin and end with is shown as unchanged.
fn replacement(replaced: Option<&Lines>, suggestion: &str) -> Vec<Line> {
    let old: Vec<&str> = replaced.iter().flat_map(|lines| &lines.code).map(String::as_str).collect();
    let new: Vec<&str> = suggestion.lines().collect();
    let unseen = replaced.map_or(0, |lines| (lines.first..=lines.last).count().saturating_sub(old.len()));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = if unseen == 0 { from_end.take_while(|(a, b)| a == b).count() } else { 0 };

    let mut diff = Vec::new();
    let mut add = |kind: LineKind, texts: &[&str]| {
        diff.extend(texts.iter().map(|text| Line { kind, old: None, new: None, text: (*text).to_owned() }));
    };
    add(LineKind::Context, &old[..start]);
    add(LineKind::Removed, &old[start..old.len() - end]);
    if unseen > 0 {
        add(LineKind::Heading, &[&format!("and the next {unseen}")]);
    }
    add(LineKind::Added, &new[start..new.len() - end]);
    add(LineKind::Context, &old[old.len() - end..]);
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_is_shown_as_a_diff() {
        let cases = [
            (3, "a b c", "a\nx\nc", " a|-b|+x| c"),
            (2, "a a", "a", " a|-a"),
            (1, "a", "a\na\n", " a|+a"),
            (1, "a", "", "-a"),
            (9, "a b", "x\nb", "-a|-b|@and the next 7|+x|+b"),
        ];
        for (last, code, suggestion, expected) in cases {
            let lines = Lines { side: Side::New, first: 1, last, code: code.split(' ').map(String::from).collect() };
            let mark = |line: &Line| match line.kind {
                LineKind::Heading => '@',
                LineKind::Context => ' ',
                LineKind::Added => '+',
                LineKind::Removed => '-',
            };
            let shown: Vec<String> =
                replacement(Some(&lines), suggestion).iter().map(|it| format!("{}{}", mark(it), it.text)).collect();
            assert_eq!(shown.join("|"), expected);
        }
    }
}
