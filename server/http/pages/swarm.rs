//! A swarm's page, on which the owner settles tasks whose spend is uncertain.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view::{self, SwarmBoard},
    },
    model::{Error, Result, checked::Id},
    operator::swarms::{
        self,
        order::{Order, Payload, Verb},
    },
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/swarm.html")]
struct SwarmPage {
    frame: Frame,
    board: SwarmBoard,
}

pub async fn page(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let board = SwarmBoard::read(db, &app.access.base(), &id)?;
        let project = db.project(&board.swarm.project)?;
        let workspace = Workspace { folder: project.root.clone(), project };
        Ok(SwarmPage { frame: Frame::read(&app, db, workspace, Subject::Swarm(id), &query)?, board })
    };
    view::render(&store.read(read).await?).map(Html)
}

/// The button that was pressed. Its value is the task's id, a space, and the attempt that the page showed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TaskForm {
    #[serde(deserialize_with = "form::trimmed")]
    retry: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    block: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    cancel: Option<String>,
}

pub async fn act(State(app): State<App>, Path(id): Path<String>, Form(form): Form<TaskForm>) -> Result<Redirect> {
    let buttons = [(Verb::AuthorizeRetry, form.retry), (Verb::Block, form.block), (Verb::CancelRequested, form.cancel)];
    let pressed = buttons.into_iter().find_map(|(verb, value)| Some((verb, value?)));
    let (verb, value) = pressed.ok_or(Error::invalid("The form names no task."))?;
    let (task, attempt) = value.split_once(' ').unwrap_or_default();
    let payload = Payload {
        task_id: Some(task.parse().map_err(Error::invalid)?),
        attempt: attempt.parse().ok(),
        ..Payload::default()
    };
    let order = Order { verb, message_id: Id::random("page"), worker: None, instance: None, lease_ms: None, payload };
    let path = format!("/swarms/{id}");
    app.store.write(move |tx| swarms::execute(tx, &id, &order)).await.map(|_| go_to(&app, &path))
}
