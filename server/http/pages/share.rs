//! The page that gives out and revokes the view link to one room, council or ledger.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    model::{Error, ErrorKind, Result},
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/share.html")]
struct SharePage {
    frame: Frame,
    title: String,
    path: String,
    origin: String,
    view_base: Option<String>,
    subject: Subject,
}

/// Looks up what is to be shared, and returns it under its whole id, with its title and its project's id.
pub fn find(db: &Db, name: &str) -> Result<(Subject, String, String)> {
    match Subject::from(name) {
        Subject::Room(key) => db.room(None, &key).map(|it| (Subject::Room(it.id), it.title, it.project)),
        Subject::Council(key) => db.council(&key).map(|it| (Subject::Council(it.id), it.title, it.project)),
        Subject::Deliberation(key) => {
            db.deliberation(&key).map(|it| (Subject::Deliberation(it.id), it.title, it.project))
        }
        _ => Err(Error::new(ErrorKind::NotFound, "Only a room, a council or a ledger can be shared.")),
    }
}

pub async fn page(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let (subject, title, project) = find(db, &name)?;
        let project = db.project(&project)?;
        let frame = Frame::read(&app, db, Place { folder: project.root.clone(), project }, Subject::Other, &query)?;
        let view_base = app.access.views.of(&subject).map(|view| view.base);
        Ok(SharePage {
            frame,
            title,
            path: subject.path().unwrap_or_default(),
            origin: app.access.origin(),
            view_base,
            subject,
        })
    };
    view::render(&store.read(read).await?).map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ShareForm {
    #[serde(deserialize_with = "form::checked")]
    revoke: bool,
}

pub async fn submit(State(app): State<App>, Path(name): Path<String>, Form(form): Form<ShareForm>) -> Result<Redirect> {
    let (subject, ..) = app.store.read(move |db| find(db, &name)).await?;
    if form.revoke {
        app.access.views.revoke(&subject);
    } else {
        app.access.views.grant(&subject);
    }
    Ok(go_to(&app, &format!("/share/{subject}")))
}
