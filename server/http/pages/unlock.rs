//! The page that a link without a valid secret shows, and its passphrase form. It says nothing of what is behind it.

use super::go_to;
use crate::{
    http::{
        App,
        form::{self, Form},
        view,
    },
    model::{Error, ErrorKind},
};
use askama::Template;
use axum::{
    extract::State,
    http::{StatusCode, uri::PathAndQuery},
    response::{Html, IntoResponse, Response},
};
use serde::Deserialize;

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

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UnlockForm {
    passphrase: String,
    #[serde(deserialize_with = "form::trimmed")]
    next: Option<String>,
}

pub async fn submit(State(app): State<App>, Form(form): Form<UnlockForm>) -> Response {
    let next = form.next.filter(|next| next.starts_with('/') && next.parse::<PathAndQuery>().is_ok());
    let next = next.unwrap_or("/".into());
    match app.access.passphrase.check(&app.store, form.passphrase).await {
        Ok(()) => {
            app.life.pin();
            go_to(&app, &next).into_response()
        }
        Err(error) => page(&app, &next, Some(error)).await,
    }
}
