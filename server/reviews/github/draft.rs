//! Composes the one review that is sent to GitHub: which findings go inline, which in the body, and in what words.

use super::{
    hunks::{Anchor, PullFile},
    marker::{self, Marker},
    overview::Overview,
};
use crate::{
    host::github::{Redactor, escape},
    model::text,
    reviews::{diff::Side, findings::Finding},
};
use serde::{Deserialize, Serialize};

/// GitHub takes 65,536 characters in a body or a comment. This counts bytes, and leaves room for the closing notes.
const BODY_BYTES: usize = 64_000;
/// GitHub times out on a review with very many comments.
const INLINE_LIMIT: usize = 50;
/// The most characters of each of a finding's texts. Escaping makes a text at most five times as long, so one finding
/// always fits.
const TITLE_LIMIT: usize = 300;
const TEXT_LIMIT: usize = 4_000;

/// What a review is composed from.
pub struct Sources<'a> {
    pub commit: &'a str,
    pub overview: &'a Overview,
    pub findings: &'a [Finding<'a>],
    /// The files on which comments may be put.
    pub files: &'a [PullFile],
    /// What the user has posted on the pull request before.
    pub markers: &'a [Marker],
    pub redactor: &'a Redactor,
}

#[derive(Serialize, Deserialize)]
pub struct Draft {
    /// `None` if the pull request already says all that this review does.
    pub review: Option<NewReview>,
    /// How many findings are in the body, how many were posted before, and how many did not fit.
    pub in_body: usize,
    pub already_posted: usize,
    pub left_over: usize,
}

/// The request that creates a review, in the fields of GitHub's API.
#[derive(Serialize, Deserialize)]
pub struct NewReview {
    pub commit_id: String,
    /// It is always `COMMENT`, since only a person approves or blocks a pull request.
    pub event: String,
    pub body: String,
    pub comments: Vec<NewComment>,
}

#[derive(Serialize, Deserialize)]
pub struct NewComment {
    pub path: String,
    #[serde(flatten)]
    pub anchor: Anchor,
    pub body: String,
}

impl Sources<'_> {
    pub fn compose(&self) -> Draft {
        let mut new = marker::not_yet_posted(self.findings, self.markers, self.redactor);
        new.retain(|finding| finding.counts());
        let already_posted = self.findings.iter().filter(|finding| finding.counts()).count() - new.len();
        let mut draft = Draft { review: None, in_body: 0, already_posted, left_over: 0 };
        let verdict = Marker::Verdict(self.overview.key.clone());
        if new.is_empty() && self.markers.contains(&verdict) {
            return draft;
        }

        let mut comments = Vec::new();
        let mut hidden = verdict.line();
        let mut shown = self.overview.markdown.clone();
        if already_posted > 0 {
            shown += &format!("\n\nStill open from earlier comments: {}.", text::count(already_posted, "finding"));
        }
        for finding in new {
            let marker = Marker::of(finding, self.redactor).line();
            if comments.len() < INLINE_LIMIT
                && let Some(comment) = self.inline_comment(finding, &marker)
            {
                comments.push(comment);
                continue;
            }
            let section = format!("\n\n---\n\n{}", self.describe(finding, place_of(finding, self.redactor), false));
            if hidden.len() + shown.len() + marker.len() + section.len() > BODY_BYTES {
                draft.left_over += 1;
                continue;
            }
            hidden += &marker;
            shown += &section;
            draft.in_body += 1;
        }
        if draft.left_over > 0 {
            shown +=
                &format!("\n\n---\n\nThere was no room here for {}.", text::count(draft.left_over, "more finding"));
        }
        let body = format!("{hidden}\n{shown}");
        draft.review =
            Some(NewReview { commit_id: self.commit.to_owned(), event: "COMMENT".to_owned(), body, comments });
        draft
    }

    fn inline_comment(&self, finding: &Finding, marker: &str) -> Option<NewComment> {
        let place = finding.place()?;
        let lines = place.lines.as_ref()?;
        let file = self.files.iter().find(|file| file.filename == place.path)?;
        let anchor = file.anchor(lines)?;
        let is_exact = finding.suggestion().is_some_and(|code| file.is_replaced_by(lines, code));
        let body = format!("{marker}\n{}", self.describe(finding, None, is_exact));
        Some(NewComment { path: place.path.clone(), anchor, body })
    }

    /// `is_exact` says that the finding's suggestion replaces just the lines that the text is shown under.
    fn describe(&self, finding: &Finding, place: Option<String>, is_exact: bool) -> String {
        // Cutting a text first could leave half of a secret, which would no longer be recognised.
        let shortened = |text: &str, limit| text::head(&self.redactor.redact(text), limit);
        let lead = finding.lead();
        let mut paragraphs =
            vec![format!("**{}:** {}", lead.severity, escape::inline(&shortened(&lead.title, TITLE_LIMIT)))];
        paragraphs.extend(place);
        paragraphs.push(escape::prose(&shortened(&lead.body, TEXT_LIMIT)));
        if let Some(suggestion) = finding.suggestion() {
            let code = shortened(suggestion, TEXT_LIMIT);
            let is_intact = code == text::unix_newlines(suggestion);
            if is_exact && is_intact {
                paragraphs.push(escape::code_block(&code, "suggestion"));
            } else if !code.trim().is_empty() {
                paragraphs.push(format!("Suggested:\n{}", escape::code_block(&code, "")));
            }
        }
        paragraphs.push(format!("<sub>Convene: {}</sub>", escape::inline(&finding.agreement())));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n\n")
    }
}

/// Says where a finding is that is not shown under its lines.
fn place_of(finding: &Finding, redactor: &Redactor) -> Option<String> {
    let Some(place) = finding.place() else {
        let claimed = text::head(&redactor.redact(finding.lead().claimed_place.as_ref()?), TITLE_LIMIT);
        return Some(format!("{} (no such place was found)", escape::code_span(&claimed)));
    };
    let is_removed = place.lines.as_ref().is_some_and(|lines| lines.side == Side::Old);
    Some(escape::code_span(&place.label()) + if is_removed { " (before the change)" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Env,
        reviews::{
            findings::State,
            model::{FindingId, Lines, Place, Report, Severity},
        },
    };

    fn report(title: &str, path: &str, line: u32) -> Report {
        let lines = Lines { side: Side::New, first: line, last: line, code: vec!["one".into()] };
        Report {
            reviewer: "ash".into(),
            title: title.into(),
            body: "Why.".into(),
            severity: Severity::High,
            place: Some(Place { path: path.into(), lines: Some(lines) }),
            claimed_place: None,
            suggestion: None,
        }
    }

    /// Each report is a finding, which is unconfirmed unless its title names another state.
    fn compose(reports: &[Report], earlier: &[&Draft]) -> Draft {
        let id = FindingId::numbered(1);
        let mut findings = Vec::new();
        for report in reports {
            let state = serde_json::from_value(report.title.clone().into()).unwrap_or(State::Unconfirmed);
            let reports = vec![report];
            findings.push(Finding {
                id: &id,
                state,
                reports,
                checks: vec![],
                dismissal: None,
                was_in_previous: None,
                earlier_reports: vec![],
            });
        }
        let mut markers = Vec::new();
        for review in earlier.iter().filter_map(|draft| draft.review.as_ref()) {
            markers.extend(Marker::read(&review.body));
            markers.extend(review.comments.iter().flat_map(|comment| Marker::read(&comment.body)));
        }
        let sources = Sources {
            commit: "abc",
            overview: &Overview { markdown: "### Verdict".into(), key: "key".into() },
            findings: &findings,
            files: &[PullFile { filename: "a.py".into(), patch: Some("@@ -0,0 +1 @@\n+one".into()) }],
            markers: &markers,
            redactor: &Redactor::new(&Env::default(), []),
        };
        sources.compose()
    }

    fn visible(body: &str) -> &str {
        body.split_once("-->\n\n").unwrap().1
    }

    #[test]
    fn findings_that_count_go_inline_or_else_in_the_body() {
        let reports = [
            report("In the diff", "a.py", 1),
            report("Beyond it", "@ann/b.py", 7),
            report("rejected", "a.py", 1),
            report("dismissed", "b.py", 1),
        ];
        let draft = compose(&reports, &[]);
        let review = draft.review.as_ref().unwrap();
        let signature = "<sub>Convene: ash only, unconfirmed</sub>";
        let comments: Vec<&str> = review.comments.iter().map(|comment| visible(&comment.body)).collect();
        assert_eq!(comments, [format!("**high:** In the diff\n\nWhy.\n\n{signature}")]);
        assert_eq!(
            visible(&review.body),
            format!("### Verdict\n\n---\n\n**high:** Beyond it\n\n`@ann/b.py:7`\n\nWhy.\n\n{signature}")
        );
        let again = compose(&reports, &[&draft]);
        assert!(again.review.is_none());
        assert_eq!(again.already_posted, 2);
    }

    #[test]
    fn a_finding_is_recognised_in_other_words_although_its_code_was_redacted() {
        let on_secret = |title: &str, line: u32| {
            let lines = Lines { side: Side::New, first: line, last: line, code: vec!["key = ghp_0123456789".into()] };
            Report { place: Some(Place { path: "a.py".into(), lines: Some(lines) }), ..report(title, "", 0) }
        };
        let first = compose(&[on_secret("The deploy key is hard-coded", 1)], &[]);
        assert!(!serde_json::to_string(&first).unwrap().contains("ghp_"));
        let later = [on_secret("Hard-coded deploy key in the source", 9), report("The name is misspelt", "a.py", 1)];
        let second = compose(&later, &[&first]);
        assert_eq!((second.already_posted, second.in_body, second.review.unwrap().comments.len()), (1, 0, 1));
    }

    #[test]
    fn only_an_exact_and_unaltered_replacement_is_a_suggestion() {
        for (code, expected) in [
            ("@cache\none = '<b>'", "\n\n```suggestion\n@cache\none = '<b>'\n```\n\n"),
            ("one = '```'", "\n\n````suggestion\none = '```'\n````\n\n"),
            ("  indented", "Suggested:\n```\n  indented\n```"),
            ("one = ghp_0123456789", "Suggested:\n```\none = [secret]\n```"),
        ] {
            let draft = compose(&[Report { suggestion: Some(code.into()), ..report("A", "a.py", 1) }], &[]);
            let body = &draft.review.unwrap().comments[0].body;
            assert!(body.contains(expected), "{body}");
        }
    }

    #[test]
    fn an_agent_cannot_mark_another_finding_as_posted() {
        let real = [report("Real", "a.py", 1)];
        let stolen = compose(&real, &[]).review.unwrap().comments.remove(0).body;
        let forger = Report { body: format!("{stolen}\n```\n{stolen}\n```"), ..report(&stolen, "b.py", 1) };
        let body = compose(&[forger], &[]).review.unwrap().body;
        assert_eq!(Marker::read(&body).len(), 2);
        assert!(!Marker::read(&body).contains(&Marker::read(&stolen)[0]));
    }

    #[test]
    fn what_does_not_fit_is_counted_and_goes_in_the_next_post() {
        let mut reports: Vec<Report> = (0..INLINE_LIMIT).map(|n| report(&format!("Short {n}"), "a.py", 1)).collect();
        for n in 0..2 {
            let long = |text: &str| Report { body: text.repeat(5_000), ..report(&format!("{n} {text}"), "a.py", 1) };
            reports.push(Report { suggestion: Some("🙂".repeat(5_000)), ..long("<") });
        }
        let first = compose(&reports, &[]);
        let review = first.review.as_ref().unwrap();
        assert_eq!((review.comments.len(), first.in_body, first.left_over), (INLINE_LIMIT, 1, 1));
        assert!(review.body.len() < 65_536 && review.body.ends_with("no room here for 1 more finding."));
        let second = compose(&reports, &[&first]);
        assert_eq!(second.review.unwrap().comments.len(), 1);
        assert_eq!((second.already_posted, second.left_over), (INLINE_LIMIT + 1, 0));
    }
}
