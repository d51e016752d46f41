//! `convene dispatch`.

use super::{Folder, Lookup, Output, client, starter};
use crate::{
    backends::PROMPT_LIMIT,
    host::{self, Home, files, platform::StopSignals},
    http::wire::JobView,
    jobs,
    model::{Error, Result, duration, envelope::Envelope, job::Job},
    store::Store,
};
use std::{path::PathBuf, process::ExitCode};

/// Run one agent on one prompt, and print the result
///
/// Prints one JSON envelope, or just the answer on a terminal. Exits 0 on success, 127 if the agent's CLI is not
/// installed, and 1 otherwise. Ctrl-C cancels the turn.
#[derive(clap::Args)]
pub struct Dispatch {
    /// The agent to run, from `convene list`
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What to ask
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from a file, or from stdin with `-`
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Use this model instead of the agent's own
    #[arg(long)]
    model: Option<String>,
    /// low, medium, high, xhigh, max, or none to leave it to the vendor [default: high]
    #[arg(long)]
    effort: Option<String>,
    /// How long the turn may run, from its launch, as in 90s or 1h [default: 10m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// Continue the session that an earlier envelope gave as `resume.session_id`
    #[arg(long, value_name = "SESSION")]
    resume: Option<String>,
    /// Show what would be run, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Return a handle at once, and leave the job running; see `convene jobs`
    #[arg(long, conflicts_with = "dry_run")]
    background: bool,
    /// Where a background job's record and result are written [default: $SUMMON_JOBS_DIR, or Convene's own folder]
    #[arg(long, value_name = "DIR", requires = "background")]
    job_dir: Option<PathBuf>,
    /// Accept an agent that has no tools and cannot see your files
    #[arg(long)]
    allow_text_only: bool,
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    lookup: Lookup,
}

impl Dispatch {
    /// Whatever goes wrong, exactly one object is printed.
    pub async fn run(self, home: &Home, output: &Output) -> ExitCode {
        let envelope = match self.request(home).map(|request| (request.prepare(home), request)) {
            Err(error) => Envelope::refusal(error),
            Ok((Err(refusal), _)) => refusal.into_envelope(),
            Ok((Ok(prepared), _)) if self.dry_run => {
                let plan = prepared.dry_run();
                output.show(&plan, || format!("{plan:#}"));
                return ExitCode::SUCCESS;
            }
            Ok((Ok(_), request)) if self.background => match start(home, &request).await {
                Ok(started) => return show_handle(&started, output),
                Err(error) => Envelope::refusal(error),
            },
            Ok((Ok(_), request)) => {
                run_to_end(home, &request).await.map_or_else(Envelope::refusal, |job| job.envelope())
            }
        };
        show_envelope(&envelope, output)
    }

    fn job_dir(&self, home: &Home) -> Result<PathBuf> {
        let Some(dir) = self.job_dir.clone().or(host::own_env().path("SUMMON_JOBS_DIR")) else {
            return Ok(home.jobs());
        };
        std::fs::create_dir_all(&dir).map_err(|cause| Error::io("create", &dir, &cause))?;
        files::existing_folder(&dir, "job folder")
    }

    fn request(&self, home: &Home) -> Result<jobs::Dispatch> {
        let agent =
            self.agent.clone().ok_or(Error::invalid("--agent is missing.").hint("`convene list` shows the agents."))?;
        let prompt = match (&self.prompt, &self.prompt_file) {
            (Some(prompt), None) => prompt.clone(),
            (None, Some(file)) => files::read_input(file, PROMPT_LIMIT)?,
            _ => return Err(Error::invalid("Give exactly one of --prompt and --prompt-file.")),
        };
        Ok(jobs::Dispatch {
            agent,
            prompt,
            cwd: self.folder.resolve()?,
            search: self.lookup.resolve()?,
            model: self.model.clone(),
            effort: self.effort.as_deref().map(str::parse).transpose()?,
            timeout: self.timeout.as_deref().map_or(Ok(duration::DEFAULT_TIMEOUT), duration::parse)?,
            resume: self.resume.clone(),
            allow_text_only: self.allow_text_only,
            job_dir: self.background.then(|| self.job_dir(home)).transpose()?,
            env: host::own_env(),
        })
    }
}

async fn start(home: &Home, request: &jobs::Dispatch) -> Result<JobView> {
    starter::server(home).await?.post("/jobs", request).await
}

async fn run_to_end(home: &Home, request: &jobs::Dispatch) -> Result<Job> {
    let client = starter::server(home).await?;
    let signals = StopSignals::listen().map_err(Error::internal)?;
    let JobView { job, .. } = client.post("/jobs", request).await?;
    let end = format!("/jobs/{}/end", job.id());
    let cancel = async {
        client.post::<bool>(&format!("/jobs/{}/cancel", job.id()), &()).await?;
        client.get(&end).await
    };
    let ended = client::cancellable(signals, client.get(&end), cancel).await;
    Ok(or_last_known(ended, job, home))
}

/// When a job's end was not heard, its last checkpoint still has the session id and what was written so far.
pub fn or_last_known(ended: Result<Job>, job: Job, home: &Home) -> Job {
    ended.unwrap_or_else(|error| {
        let mut job = Store::peek(&home.database(), |db| db.job(job.id().as_str())).unwrap_or(job);
        job.turn.abandon(&error);
        job
    })
}

pub fn show_envelope(envelope: &Envelope, output: &Output) -> ExitCode {
    if output.json || !envelope.result.is_empty() {
        output.show(envelope, || envelope.result.clone());
    }
    envelope.remarks().iter().for_each(|remark| output.note(remark));
    envelope.process_exit_code().into()
}

pub fn show_handle(JobView { job, pid, url, .. }: &JobView, output: &Output) -> ExitCode {
    let short = &job.id().as_str()[..8];
    output.show(&jobs::record::handle(job, *pid, url), || {
        format!("Started job {short}. Follow it with `convene jobs log {short} --follow`.")
    });
    ExitCode::SUCCESS
}
