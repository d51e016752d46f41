//! Jobs, for `dispatch`, `manifest` and the `jobs` commands.

use crate::{
    http::{
        App,
        extract::{Body, InJob, Query, Sender},
        wire::{JobView, PendingApprovals},
    },
    jobs::{Dispatch, Resume, Started, model::Job, record},
    manifests::{Manifest, model::Run},
    model::{
        Env, Result,
        worktree::{ApplyReport, DiffReport, Discarded},
    },
};
use axum::{
    Json,
    extract::{Path, State},
};
use serde::Deserialize;
use serde_json::Value;
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

/// How long a background job's handle waits to be able to name a process.
const LAUNCH_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub struct Listing {
    job_dir: Option<String>,
    limit: u32,
}

#[derive(Deserialize)]
pub struct Watching {
    seen: Option<u64>,
}

pub async fn start(
    State(app): State<App>,
    sender: Sender,
    Body(dispatch): Body<Dispatch>,
) -> Result<Json<Started<JobView>>> {
    Ok(Json(match app.jobs.dispatch(dispatch, sender.job).await? {
        Started::Job(job) => Started::Job(just_started(&app, job).await.0),
        Started::Joined(job) => Started::Joined(view(&app, job, 0).0),
        Started::Skipped(envelope) => Started::Skipped(envelope),
    }))
}

pub async fn resume(
    State(app): State<App>,
    sender: Sender,
    Path(id): Path<String>,
    Body(resume): Body<Resume>,
) -> Result<Json<JobView>> {
    sender.must_be_owner("resume a job")?;
    Ok(just_started(&app, app.bridge.resume_job(id, resume).await?).await)
}

pub async fn list(State(app): State<App>, Query(listing): Query<Listing>) -> Result<Json<(Vec<Value>, u32)>> {
    let Listing { job_dir, limit } = listing;
    let (jobs, total) =
        app.store.read(move |db| Ok((db.jobs(job_dir.as_deref(), limit)?, db.job_count(job_dir.as_deref())?))).await?;
    Ok(Json((jobs.iter().map(|job| record::row(job, app.jobs.pid(job))).collect(), total)))
}

pub async fn watch(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(watching): Query<Watching>,
) -> Result<Json<JobView>> {
    let (job, revision) = app.jobs.watch(id, watching.seen).await?;
    Ok(view(&app, job, revision))
}

/// Answers once the job's pending approvals are no longer the ones that were `seen`.
pub async fn approvals(
    State(app): State<App>,
    InJob(job): InJob,
    Query(watching): Query<Watching>,
) -> Result<Json<PendingApprovals>> {
    let url = format!("{}/jobs/{}", app.access.origin(), job.id);
    let (id, seen) = (job.id, watching.seen);
    let changed = app.store.wait_for(move |db| {
        let mut pending = db.pending_approvals()?;
        if !pending.is_empty() {
            let job = db.job(id.as_str())?;
            pending.retain(|approval| job.turns().any(|(_, turn)| turn.id == approval.turn));
        }
        let ids: Vec<&String> = pending.iter().map(|approval| &approval.id).collect();
        let revision = BuildHasherDefault::<DefaultHasher>::default().hash_one(ids);
        if Some(revision) == seen {
            return Ok(None);
        }
        let requests = pending.into_iter().map(|approval| (approval.id, approval.request)).collect();
        Ok(Some(PendingApprovals { requests, url: url.clone(), revision }))
    });
    changed.await.map(Json)
}

pub async fn wait(State(app): State<App>, Path(id): Path<String>) -> Result<Json<Job>> {
    app.jobs.wait(id).await.map(Json)
}

pub async fn cancel(State(app): State<App>, InJob(job): InJob, sender: Sender) -> Result<Json<bool>> {
    app.jobs.cancel(&job, sender.job.as_deref()).await.map(Json)
}

pub async fn extend(
    State(app): State<App>,
    InJob(job): InJob,
    sender: Sender,
    Body(more): Body<Duration>,
) -> Result<Json<Duration>> {
    app.jobs.extend(&job, more, sender.job.as_deref()).await.map(Json)
}

pub async fn steer(
    State(app): State<App>,
    InJob(job): InJob,
    sender: Sender,
    Body(text): Body<String>,
) -> Result<Json<bool>> {
    app.jobs.steer(&job, text, sender.job.as_deref()).await.map(Json)
}

pub async fn diff(
    State(app): State<App>,
    InJob(job): InJob,
    sender: Sender,
    Body(env): Body<Env>,
) -> Result<Json<DiffReport>> {
    let env = sender.job.iter().fold(env, |env, agent| agent.env_for_child(env));
    app.jobs.diff(&job, &env).await.map(Json)
}

pub async fn apply(
    State(app): State<App>,
    InJob(job): InJob,
    sender: Sender,
    Body(env): Body<Env>,
) -> Result<Json<ApplyReport>> {
    sender.job.iter().try_for_each(|agent| agent.must_be_unconfined("apply a worktree"))?;
    app.jobs.apply(&job, None, &env).await.map(Json)
}

pub async fn discard(
    State(app): State<App>,
    InJob(job): InJob,
    sender: Sender,
    Body((env, force)): Body<(Env, bool)>,
) -> Result<Json<Discarded>> {
    sender.job.iter().try_for_each(|agent| agent.must_be_unconfined("discard a worktree"))?;
    app.jobs.discard(&job, force, &env).await.map(Json)
}

pub async fn start_manifest(
    State(app): State<App>,
    sender: Sender,
    Body(manifest): Body<Manifest>,
) -> Result<Json<(Run, String, Vec<String>)>> {
    let (run, warnings) = app.jobs.run_manifest(manifest, sender.job).await?;
    let url = format!("{}/manifests/{}", app.access.origin(), run.id);
    Ok(Json((run, url, warnings)))
}

pub async fn watch_manifest(
    State(app): State<App>,
    Path(id): Path<String>,
    Query(watching): Query<Watching>,
) -> Result<Json<Run>> {
    app.jobs.watch_manifest(id, watching.seen.unwrap_or(0) as usize).await.map(Json)
}

pub async fn stop_manifest(State(app): State<App>, Path(id): Path<String>, sender: Sender) -> Result<Json<()>> {
    sender.job.iter().try_for_each(|agent| agent.must_be_unconfined("stop a manifest"))?;
    app.jobs.stop_manifest(&id);
    Ok(Json(()))
}

async fn just_started(app: &App, job: Job) -> Json<JobView> {
    if let Some(live) = app.runtime.live(&job.id).filter(|_| job.spec.job_dir.is_some()) {
        let _ = tokio::time::timeout(LAUNCH_PATIENCE, live.revision().wait_for(|revision| *revision > 0)).await;
    }
    view(app, job, 0)
}

pub(super) fn view(app: &App, job: Job, revision: u64) -> Json<JobView> {
    Json(JobView { pid: app.jobs.pid(&job), url: format!("{}/jobs/{}", app.access.origin(), job.id), revision, job })
}
