//! Serves the Jobs list, a job's page and a manifest run's page, and handles the forms on them.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        extract::{InJob, Query},
        form::Form,
        view::{self, JobChanges, JobControls, JobList, JobNotes, JobReceipt, JobSnapshot, JobTurns, ManifestJobs},
    },
    jobs::{Resume, model::Job},
    manifests::ManifestWorkflow,
    model::{Env, Result, duration, id::TurnId},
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
    snapshot: &'a JobSnapshot,
    prompt: String,
    turns: JobTurns<'a>,
    notes: JobNotes<'a>,
    changes: JobChanges,
    controls: JobControls<'a>,
    receipt: JobReceipt<'a>,
}

#[derive(Template)]
#[template(path = "pages/manifest.html")]
struct ManifestPage {
    frame: Frame,
    list: ManifestJobs,
}

#[derive(Deserialize)]
pub struct JobsQuery {
    /// The page lists the jobs from before this time.
    older: Option<i64>,
}

pub async fn list(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(paging): Query<JobsQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = JobList::read(db, app.access.base(), paging.older)?;
        Ok(JobsPage { frame: Frame::read(&app, db, workspace, Subject::Jobs, &query)?, list })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn page(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let app = shared;
        let snapshot = JobSnapshot::read(&app, db, &id)?;
        let id = &snapshot.job.id;
        let workspace = Workspace::near(snapshot.project.clone(), &snapshot.job.spec.cwd);
        Ok((Frame::read(&app, db, workspace, Subject::Job(id.to_string()), &query)?, db.prompt_of(id)?, snapshot))
    };
    let (frame, prompt, snapshot) = app.store.read(read).await?;
    let changes = snapshot.changes(&app).await;
    let page = off_thread(move || {
        let snapshot = &snapshot;
        let prompt = JobSnapshot::prompt_html(&prompt);
        view::render(&JobPage {
            frame,
            snapshot,
            prompt,
            turns: JobTurns { snapshot },
            notes: JobNotes { snapshot },
            changes,
            controls: JobControls { snapshot },
            receipt: JobReceipt { snapshot },
        })
    });
    page.await.map(Html)
}

pub async fn manifest(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = ManifestJobs::read(db, app.access.base(), &id)?;
        let project = db.project(&list.report.run.project)?;
        let workspace = Workspace { folder: project.root.clone(), project };
        Ok(ManifestPage {
            frame: Frame::read(&app, db, workspace, Subject::of_run::<ManifestWorkflow>(&id), &query)?,
            list,
        })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn stop_manifest(State(app): State<App>, Path(id): Path<String>) -> Result<Redirect> {
    let run = app.runs.find::<ManifestWorkflow>(id).await?;
    app.runs.cancel(&run.id, None).await?;
    Ok(go_to(&app, &run.path()))
}

pub async fn stop(State(app): State<App>, InJob(job): InJob) -> Result<Redirect> {
    app.jobs.cancel(&job, None).await.map(|_| to_job(&app, &job.id))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ExtendForm {
    duration: String,
}

pub async fn extend(State(app): State<App>, InJob(job): InJob, Form(form): Form<ExtendForm>) -> Result<Redirect> {
    app.jobs.extend(&job, duration::parse(&form.duration)?, None).await.map(|_| to_job(&app, &job.id))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MessageForm {
    message: String,
    /// The button that was pressed: `resume`, or else steer.
    intent: String,
    /// The agent that a hand-over's button names.
    hand_to: Option<String>,
}

/// Steers, resumes or hands over a job. The button says which, so that steering a job just as it ends never starts another.
pub async fn send(State(app): State<App>, InJob(job): InJob, Form(form): Form<MessageForm>) -> Result<Redirect> {
    if form.intent != "resume" && form.hand_to.is_none() {
        return app.jobs.steer(&job, form.message, None).await.map(|_| to_job(&app, &job.id));
    }

    let message = Some(form.message.trim().to_owned()).filter(|message| !message.is_empty());
    let resume =
        Resume { agent: form.hand_to, message, request_id: Some("atlas".into()), env: env_of(&app, &job).await? };
    Ok(to_job(&app, &app.bridge.resume_job(job.id.to_string(), resume).await?.id))
}

/// Returns the environment that the browser's requests about a job run with.
pub(super) async fn env_of(app: &App, job: &Job) -> Result<Env> {
    let id = job.id.clone();
    Ok(app.env_of(&app.store.read(move |db| db.project_of(&id)).await?.id))
}

pub(super) fn to_job(app: &App, id: &TurnId) -> Redirect {
    go_to(app, &format!("/jobs/{id}"))
}
