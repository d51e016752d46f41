//! Renders what a project's page says of the checkout's own change.

use crate::{
    model::{Result, text},
    reviews::freeze::Outline,
};
use askama::Template;

#[derive(Template)]
#[template(path = "home/checkout.html")]
pub struct CheckoutFacts {
    pub outline: Result<Outline>,
}

fn is_unchanged(outline: &Outline) -> bool {
    outline.commits + outline.uncommitted_files == 0
}

/// Says how far the checkout is from its base, as in `3 commits ahead of main · 2 uncommitted files`.
fn distance(outline: &Outline) -> String {
    let uncommitted = match outline.uncommitted_files {
        0 => "nothing uncommitted".to_owned(),
        files => text::count(files, "uncommitted file"),
    };
    match (&outline.against, outline.commits) {
        (None, _) => uncommitted,
        (Some(base), 0) => format!("no commits ahead of {base} · {uncommitted}"),
        (Some(base), commits) => format!("{} ahead of {base} · {uncommitted}", text::count(commits, "commit")),
    }
}
