//! The routes behind Ask on a project's page: opening a room with its first question, and the attachments, completions
//! and preview of a question whose room does not exist yet.

use super::{
    Workspace,
    composer::{self, Completion, DetachForm, NameQuery},
    go_to,
};
use crate::{
    http::{
        App,
        extract::{InRoom, Query},
        form::{self, Form},
    },
    model::{Error, Result, now_ms},
    rooms::{self, FirstQuestion, Opening, Question, mentions, model::Room},
};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    response::Redirect,
    routing::{get, post},
};
use serde::Deserialize;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/projects/{project}/rooms", post(open))
        .route("/projects/{project}/rooms/preview", post(preview))
        .route("/projects/{project}/rooms/completions", get(complete))
        .route("/projects/{project}/rooms/attachments", post(attach))
        .route("/projects/{project}/rooms/attachments/remove", post(detach))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NewRoomForm {
    message: String,
    /// The ticked agents, who are asked if the message mentions nobody.
    #[serde(rename = "agent")]
    agents: Vec<String>,
    #[serde(rename = "attachment")]
    attachments: Vec<String>,
    /// The room is opened, and nobody is asked.
    #[serde(deserialize_with = "form::checked")]
    asks_later: bool,
}

impl NewRoomForm {
    fn text(&self) -> String {
        if self.attachments.is_empty() {
            return self.message.clone();
        }
        format!("{}\n\n{}", self.message, self.attachments.join("\n"))
    }

    fn mentioned(&self, app: &App, room: &Room) -> Result<Vec<String>> {
        let env = app.env_of(&room.project);
        mentions::asked_in(&self.message, &self.agents, &app.rooms.roster(room, &env)?, &room.cwd, &env)
    }
}

async fn open(State(app): State<App>, workspace: Workspace, Form(form): Form<NewRoomForm>) -> Result<Redirect> {
    let caller = app.owner_in(&workspace.project.id);
    let unopened = unopened_room(&workspace);
    app.rooms.check_attached(&unopened, &form.attachments)?;
    let cwd = workspace.folder;
    let initiator_host = Some("browser".to_owned());
    let room = if form.asks_later {
        let title = if form.message.trim().is_empty() { None } else { Some(rooms::title_of(&form.message)) };
        let opening = Opening { title, cwd, initiator_host, participants: form.agents, ..Opening::default() };
        app.rooms.open(opening, &caller).await?.room
    } else if form.agents.is_empty() && form.mentioned(&app, &unopened)?.is_empty() {
        return Err(Error::invalid("Tick at least one agent, or mention one with `@`."));
    } else {
        let question = Question { text: form.text(), otherwise: form.agents, ..Question::default() };
        let first = FirstQuestion { cwd, initiator_host, question, ..FirstQuestion::default() };
        app.rooms.begin(first, &caller).await?.0
    };
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}

/// Tells the composer whom the message mentions, so that it can show what sending will spend.
async fn preview(
    State(app): State<App>,
    workspace: Workspace,
    Form(form): Form<NewRoomForm>,
) -> Result<Json<Vec<String>>> {
    form.mentioned(&app, &unopened_room(&workspace)).map(Json)
}

async fn complete(app: State<App>, workspace: Workspace, name: Query<NameQuery>) -> Result<Json<Vec<Completion>>> {
    composer::complete(app, InRoom(unopened_room(&workspace)), name).await
}

async fn attach(
    app: State<App>,
    workspace: Workspace,
    name: Query<NameQuery>,
    bytes: Result<Bytes, BytesRejection>,
) -> Result<Json<String>> {
    composer::attach(app, InRoom(unopened_room(&workspace)), name, bytes).await
}

async fn detach(app: State<App>, workspace: Workspace, form: Form<DetachForm>) -> Result<Json<()>> {
    composer::detach(app, InRoom(unopened_room(&workspace)), form).await
}

/// Stands for the room that a first question will open. It is never stored, and no real room can have its id.
fn unopened_room(workspace: &Workspace) -> Room {
    Room {
        id: "unopened".to_owned().into(),
        name: String::new(),
        title: String::new(),
        project: workspace.project.id.clone(),
        project_label: workspace.project.name.clone(),
        cwd: workspace.folder.clone(),
        initiator_host: String::new(),
        initiator_agent: String::new(),
        mode: String::new(),
        agents_dir: None,
        strict_agents_dir: false,
        archived: false,
        created_ms: now_ms(),
    }
}
