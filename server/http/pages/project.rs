//! A project's page: make a room or pick one. With no agent to put in a room, it shows how to get one.

use super::{
    Frame, PageQuery, Place, Subject,
    choices::{self, Choice, Choices},
    go_to,
};
use crate::{
    host::{files, git},
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Error, ErrorKind, Result, room::Project},
    rooms::{Opening, store::rooms::RoomSummary},
    setup::survey::Survey,
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};

#[derive(Template)]
#[template(path = "pages/project.html")]
struct ProjectPage {
    frame: Frame,
    agents: Choices,
    survey: Survey,
    rooms: Vec<RoomSummary>,
    projects: Vec<Project>,
}

impl ProjectPage {
    /// The installed CLIs make a good first room. Without any, a short list is taken whole.
    fn is_suggested(&self, choice: &Choice) -> bool {
        let own = &self.agents.own;
        choice.is_cli || (own.len() <= 3 && !own.iter().any(|other| other.is_cli && other.can_only_read()))
    }
}

pub async fn latest(State(app): State<App>) -> Result<Redirect> {
    let project = app.store.read(|db| db.last_opened_project()).await?;
    let project =
        project.ok_or(Error::new(ErrorKind::NotFound, "No project is open.").hint("Run `convene` in one."))?;
    Ok(go_to(&app, &format!("/projects/{}", project.id)))
}

pub async fn page(State(app): State<App>, place: Place, Query(query): Query<PageQuery>) -> Result<Html<String>> {
    let (roster, env) = choices::roster_at(&app, &place)?;
    let (agents, survey) = (Choices::of(&roster, &env, &app.home), Survey::of(&env));
    let store = app.store.clone();
    let read = move |db: &Db| {
        let rooms = db.rooms(Some(&place.project.id), u32::MAX)?;
        Ok(ProjectPage {
            frame: Frame::read(&app, db, place, Subject::Other, &query)?,
            agents,
            survey,
            rooms,
            projects: db.projects()?,
        })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn create_room(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let caller = app.owner_in(&place.project.id);
    let opening = Opening {
        title: form.get("title"),
        cwd: place.folder,
        initiator_host: Some("browser".into()),
        participants: form.all("agent"),
        ..Opening::default()
    };
    let (room, _) = app.rooms.open(opening, &caller).await?;
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}

/// Turns there run with the server's own environment, until `convene open` is run in it.
pub async fn open(State(app): State<App>, form: Fields) -> Result<Redirect> {
    if crate::http::is_scripted() {
        return Err(Error::invalid("The tour has only its own project.").hint("Run `convene` in yours."));
    }
    let typed = form.get("folder").unwrap_or_default();
    let in_home = || Some(dirs::home_dir()?.join(typed.strip_prefix("~/")?));
    let folder = Some(in_home().unwrap_or(typed.clone().into())).filter(|folder| folder.is_absolute());
    let folder =
        files::existing_folder(&folder.ok_or(Error::invalid("Give the whole path, from `/` or `~/`."))?, "folder")?;
    app.projects().visit(&folder).await?;
    let place = Place { project: git::project(&folder), folder };
    let next = go_to(&app, &place.path(""));
    app.store.write(move |tx| tx.open_project(&place.project)).await.map(|()| next)
}
