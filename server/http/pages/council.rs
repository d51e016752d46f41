//! A council's page, and its forms.

use super::{Frame, PageQuery, Place, Subject, choices::Choices, download, go_to};
use crate::{
    councils::{
        Move, markdown,
        model::{Council, CouncilStep, Stage},
    },
    host::off_thread,
    http::{
        App,
        access::Reader,
        extract::{InCouncil, Query},
        form::{self, Form},
        view::{self, CouncilScene, LiveScene},
    },
    model::{Error, ErrorKind, Result, text},
    rooms::model::Room,
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect, Response},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/council.html")]
struct CouncilPage<'a> {
    frame: Frame,
    scene: &'a CouncilScene,
    room: Option<Room>,
    agents: Choices,
    /// The body, the buttons and the drawer.
    parts: [String; 3],
}

pub async fn page(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let scene = CouncilScene::read(&shared, &reader, db, &id)?;
        let Council { id, project, charter, .. } = &scene.council;
        let place = Place::near(db.project(project)?, &charter.cwd);
        let room = charter.room.as_ref().filter(|_| reader.is_owner()).and_then(|room| db.room(None, room).ok());
        Ok((Frame::read_as(&reader, db, place, Subject::Council(id.clone()), &query)?, room, scene))
    };
    let (frame, room, scene) = app.store.read(read).await?;
    let page = off_thread(move || {
        let (charter, env) = (&scene.council.charter, app.env_of(&scene.council.project));
        // It stays readable even when its folder has gone.
        let agents = Choices::at(&charter.into(), &charter.cwd, &env, &app.home).unwrap_or_default();
        view::render(&CouncilPage { frame, room, agents, parts: scene.parts()?, scene: &scene })
    });
    page.await.map(Html)
}

pub async fn export(InCouncil(council): InCouncil) -> Response {
    download(&format!("{}.md", council.id), "text/markdown", markdown::document(&council))
}

/// The fields of all the forms on a council's page. Each form sends a few of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CouncilActionForm {
    /// The text of a follow-up question, or the number of the turn whose card the form is on.
    message: String,
    #[serde(deserialize_with = "form::trimmed")]
    to: Option<String>,
    agent: String,
    /// The council's revision when the page was loaded.
    revision: String,
    context: String,
}

pub async fn act(
    State(app): State<App>,
    InCouncil(council): InCouncil,
    Path((_, verb)): Path<(String, String)>,
    Form(form): Form<CouncilActionForm>,
) -> Result<Redirect> {
    let (id, env) = (&council.id, app.env_of(&council.project));
    let back = go_to(&app, &format!("/councils/{id}"));
    let action = match &*verb {
        "cancel" => return app.councils.cancel(id, None).await.map(|_| back),
        "ask" => return app.councils.ask(id, form.message, form.to, &env).await.map(|_| back),
        "pause" => Move::Pause,
        "resume" if form.revision != council.revision() => {
            return Err(Error::conflict("The council has moved on since this page was loaded."));
        }
        "resume" => Move::Resume { context: if form.context.trim().is_empty() { None } else { Some(form.context) } },
        "chair" => Move::Chair { agent: form.agent },
        "retry" => Move::Retry { agent: named(&council, &form)?.agent().to_owned() },
        "stop" => match named(&council, &form)? {
            sitting if sitting.turn.ending.is_some() => return Ok(back),
            sitting if sitting.brief.stage < Stage::Chair => Move::Drop { member: sitting.agent().to_owned() },
            sitting => return app.runtime.cancel(vec![sitting.turn.id.clone()], None).await.map(|()| back),
        },
        _ => return Err(Error::new(ErrorKind::NotFound, format!("A council cannot `{}`.", text::head(&verb, 40)))),
    };
    app.councils.steer(id, action.into(), &env).await.map(|_| back)
}

/// The turn whose card the form is on.
fn named<'a>(council: &'a Council, form: &CouncilActionForm) -> Result<&'a CouncilStep> {
    let number = form::number("message", &form.message)?;
    let sitting = council.sittings.iter().find(|sitting| sitting.number == number);
    sitting.ok_or(Error::new(ErrorKind::NotFound, format!("This council has no turn {number}.")))
}
