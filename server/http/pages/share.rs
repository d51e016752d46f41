//! The page that gives out and revokes the view link to one room or run.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    model::{Error, ErrorKind, Result, id::ProjectId},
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

/// A room or a run that can be shared, named by its whole id.
pub struct Shareable {
    pub subject: Subject,
    title: String,
    project: ProjectId,
}

/// Looks up a room or a listed run by the text form of its subject.
pub async fn find(app: &App, name: String) -> Result<Shareable> {
    let refusal = Error::new(ErrorKind::NotFound, "Only a room, a council, a review or a ledger can be shared.");
    match Subject::from(&*name) {
        Subject::Room(key) => {
            let room = app.store.read(move |db| db.room(None, &key)).await?;
            Ok(Shareable { subject: Subject::Room(room.id.clone()), title: room.title, project: room.project })
        }
        Subject::Run { kind, id } => {
            let workflow = app.runs.workflow(&kind).ok().filter(|workflow| workflow.kind().listing.is_some());
            let workflow = workflow.ok_or(refusal)?;
            let run = app.store.read(move |db| workflow.find(db, &id)).await?;
            Ok(Shareable {
                subject: Subject::Run { kind, id: run.id.to_string() },
                title: run.title,
                project: run.project,
            })
        }
        _ => Err(refusal),
    }
}

pub async fn page(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let Shareable { subject, title, project } = find(&app, name).await?;
    let read = move |db: &Db| {
        let project = db.project(&project)?;
        let frame = Frame::read(&app, db, Workspace { folder: project.root.clone(), project }, Subject::Other, &query)?;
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
    let subject = find(&app, name).await?.subject;
    if form.revoke {
        app.access.views.revoke(&subject);
    } else {
        app.access.views.grant(&subject);
    }
    Ok(go_to(&app, &format!("/share/{subject}")))
}
