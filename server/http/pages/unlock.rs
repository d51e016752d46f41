//! What a plain or stale link shows. It says nothing of what is behind it.

use super::go_to;
use crate::{
    http::{App, extract::Fields, view},
    model::{Error, ErrorKind},
};
use askama::Template;
use axum::{
    extract::State,
    http::{StatusCode, uri::PathAndQuery},
    response::{Html, IntoResponse, Response},
};

#[derive(Template)]
#[template(path = "pages/unlock.html")]
struct UnlockPage<'a> {
    has_passphrase: bool,
    /// The path that was asked for, without any secret.
    next: &'a str,
    error: Option<Error>,
}

pub async fn page(app: &App, next: &str, error: Option<Error>) -> Response {
    let is_throttled = error.as_ref().is_some_and(|error| error.kind == ErrorKind::RateLimited);
    let status = if is_throttled { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::UNAUTHORIZED };
    let has_passphrase = app.store.read(|db| db.passphrase()).await.is_ok_and(|hash| hash.is_some());
    (status, view::render(&UnlockPage { has_passphrase, next, error }).map(Html)).into_response()
}

pub async fn submit(State(app): State<App>, form: Fields) -> Response {
    let next = form.get("next").filter(|next| next.starts_with('/') && next.parse::<PathAndQuery>().is_ok());
    let next = next.unwrap_or("/".into());
    match app.access.passphrase.check(&app.store, form.text("passphrase")).await {
        Ok(()) => {
            app.life.pin();
            go_to(&app, &next).into_response()
        }
        Err(error) => page(&app, &next, Some(error)).await,
    }
}
