//! The hidden lines by which a pull request itself records what has been posted on it.
//!
//! Nothing is recorded locally, so a crash leaves nothing to repair, and another machine sees the same. Markers count only
//! at the very start of a comment, where no agent's text ever is. Every later version must be able to read them.

use crate::{
    host::github::Redactor,
    model::{id, text},
    reviews::{
        diff::Side,
        findings::Finding,
        merge,
        model::{Lines, Place, Report, Severity},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::json;

const OPENING: &str = "<!-- convene ";
const CLOSING: &str = " -->";
/// What could end the HTML comment, or be taken for markup, is percent-encoded. JSON's own escapes will not do, since an
/// old `gh` garbles a comment that has one.
const ENCODED: [(&str, &str); 9] = [
    ("%", "%25"),
    ("\\", "%5C"),
    ("--", "%2D%2D"),
    ("<", "%3C"),
    (">", "%3E"),
    ("@", "%40"),
    ("&", "%26"),
    ("`", "%60"),
    ("[", "%5B"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Marker {
    /// The digest of a verdict and of what it was about.
    Verdict(String),
    Finding(PostedFinding),
}

/// Enough of a finding to recognise it when another reviewer reports it in other words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PostedFinding {
    key: String,
    title: String,
    body: String,
    path: Option<String>,
    side: Side,
    first: u32,
    last: u32,
    code: Vec<String>,
}

impl Marker {
    pub fn of(finding: &Finding, redactor: &Redactor) -> Self {
        Self::Finding(PostedFinding::new(finding.lead(), finding.place(), redactor))
    }

    /// The markers at the start of a comment.
    pub fn read(comment: &str) -> Vec<Self> {
        let hidden = comment.lines().map_while(|line| line.strip_prefix(OPENING)?.strip_suffix(CLOSING));
        let decode = |text: &str| ENCODED.iter().rfold(text.to_owned(), |text, (raw, code)| text.replace(code, raw));
        hidden.filter_map(|text| serde_json::from_str(&decode(text)).ok()).collect()
    }

    /// The marker as a line of a comment.
    pub fn line(&self) -> String {
        let json = serde_json::to_string(self).unwrap_or_default();
        let text = ENCODED.iter().fold(json, |text, (raw, code)| text.replace(raw, code));
        format!("{OPENING}{text}{CLOSING}\n")
    }
}

/// The findings that no marker stands for.
pub fn not_yet_posted<'a, 'r>(
    findings: &'a [Finding<'r>],
    markers: &[Marker],
    redactor: &Redactor,
) -> Vec<&'a Finding<'r>> {
    let keys: Vec<Vec<String>> = findings.iter().map(|it| it.reports.iter().copied().map(key).collect()).collect();
    let mut is_posted = vec![false; findings.len()];
    // A marker that is one of these very findings must not also be taken for a similar one.
    let mut from_other_reviews = Vec::new();
    for marker in markers {
        let Marker::Finding(posted) = marker else { continue };
        match keys.iter().position(|keys| keys.contains(&posted.key)) {
            Some(index) => is_posted[index] = true,
            None => from_other_reviews.push(posted.report()),
        }
    }
    if !from_other_reviews.is_empty() {
        // Code that a marker has shortened or redacted equals only code that has been treated alike.
        let abridge = |report: &&Report| PostedFinding::new(report, report.place.as_ref(), redactor).report();
        let abridged: Vec<Vec<Report>> = findings.iter().map(|it| it.reports.iter().map(abridge).collect()).collect();
        let current: Vec<Vec<&Report>> = abridged.iter().map(|reports| reports.iter().collect()).collect();
        let earlier: Vec<Vec<&Report>> = from_other_reviews.iter().map(|report| vec![report]).collect();
        for (is_posted, matches) in is_posted.iter_mut().zip(merge::recognise(&current, &earlier)) {
            *is_posted |= !matches.is_empty();
        }
    }
    findings.iter().zip(is_posted).filter(|(_, is_posted)| !is_posted).map(|(finding, _)| finding).collect()
}

fn key(report: &Report) -> String {
    let place = report.place.as_ref().map(Place::label);
    id::sha256_json(json!([report.title, report.body, place]))[..16].to_owned()
}

impl PostedFinding {
    fn new(report: &Report, place: Option<&Place>, redactor: &Redactor) -> Self {
        let shortened = |text: &str, limit| text::head(&redactor.redact(text), limit);
        let mut posted = Self {
            key: key(report),
            title: shortened(&report.title, 200),
            body: shortened(&report.body, 800),
            path: place.map(|place| place.path.clone()),
            ..Self::default()
        };
        if let Some(lines) = place.and_then(|place| place.lines.as_ref()) {
            posted.side = lines.side;
            posted.first = lines.first;
            posted.last = lines.last;
            posted.code = lines.code.iter().take(8).map(|line| shortened(line, 120)).collect();
        }
        posted
    }

    fn report(&self) -> Report {
        let lines = Lines { side: self.side, first: self.first, last: self.last, code: self.code.clone() };
        Report {
            reviewer: String::new(),
            title: self.title.clone(),
            body: self.body.clone(),
            severity: Severity::Medium,
            place: self.path.clone().map(|path| Place { path, lines: Some(lines).filter(|lines| lines.first > 0) }),
            claimed_place: None,
            suggestion: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_is_read_only_at_the_start_of_a_comment() {
        let marker = Marker::Verdict("---> @ann\n\\<b> %40".into());
        let line = marker.line();
        assert_eq!(line.matches(['>', '@', '\\', '\n']).count(), 2, "{line}");
        assert_eq!(line.matches("--").count(), 2, "{line}");
        let edited_on_the_web = format!("<!-- convene {{\"newer\":1}} -->\n{line}\nText").replace('\n', "\r\n");
        assert_eq!(Marker::read(&edited_on_the_web), [marker]);
        for forged in [format!("Text\n{line}"), format!("> {line}"), format!("\n{line}")] {
            assert_eq!(Marker::read(&forged), []);
        }
    }
}
