//! The form that starts a job in a worktree, from a message or a decision.

use super::{Frame, PageQuery, Subject, Workspace, go_to, jobs::to_job};
use crate::{
    councils::model::Council,
    deliberations::Vote,
    flows::{Builds, Discussion},
    host::{
        attachments::{self, Uploads},
        off_thread,
    },
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    jobs::{self, Dispatch},
    model::{Error, ErrorKind, Result, Tier, duration, text},
    rooms::model::Room,
    roster::Search,
    runtime,
    setup::agent_status::{self, AgentStatus, CONSENTING},
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/build.html")]
struct BuildPage {
    frame: Frame,
    task: String,
    room: Option<Room>,
    /// The agents that can edit files, each with its backend.
    builders: Vec<(String, &'static str)>,
}

/// What the form is filled from: a message in a room, or a decision.
#[derive(Deserialize)]
pub struct BuildQuery {
    room: Option<String>,
    message: Option<i64>,
    decision: Option<String>,
}

impl BuildQuery {
    /// Returns the text of the task, and the room that the job reports to.
    fn read(&self, db: &Db, workspace: &Workspace) -> Result<(String, Option<Room>)> {
        let Some(id) = &self.decision else {
            let room = self.room.as_ref().map(|room| db.room(None, room)).transpose()?;
            let message =
                room.as_ref().zip(self.message).map(|(room, number)| db.message(&room.id, number)).transpose()?;
            return Ok((message.map(|message| message.text().to_owned()).unwrap_or_default(), room));
        };
        let decision = db.decisions(&workspace.project.id)?.into_iter().find(|decision| decision.id == *id);
        let decision = decision.ok_or(Error::new(ErrorKind::NotFound, "This project has no such decision."))?;
        let paths = decision.deliberation.map(|vote| Vote::read(db, &vote)).transpose()?.map(|vote| vote.config);
        let room = paths.and_then(|paths| paths.room.or_else(|| Council::find(db, &paths.council?).ok()?.config.room));
        let task = format!("Carry out this decision on “{}”:\n\n{}", decision.topic, decision.text);
        Ok((task, room.and_then(|room| db.room(None, &room).ok())))
    }
}

fn search_in(room: Option<&Room>) -> Search {
    room.map(Search::from).unwrap_or_default()
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(source): Query<BuildQuery>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let env = app.env_of(&workspace.project.id);
    let read = move |db: &Db| {
        let (task, room) = source.read(db, &workspace)?;
        Ok(BuildPage {
            frame: Frame::read(&shared, db, workspace, Subject::Other, &query)?,
            task,
            room,
            builders: Vec::new(),
        })
    };
    let mut page = app.store.read(read).await?;
    let render = off_thread(move || {
        let folder = page.room.as_ref().map_or(&page.frame.workspace.folder, |room| &room.cwd);
        let mut all =
            agent_status::all(&runtime::roster(&search_in(page.room.as_ref()), folder, &env, &app.home)?, &env);
        all.sort_by_key(|status| (!status.file.is_cli, status.is_bundled()));
        let builder = |status: &AgentStatus| {
            let agent = status.usable_at(Tier::SafeEdit, CONSENTING, &env, &app.home).ok()?;
            if agent.backend.is_text_only() { None } else { Some((status.file.name.clone(), agent.backend.name())) }
        };
        page.builders = all.iter().filter_map(builder).collect();
        view::render(&page)
    });
    render.await.map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BuildForm {
    task: String,
    agent: String,
    timeout: String,
    #[serde(deserialize_with = "form::trimmed")]
    room: Option<String>,
    /// The room's discussion goes into the prompt.
    #[serde(deserialize_with = "form::checked")]
    discussion: bool,
    /// The agent may ask for approval of what its tier does not allow.
    #[serde(deserialize_with = "form::checked")]
    asks: bool,
}

pub async fn submit(State(app): State<App>, workspace: Workspace, Form(form): Form<BuildForm>) -> Result<Redirect> {
    text::check_text("task", &form.task, 1 << 20)?;
    let mut room = None;
    let mut discussion = None;
    let mut messages = Vec::new();
    if let Some(key) = form.room {
        let found = app.store.read(move |db| db.room(None, &key)).await?;
        if form.discussion {
            let id = found.id.clone();
            discussion = Some(app.store.read(move |db| Ok(Discussion::of(db.posted_after(&id, 0)?))).await?);
        }
        let id = found.id.clone();
        messages = app.store.read(move |db| db.owners_texts_with(&id, attachments::MARK)).await?;
        room = Some(found);
    }
    let project = room.as_ref().map_or(&workspace.project.id, |room| &room.project);
    let attached = Uploads::of(&app.home, project).sent_with(&messages);
    let prompt = Builds::prompt(form.task, discussion, &attached);
    let cwd = room.as_ref().map_or(workspace.folder, |room| room.cwd.clone());
    let mut request = Dispatch::new(form.agent, prompt, cwd, app.env_of(&workspace.project.id));
    search_in(room.as_ref()).apply(&mut request.spec);
    request.spec.options.asks = form.asks;
    request.spec.options.timeout = duration::parse(&form.timeout)?;
    let mut origin = jobs::Origin::default();
    origin.overrides.attachments = attached.folders();
    let room = room.map(|room| room.id);
    let builds = Builds { jobs: app.jobs.clone(), store: app.store.clone() };
    let (job, number) = builds.start(request, origin, room.clone()).await?;
    Ok(match (room, number) {
        (Some(room), Some(number)) => go_to(&app, &format!("/rooms/{room}#m-{number}")),
        _ => to_job(&app, &job.id),
    })
}
