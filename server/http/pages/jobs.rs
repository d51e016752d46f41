//! The Jobs list, a job's page, and its forms.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::{Fields, InJob, Query},
        view::{self, JobControls, JobList, JobNotes, JobReceipt, JobScene},
    },
    jobs::Resume,
    model::{Result, duration, id::TurnId},
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/jobs.html")]
struct JobsPage {
    frame: Frame,
    list: JobList,
}

#[derive(Template)]
#[template(path = "pages/job.html")]
struct JobPage<'a> {
    frame: Frame,
    scene: &'a JobScene,
    prompt: String,
    notes: JobNotes<'a>,
    controls: JobControls<'a>,
    receipt: JobReceipt<'a>,
}

#[derive(Deserialize)]
pub struct Paging {
    /// Show the jobs that are older than this one.
    older: Option<String>,
}

pub async fn list(
    State(app): State<App>,
    place: Place,
    Query(query): Query<PageQuery>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = JobList::read(db, app.access.base(), paging.older.as_deref())?;
        Ok(JobsPage { frame: Frame::read(&app, db, place, Subject::Jobs, &query)?, list })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn page(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let scene = JobScene::read(&app, db, &id)?;
        let (id, place) = (scene.job.id(), Place::near(scene.project.clone(), &scene.job.turn.receipt.cwd));
        Ok((Frame::read(&app, db, place, Subject::Job(id.to_string()), &query)?, db.prompt_of(id)?, scene))
    };
    let (frame, prompt, scene) = store.read(read).await?;
    let page = view::off_thread(move || {
        let (scene, prompt) = (&scene, JobScene::prompt_html(&prompt));
        view::render(&JobPage {
            frame,
            scene,
            prompt,
            notes: JobNotes { scene },
            controls: JobControls { scene },
            receipt: JobReceipt { scene },
        })
    });
    page.await.map(Html)
}

pub async fn stop(State(app): State<App>, InJob(job): InJob) -> Result<Redirect> {
    app.jobs.cancel(&job, None).await.map(|_| to_job(&app, job.id()))
}

pub async fn extend(State(app): State<App>, InJob(job): InJob, form: Fields) -> Result<Redirect> {
    app.jobs.extend(&job, duration::parse(&form.text("duration"))?, None).await.map(|_| to_job(&app, job.id()))
}

/// The button says which is meant, so that steering a job as it ends never starts another.
pub async fn send(State(app): State<App>, InJob(job): InJob, form: Fields) -> Result<Redirect> {
    if form.text("intent") != "resume" {
        return app.jobs.steer(&job, form.text("message"), None).await.map(|_| to_job(&app, job.id()));
    }
    let id = job.id().clone();
    let project = app.store.read(move |db| db.project_of(&id)).await?;
    let resume =
        Resume { message: form.get("message"), request_id: Some("atlas".into()), env: app.env_of(&project.id) };
    Ok(to_job(&app, app.jobs.resume(job.id().to_string(), resume).await?.id()))
}

fn to_job(app: &App, id: &TurnId) -> Redirect {
    go_to(app, &format!("/jobs/{id}"))
}
