//! Writes the opening of a posted review: the verdict, what went wrong, and what was not reviewed.

use super::hunks::PullFile;
use crate::{
    host::github::escape,
    model::{Error, id, text},
    reviews::{
        findings::State,
        summary::{Coverage, Summary},
    },
    runs::RunState,
};
use serde_json::json;

/// A list of files is cut short beyond this, so that the findings have room.
const FILE_LIST_BYTES: usize = 4_000;

pub struct Overview {
    pub markdown: String,
    /// Two overviews with the same key say the same of the same commit, whoever made them.
    pub key: String,
}

impl Overview {
    pub fn of(summary: &Summary, commit: &str, files: &[PullFile]) -> Self {
        let config = &summary.review.config;
        let mut unreviewed = Vec::new();
        let mut skipped = Vec::new();
        for file in &summary.files {
            match file.coverage {
                Coverage::Reviewed(_) => {}
                Coverage::Unreviewed(reason) => unreviewed.push(list_item(file.path, reason)),
                // Any other skipped file, such as an untracked secret, is known only to this machine.
                Coverage::Skipped(reason) if files.iter().any(|it| it.filename == file.path) => {
                    skipped.push(list_item(file.path, reason));
                }
                Coverage::Skipped(_) => {}
            }
        }
        for file in files.iter().filter(|file| config.change.file(&file.filename).is_none()) {
            unreviewed.push(list_item(&file.filename, "outside the reviewed change"));
        }
        let failures = failures(summary);
        let key = id::sha256_json(json!([commit, summary.verdict, failures, unreviewed]))[..16].to_owned();

        let mut paragraphs = vec![format!("### {}", summary.headline())];
        paragraphs.extend(failures);
        paragraphs.push(scope(summary, commit));
        paragraphs.extend(file_list("Not reviewed", &unreviewed));
        paragraphs.extend(file_list("Skipped", &skipped));
        Self { markdown: paragraphs.join("\n\n"), key }
    }
}

/// A vendor's own message may name an account or a plan, so only the kind of a failure is posted.
fn failures(summary: &Summary) -> Vec<String> {
    let cause = |error: &Error| error.kind.to_string().replace('_', " ");
    let mut sentences = Vec::new();
    if summary.review.state != RunState::Finished {
        sentences.push("The review stopped before its end.".to_owned());
    }
    for progress in &summary.reviewers {
        let name = escape::inline(progress.reviewer.name());
        if let Some(error) = &progress.failure {
            let extent = if progress.parts_covered == 0 { "nothing" } else { "only part of the change" };
            sentences.push(format!("{name} failed ({}), and covers {extent}.", cause(error)));
        }
        if let Some(error) = &progress.verify_failure {
            sentences.push(format!("{name} failed to verify findings ({}).", cause(error)));
        }
    }
    sentences
}

/// Says who reviewed which commits, and how many findings are left out.
fn scope(summary: &Summary, commit: &str) -> String {
    let short = |commit: &str| commit.chars().take(7).collect::<String>();
    let mut scope = format!("Convene reviewed {}", short(commit));
    if let Some(base) = &summary.review.config.change.base {
        scope += &format!(" against {}", short(base));
    }
    let answered = summary.reviewers.iter().filter(|progress| progress.parts_covered > 0);
    let names: Vec<String> = answered.map(|progress| escape::inline(progress.reviewer.name())).collect();
    if !names.is_empty() {
        scope += &format!(" with {}", names.join(", "));
    }
    scope.push('.');
    for state in [State::Rejected, State::Dismissed] {
        let count = summary.findings.iter().filter(|finding| finding.state == state).count();
        if count > 0 {
            scope += &format!(" Left out: {}.", text::count(count, &format!("{state} finding")));
        }
    }
    scope
}

fn list_item(path: &str, reason: &str) -> String {
    format!("- {} ({reason})", escape::code_span(path))
}

fn file_list(heading: &str, items: &[String]) -> Option<String> {
    if items.is_empty() {
        return None;
    }
    let mut list = format!("**{heading}:**");
    for (index, item) in items.iter().enumerate() {
        if list.len() + item.len() > FILE_LIST_BYTES {
            return Some(format!("{list}\n- and {} more", items.len() - index));
        }
        list = format!("{list}\n{item}");
    }
    Some(list)
}
