//! View links, each of which reads one room or run until it is revoked or the server stops.

use super::same;
use crate::{
    host::lock,
    http::Subject,
    model::{Error, ErrorKind, Result, id},
};
use axum::{
    extract::FromRequestParts,
    http::{Method, request::Parts},
};
use std::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

/// Whom a page is rendered for. Every link on it begins with `base`, so a guest is never shown the owner's secret.
#[derive(Clone)]
pub struct Reader {
    pub base: String,
    /// The one subject that a guest may read. The owner has `None`.
    pub only: Option<Subject>,
    pub revoked: CancellationToken,
}

impl Reader {
    pub fn new(secret: &str, only: Option<Subject>) -> Self {
        Self { base: format!("/s/{secret}"), only, revoked: CancellationToken::new() }
    }

    pub fn is_owner(&self) -> bool {
        self.only.is_none()
    }

    pub fn may_read(&self, subject: &Subject) -> Result<()> {
        if self.only.as_ref().is_none_or(|only| only == subject) { Ok(()) } else { Err(refusal()) }
    }

    /// Lets a guest request only its page, that page's export, and the stream, which checks its own subject.
    pub(super) fn may_request(&self, method: &Method, path: &str) -> Result<()> {
        let Some(page) = self.only.as_ref().map(Subject::path) else { return Ok(()) };
        let is_own = page.is_some_and(|page| matches!(path.strip_prefix(&page), Some("" | "/export")));
        if method.is_safe() && (is_own || ["/stream", "/ping"].contains(&path)) { Ok(()) } else { Err(refusal()) }
    }
}

fn refusal() -> Error {
    Error::new(ErrorKind::Forbidden, "This link shows one page, and changes nothing.")
        .hint("If this is your own machine, `convene open` opens the whole atlas.")
}

impl<S: Sync> FromRequestParts<S> for Reader {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(refusal)
    }
}

/// The view links that have been given out.
#[derive(Default)]
pub struct Views(Mutex<Vec<Reader>>);

impl Views {
    /// Makes a link for the subject, unless it has one.
    pub fn grant(&self, subject: &Subject) -> Reader {
        let mut views = self.all();
        if let Some(view) = views.iter().find(|view| view.only.as_ref() == Some(subject)) {
            return view.clone();
        }
        let view = Reader::new(&id::random_hex::<32>(), Some(subject.clone()));
        views.push(view.clone());
        view
    }

    pub fn of(&self, subject: &Subject) -> Option<Reader> {
        self.all().iter().find(|view| view.only.as_ref() == Some(subject)).cloned()
    }

    pub fn revoke(&self, subject: &Subject) {
        for view in self.all().extract_if(.., |view| view.only.as_ref() == Some(subject)) {
            view.revoked.cancel();
        }
    }

    pub(super) fn with_base(&self, base: &str) -> Option<Reader> {
        self.all().iter().find(|view| same(base, &view.base)).cloned()
    }

    fn all(&self) -> MutexGuard<'_, Vec<Reader>> {
        lock(&self.0)
    }
}
