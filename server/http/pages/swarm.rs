//! A swarm's page, on which the owner settles tasks whose spend is uncertain.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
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
        let place = Place { folder: project.root.clone(), project };
        Ok(SwarmPage { frame: Frame::read(&app, db, place, Subject::Swarm(id), &query)?, board })
    };
    view::render(&store.read(read).await?).map(Html)
}

/// The button's value is the task, and the attempt that the page showed.
pub async fn act(State(app): State<App>, Path(id): Path<String>, form: Fields) -> Result<Redirect> {
    let verbs = [("retry", Verb::AuthorizeRetry), ("block", Verb::Block), ("cancel", Verb::CancelRequested)];
    let pressed = verbs.into_iter().find_map(|(name, verb)| Some((verb, form.get(name)?)));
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
