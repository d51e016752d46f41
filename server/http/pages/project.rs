//! A project's page: make a room or pick one. With no agent to put in a room, it shows how to get one.

use super::{
    Frame, PageQuery,
    choices::{self, Choice, Survey},
    go_to,
};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Error, ErrorKind, Result, turn::Source},
    rooms::{Caller, Opening},
    roster::Search,
    runtime,
    store::RoomSummary,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect},
};

#[derive(Template)]
#[template(path = "pages/project.html")]
struct ProjectPage {
    frame: Frame,
    usable: Vec<Choice>,
    survey: Survey,
    rooms: Vec<RoomSummary>,
}

impl ProjectPage {
    /// The installed CLIs make a good first room. Without any, a short list is taken whole.
    fn is_suggested(&self, choice: &Choice) -> bool {
        let is_cli = |choice: &Choice| choice.source == Source::Bundled;
        is_cli(choice) || (self.usable.len() <= 3 && !self.usable.iter().any(is_cli))
    }
}

pub async fn latest(State(app): State<App>) -> Result<Redirect> {
    let project = app.store.read(|db| db.last_opened_project()).await?;
    let project =
        project.ok_or(Error::new(ErrorKind::NotFound, "No project is open.").hint("Run `convene` in one."))?;
    Ok(go_to(&app, &format!("/projects/{}", project.id)))
}

pub async fn page(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let page = store.read(move |db| {
        let (frame, env) = (Frame::read(&app, db, &id, None, &query)?, app.env_of(&id));
        let mut usable =
            choices::of(&runtime::roster(&Search::default(), &frame.project.folder, &env, &app.home)?, &env);
        usable.retain(|choice| choice.problem.is_none());
        view::render(&ProjectPage { frame, usable, survey: Survey::of(&env), rooms: db.rooms(Some(&id), u32::MAX)? })
    });
    page.await.map(Html)
}

pub async fn create_room(State(app): State<App>, Path(id): Path<String>, form: Fields) -> Result<Redirect> {
    let project = app.store.read(move |db| db.project(&id)).await?;
    let caller = Caller { env: app.env_of(&project.id), job: None };
    let opening = Opening {
        title: form.get("title"),
        cwd: project.folder,
        initiator_host: Some("browser".into()),
        participants: form.all("agent"),
        ..Opening::default()
    };
    let (room, _) = app.rooms.open(opening, &caller).await?;
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}
