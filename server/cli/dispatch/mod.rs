//! `convene dispatch`.

pub mod approvals;
mod evidence;
mod flags;
mod lane;
mod session;

pub use flags::Dispatch;

use super::{
    Output,
    client::{self, Client},
    starter, text_input,
};
use crate::{
    host::{Home, platform::StopSignals},
    http::api::jobs::JobView,
    jobs::{
        self, Origin, Refusal, Started,
        envelope::Envelope,
        model::{Job, Role},
        results,
    },
    model::{Error, ErrorKind, Result},
    operator::telemetry::Spool,
    store::Store,
};
use serde_json::{Value, json};
use std::process::ExitCode;

impl Dispatch {
    /// Whatever goes wrong, exactly one object is printed.
    pub async fn run(self, home: &Home, output: &Output) -> ExitCode {
        let usage = |request| Ok((self.evidence.usage(&request, self.dry_run, home)?, request));
        let (usage, mut request) = match self.request(home).and_then(usage) {
            Ok(both) => both,
            Err(error) => return show_envelope(&Envelope::refusal(error), output),
        };
        let placed = session::place(&mut request.spec, self.folder.cwd.is_some(), home);
        let show_plan = |mut plan: Value| {
            if let Ok(Some(worktree)) = &placed {
                plan["cwd"] = json!(worktree.cwd);
                plan["worktree"] = worktree.summary();
            }
            usage.iter().for_each(|usage| plan["effective_decision"]["usage"] = usage.clone());
            output.show(&plan, || format!("{plan:#}"));
            ExitCode::SUCCESS
        };
        let outcome = async {
            Ok::<_, Refusal>(match (self.lane.of(&request)?, self.dry_run) {
                (Some(launch), true) => show_plan(starter::server(home).await?.post("/fleet/preview", &launch).await?),
                (Some(launch), false) => lane::run(launch, home, output).await?,
                (None, true) => {
                    placed.clone()?;
                    show_plan(request.resolve(Origin::default(), home)?.dry_run()?)
                }
                (None, false) => {
                    // No server is started for a request that it would refuse. One that is running checks for itself,
                    // but a refusal from here says more of the agent.
                    if client::knock(home).is_err() {
                        request.resolve(Origin::default(), home)?;
                    }
                    let sent = self.send(home, &request, output).await;
                    sent.map_err(|error| request.resolve(Origin::default(), home).err().unwrap_or(error.into()))?
                }
            })
        };
        let refusal = match outcome.await {
            Ok(code) => return code,
            Err(refusal) => refusal.into_envelope(),
        };
        if !self.dry_run {
            Spool(home).record(&request.env, || json!(refusal));
        }
        if let Some(file) = request.spec.out.as_ref().filter(|_| !self.dry_run) {
            results::write_refusal(file, &refusal);
        }
        show_envelope(&refusal, output)
    }

    async fn send(&self, home: &Home, request: &jobs::Dispatch, output: &Output) -> Result<ExitCode> {
        loop {
            let (client, signals, started) = start(home, request).await?;
            let other = match started {
                Started::Job(view) if self.background => return Ok(show_handle(&view, output)),
                Started::Job(view) => {
                    let mut job = see_through(&client, signals, view.job, home).await;
                    // A person reads this warning on stderr, as the command ends.
                    if output.json {
                        job.findings.warnings.extend(text_input::unread_warning("prompt"));
                    }
                    return Ok(show_job(&job, output));
                }
                Started::Skipped(envelope) => return Ok(show_skipped(&envelope, output)),
                Started::Joined(view) => view.job.id,
            };
            output.note(&format!("Job {other} is already getting this answer. Waiting for it."));
            // It is somebody else's job, so a signal ends only the wait.
            let give_up =
                async { Err(Error::new(ErrorKind::Cancelled, format!("Job {other} goes on without this command."))) };
            if let Err(error) =
                client::cancellable::<Job>(signals, client.get(&format!("/jobs/{other}/end")), give_up).await
            {
                return Ok(show_envelope(&Envelope::refusal(error), output));
            }
        }
    }
}

/// For a request that has no `out`, and so is always run.
pub async fn run_to_end(home: &Home, request: &jobs::Dispatch) -> Result<Job> {
    match start(home, request).await? {
        (client, signals, Started::Job(view)) => Ok(see_through(&client, signals, view.job, home).await),
        _ => Err(Error::internal("a job with no result file was skipped")),
    }
}

async fn start(home: &Home, request: &jobs::Dispatch) -> Result<(Client, StopSignals, Started<JobView>)> {
    let client = starter::server_for(home, &request.spec.cwd).await?;
    let signals = StopSignals::listen().map_err(Error::internal)?;
    let started = client.post("/jobs", request).await?;
    Ok((client, signals, started))
}

async fn see_through(client: &Client, signals: StopSignals, job: Job, home: &Home) -> Job {
    let end = format!("/jobs/{}/end", job.id);
    let cancel = async {
        client.post::<bool>(&format!("/jobs/{}/cancel", job.id), &()).await?;
        client.get(&end).await
    };
    let wait = approvals::announce_during(client.get(&end), client, &job);
    let ended = client::cancellable(signals, wait, cancel).await;
    or_last_known(ended, job, home)
}

/// When a job's end was not heard, its last checkpoint still has the session id and what was written so far.
pub fn or_last_known(ended: Result<Job>, job: Job, home: &Home) -> Job {
    ended.unwrap_or_else(|error| {
        let mut job = Store::peek(&home.database(), |db| db.job(job.id.as_str())).unwrap_or(job);
        job.turns_mut().for_each(|turn| turn.abandon(&error));
        job.findings.parse = jobs::schema::fit(&job);
        job
    })
}

pub fn show_job(job: &Job, output: &Output) -> ExitCode {
    let mut envelope = job.envelope();
    if let Some(report) = job.answer_of(Role::Repair).filter(|_| !output.json) {
        envelope.result += &format!("\n\n{report}");
    }
    let code = show_envelope(&envelope, output);
    if job.worktree.as_ref().is_some_and(|worktree| worktree.discarded.is_none()) {
        output.note(&format!(
            "Its changes are in a worktree: `convene jobs diff {}`, then `apply` or `discard`.",
            short(job)
        ));
    }
    code
}

pub fn show_envelope(envelope: &Envelope, output: &Output) -> ExitCode {
    if output.json || !envelope.result.is_empty() {
        output.show(envelope, || envelope.result.clone());
    }
    envelope.remarks().iter().for_each(|remark| output.note(remark));
    envelope.process_exit_code().into()
}

fn show_skipped(envelope: &Value, output: &Output) -> ExitCode {
    let text = |key: &str| envelope[key].as_str().unwrap_or_default();
    output.show(envelope, || text("result").to_owned());
    output.note("── skipped: this is the result that --out holds for the same request");
    if text("status") == "success" {
        return ExitCode::SUCCESS;
    }
    output.note(&format!("{}: {}\n  --retry-nonretryable runs it again.", text("status"), text("error")));
    ExitCode::FAILURE
}

pub fn show_handle(JobView { job, pid, url, .. }: &JobView, output: &Output) -> ExitCode {
    output.show(&jobs::record::handle(job, *pid, url), || {
        format!("Started job {0}. Follow it with `convene jobs log {0} --follow`.", short(job))
    });
    job.findings.warnings.iter().for_each(|warning| output.note(&format!("warning: {warning}")));
    ExitCode::SUCCESS
}

fn short(job: &Job) -> &str {
    &job.id.as_str()[..8]
}
