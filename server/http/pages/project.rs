//! A project's page, on which the owner makes a room or picks one. If there is no usable agent, it shows how to get one.

use super::{
    Frame, PageQuery, Subject, Workspace,
    choices::{self, Choice, Choices},
    go_to,
};
use crate::{
    host::{files, git},
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    model::{Error, ErrorKind, Result, project::Project},
    rooms::{Opening, store::rooms::RoomSummary},
    setup::survey::Survey,
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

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
    /// Whether an agent starts out ticked: each installed CLI does, or without any, all of a short list.
    fn is_suggested(&self, choice: &Choice) -> bool {
        let own = &self.agents.own;
        choice.is_cli || (own.len() <= 3 && !own.iter().any(|other| other.is_cli && other.can_only_read()))
    }
}

/// Redirects to the project that was opened last.
pub async fn latest(State(app): State<App>) -> Result<Redirect> {
    let project = app.store.read(|db| db.last_opened_project()).await?;
    let project =
        project.ok_or(Error::new(ErrorKind::NotFound, "No project is open.").hint("Run `convene` in one."))?;
    Ok(go_to(&app, &format!("/projects/{}", project.id)))
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let (roster, env) = choices::roster_at(&app, &workspace)?;
    let agents = Choices::of(&roster, &env, &app.home);
    let survey = Survey::of(&env);
    let store = app.store.clone();
    let read = move |db: &Db| {
        let rooms = db.rooms(Some(&workspace.project.id), u32::MAX)?;
        Ok(ProjectPage {
            frame: Frame::read(&app, db, workspace, Subject::Other, &query)?,
            agents,
            survey,
            rooms,
            projects: db.projects()?,
        })
    };
    view::render(&store.read(read).await?).map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NewRoomForm {
    #[serde(deserialize_with = "form::trimmed")]
    title: Option<String>,
    #[serde(rename = "agent")]
    participants: Vec<String>,
}

pub async fn create_room(
    State(app): State<App>,
    workspace: Workspace,
    Form(form): Form<NewRoomForm>,
) -> Result<Redirect> {
    let caller = app.owner_in(&workspace.project.id);
    let opening = Opening {
        title: form.title,
        cwd: workspace.folder,
        initiator_host: Some("browser".into()),
        participants: form.participants,
        ..Opening::default()
    };
    let room = app.rooms.open(opening, &caller).await?.room;
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OpenProjectForm {
    folder: String,
}

/// Opens another folder as a project. Its turns run with the server's own environment, until `convene open` is run in it.
pub async fn open(State(app): State<App>, Form(form): Form<OpenProjectForm>) -> Result<Redirect> {
    if crate::http::is_scripted() {
        return Err(Error::invalid("The tour has only its own project.").hint("Run `convene` in yours."));
    }
    let typed = form.folder.trim();
    let folder = match (typed.strip_prefix("~/"), dirs::home_dir()) {
        (Some(below), Some(home)) => home.join(below),
        _ => typed.into(),
    };
    if !folder.is_absolute() {
        return Err(Error::invalid("Give the whole path, from `/` or `~/`."));
    }
    let folder = files::existing_folder(&folder, "folder")?;
    app.projects().visit(&folder).await?;
    let workspace = Workspace { project: git::project(&folder), folder };
    let next = go_to(&app, &workspace.path(""));
    app.store.write(move |tx| tx.open_project(&workspace.project)).await.map(|()| next)
}
