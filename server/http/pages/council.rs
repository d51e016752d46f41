//! Serves a council's page, and handles the forms with which its owner steers the council.

use super::{
    Frame, PageQuery, Subject, Workspace,
    choices::{ChairOptions, Choices},
    download, go_to,
};
use crate::{
    councils::{
        CouncilCommand, CouncilWorkflow, FollowUp, Move, markdown,
        model::{Council, CouncilStep, Stage},
    },
    host::off_thread,
    http::{
        App,
        access::Reader,
        extract::{InCouncil, Query},
        form::{self, Form},
        view::{self, CouncilSnapshot, RunSnapshot},
    },
    model::{Error, ErrorKind, Result, text},
    rooms::model::Room,
    runtime::VendorLimits,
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
    snapshot: &'a CouncilSnapshot,
    room: Option<Room>,
    chairs: ChairOptions,
    /// The HTML of the page's body, its buttons and its side panel.
    parts: Vec<String>,
}

pub async fn page(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let snapshot = CouncilSnapshot::read(&shared, &reader, db, &id)?;
        let Council { id, project, config, .. } = &snapshot.council;
        let workspace = Workspace::near(db.project(project)?, &config.cwd);
        let room = match &config.room {
            Some(room) if reader.is_owner() => db.room(None, room).ok(),
            _ => None,
        };
        Ok((Frame::read_as(&reader, db, workspace, Subject::of_run::<CouncilWorkflow>(id), &query)?, room, snapshot))
    };
    let (frame, room, snapshot) = app.store.read(read).await?;
    let limits = app.store.read(VendorLimits::read).await?;
    let page = off_thread(move || {
        let config = &snapshot.council.config;
        let env = app.env_of(&snapshot.council.project);
        // A council stays readable even when its folder has gone.
        let agents = Choices::at(&config.into(), &config.cwd, &env, &app.home).unwrap_or_default();
        let chairs = agents.chair_options("", &config.members, &limits);
        view::render(&CouncilPage { frame, room, chairs, parts: snapshot.parts()?, snapshot: &snapshot })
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
    /// The council's fingerprint when the page was loaded.
    revision: String,
    context: String,
}

pub async fn act(
    State(app): State<App>,
    InCouncil(council): InCouncil,
    Path((_, verb)): Path<(String, String)>,
    Form(form): Form<CouncilActionForm>,
) -> Result<Redirect> {
    let send = |command| app.runs.command::<CouncilWorkflow>(&council.id, command, app.owner_in(&council.project));
    let back = go_to(&app, &council.path());
    let action = match &*verb {
        "cancel" => return app.runs.cancel(&council.id, None).await.map(|()| back),
        "ask" => return send(CouncilCommand::Ask(FollowUp { text: form.message, to: form.to })).await.map(|_| back),
        "pause" => Move::Pause,
        "resume" if form.revision != council.fingerprint() => {
            return Err(Error::conflict("The council has moved on since this page was loaded."));
        }
        "resume" => Move::Resume { context: if form.context.trim().is_empty() { None } else { Some(form.context) } },
        "chair" => Move::Chair { agent: form.agent },
        "retry" => match named(&council, &form)? {
            step if step.stage().follow_up().is_some() => {
                return send(CouncilCommand::AskAgain(step.number)).await.map(|_| back);
            }
            step => Move::Retry { agent: step.agent().to_owned() },
        },
        "stop" => match named(&council, &form)? {
            step if step.turn().ending.is_some() => return Ok(back),
            step if step.stage() < Stage::Chair => Move::Drop { member: step.agent().to_owned() },
            step => return app.runtime.cancel(vec![step.turn().id.clone()], None).await.map(|()| back),
        },
        _ => return Err(Error::new(ErrorKind::NotFound, format!("A council cannot `{}`.", text::head(&verb, 40)))),
    };
    send(CouncilCommand::Steer(action.into())).await.map(|_| back)
}

/// Finds the step whose card the form is on.
fn named<'a>(council: &'a Council, form: &CouncilActionForm) -> Result<&'a CouncilStep> {
    let number = form::number("message", &form.message)?;
    let step = council.steps.iter().find(|step| step.number == number);
    step.ok_or(Error::new(ErrorKind::NotFound, format!("This council has no turn {number}.")))
}
