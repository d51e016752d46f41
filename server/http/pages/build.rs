//! The form that starts a job in a worktree, from a message or a decision.

use super::{Frame, PageQuery, Place, Subject, go_to, jobs::to_job};
use crate::{
    flows::{Builds, Discussion},
    host::{
        attachments::{self, Uploads},
        off_thread,
    },
    http::{
        App,
        extract::{Fields, Query},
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
    /// Each with its backend.
    builders: Vec<(String, &'static str)>,
}

#[derive(Deserialize)]
pub struct Origin {
    room: Option<String>,
    message: Option<i64>,
    decision: Option<String>,
}

impl Origin {
    /// The task, and the room that it goes back to.
    fn read(&self, db: &Db, place: &Place) -> Result<(String, Option<Room>)> {
        let Some(id) = &self.decision else {
            let room = self.room.as_ref().map(|room| db.room(None, room)).transpose()?;
            let message =
                room.as_ref().zip(self.message).map(|(room, number)| db.message(&room.id, number)).transpose()?;
            return Ok((message.map(|message| message.text().to_owned()).unwrap_or_default(), room));
        };
        let decision = db.decisions(&place.project.id)?.into_iter().find(|decision| decision.id == *id);
        let decision = decision.ok_or(Error::new(ErrorKind::NotFound, "This project has no such decision."))?;
        let venue = decision.deliberation.map(|vote| db.deliberation(&vote)).transpose()?.map(|vote| vote.venue);
        let room = venue.and_then(|venue| venue.room.or_else(|| db.council(&venue.council?).ok()?.charter.room));
        let task = format!("Carry out this decision on “{}”:\n\n{}", decision.topic, decision.text);
        Ok((task, room.and_then(|room| db.room(None, &room).ok())))
    }
}

fn search_in(room: Option<&Room>) -> Search {
    room.map(Search::from).unwrap_or_default()
}

pub async fn page(
    State(app): State<App>,
    place: Place,
    Query(query): Query<PageQuery>,
    Query(origin): Query<Origin>,
) -> Result<Html<String>> {
    let (shared, env) = (app.clone(), app.env_of(&place.project.id));
    let read = move |db: &Db| {
        let (task, room) = origin.read(db, &place)?;
        Ok(BuildPage {
            frame: Frame::read(&shared, db, place, Subject::Other, &query)?,
            task,
            room,
            builders: Vec::new(),
        })
    };
    let mut page = app.store.read(read).await?;
    let render = off_thread(move || {
        let folder = page.room.as_ref().map_or(&page.frame.place.folder, |room| &room.cwd);
        let mut all =
            agent_status::all(&runtime::roster(&search_in(page.room.as_ref()), folder, &env, &app.home)?, &env);
        all.sort_by_key(|status| (!status.file.is_cli, status.is_bundled()));
        let builder = |status: &AgentStatus| {
            let agent = status.usable_at(Tier::SafeEdit, CONSENTING, &env, &app.home).ok()?;
            (!agent.backend.is_text_only()).then(|| (status.file.name.clone(), agent.backend.name()))
        };
        page.builders = all.iter().filter_map(builder).collect();
        view::render(&page)
    });
    render.await.map(Html)
}

pub async fn submit(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let (task, room) = (form.text("task"), form.get("room"));
    text::check_text("task", &task, 1 << 20)?;
    let read =
        move |db: &Db| room.map(|id| Ok((db.room(None, &id)?, Discussion::of(db.posted_after(&id, 0)?)))).transpose();
    let (room, discussion) = app.store.read(read).await?.unzip();
    let mut messages = Vec::new();
    if let Some(id) = room.as_ref().map(|room| room.id.clone()) {
        messages = app.store.read(move |db| db.owners_texts_with(&id, attachments::MARK)).await?;
    }
    let project = room.as_ref().map_or(&place.project.id, |room| &room.project);
    let attached = Uploads::of(&app.home, project).sent_with(&messages);
    let prompt = Builds::prompt(task, discussion.filter(|_| form.get("discussion").is_some()), &attached);
    let cwd = room.as_ref().map_or(place.folder, |room| room.cwd.clone());
    let mut request = Dispatch::new(form.text("agent"), prompt, cwd, app.env_of(&place.project.id));
    search_in(room.as_ref()).apply(&mut request.spec);
    request.spec.options.asks = form.get("asks").is_some();
    request.spec.options.timeout = duration::parse(&form.text("timeout"))?;
    let mut origin = jobs::Origin::default();
    origin.overrides.attachments = attached.folders();
    let (room, builds) = (room.map(|room| room.id), Builds { jobs: app.jobs.clone(), store: app.store.clone() });
    let (job, number) = builds.start(request, origin, room.clone()).await?;
    Ok(room
        .zip(number)
        .map_or(to_job(&app, &job.id), |(room, number)| go_to(&app, &format!("/rooms/{room}#m-{number}"))))
}
