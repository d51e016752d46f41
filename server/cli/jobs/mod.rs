//! `convene jobs`.

mod log;
mod worktree;

use super::{Output, client::Client, dispatch, output, starter, text_input};
use crate::{
    backends::PROMPT_LIMIT,
    host::{self, Home},
    http::api::jobs::{CancelJob, ExtendJob, GetJob, JobList, JobView, ListJobs, ResumeJob, SteerJob, WaitForJob},
    jobs::{Resume, model::Job, record},
    model::{Error, ErrorKind, Result, duration, text},
};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use std::{path::PathBuf, process::ExitCode, time::Duration};

/// Follow and control dispatched jobs
///
/// Every dispatch is a job, in the background or not. A unique prefix of its id will do.
#[derive(Args)]
pub struct Jobs {
    #[command(subcommand)]
    action: Action,
    /// Only the background jobs whose files are in this folder [default for `list`: $SUMMON_JOBS_DIR]
    #[arg(long, value_name = "DIR", global = true, display_order = 800)]
    job_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// List jobs, newest first
    List {
        /// How many to list, besides older ones that have not ended [default: 30 on a terminal, else 1000]
        #[arg(long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Show a job's state, and its envelope once it has one
    Status { id: String },
    /// Wait for a job to end, and print its envelope
    ///
    /// Exits 0 if it succeeded, 124 if the wait ran out, and 1 otherwise. Giving up does not stop the job.
    Wait {
        id: String,
        /// How long to wait [default: until it ends]
        #[arg(long, value_name = "DURATION")]
        timeout: Option<String>,
    },
    /// Print what a job has done and written, as text
    Log {
        id: String,
        /// Go on printing until it ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Stop a job, and everything that it started
    Cancel { id: String },
    /// Give a job more time
    Extend {
        id: String,
        /// How much more, as in 10m
        #[arg(long, alias = "job-duration")]
        duration: String,
    },
    /// Tell a job something: at once if its turn can take it, else when it is resumed
    Steer {
        id: String,
        #[command(flatten)]
        message: Message,
    },
    /// Continue a job that has ended, as a new background job in the same session
    Resume {
        id: String,
        #[command(flatten)]
        message: Message,
        /// Repeating the command with the same id gives the same job
        #[arg(long, alias = "job-request-id", value_name = "ID")]
        request_id: Option<String>,
    },
    /// Print the changes in a job's worktree, as a patch
    Diff { id: String },
    /// Merge those changes into your checkout, beside your own uncommitted work
    ///
    /// Nothing is staged or committed. If any file conflicts, nothing is changed, and it exits 1.
    Apply { id: String },
    /// Remove a job's worktree and its branch, with any changes in them
    ///
    /// Files that git ignores and commits that were made there are kept, and it says where. Dependencies and caches are not.
    Discard {
        id: String,
        /// Keep nothing, and go ahead even if it holds work that the diff cannot show, as in a submodule
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args)]
struct Message {
    /// What to tell it
    #[arg(long, alias = "job-message", value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Read that from a file, or from stdin with `-`, which may follow --message
    #[arg(long, alias = "job-message-file", value_name = "FILE")]
    message_file: Option<PathBuf>,
}

impl Jobs {
    pub fn is_for_people(&self) -> bool {
        matches!(self.action, Action::Log { .. } | Action::Diff { .. })
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let exported = host::own_env().path("SUMMON_JOBS_DIR").filter(|_| matches!(self.action, Action::List { .. }));
        // A folder that is not there yet simply has no jobs.
        let job_dir = self.job_dir.or(exported).map(|dir| dir.canonicalize().unwrap_or(dir));
        let client = starter::server(home).await?;
        let find = async |id: &str| {
            let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_hexdigit());
            let missing = |why: &str| Error::new(ErrorKind::NotFound, format!("There is no job `{id}`{why}."));
            let view: JobView = if is_id {
                client.call(&GetJob { key: id.to_lowercase(), seen: None }).await?
            } else {
                return Err(missing(""));
            };
            if job_dir.is_some() && view.job.spec.job_dir != job_dir {
                return Err(missing(" in that job folder"));
            }
            Ok(view)
        };
        match self.action {
            Action::List { limit } => {
                let limit = limit.unwrap_or(if output.json { 1000 } else { 30 });
                let folder = job_dir.as_ref().map(|dir| dir.to_string_lossy().into_owned());
                let JobList { rows, total } = client.call(&ListJobs { job_dir: folder, limit }).await?;
                let job_dir = job_dir.unwrap_or(home.jobs());
                output.show(&json!({"job_dir": job_dir.to_string_lossy(), "jobs": rows, "total": total}), || {
                    table(&rows)
                });
                if total > rows.len() {
                    output.note(&format!("{} older jobs are left out; --limit lists more.", total - rows.len()));
                }
            }
            Action::Status { id } => {
                let JobView { job, pid, url, .. } = find(&id).await?;
                let remarks = if job.has_ended { job.envelope().remarks().join("\n") } else { String::new() };
                output.show(&record::status(&job, pid), || {
                    format!("{}{url}\n{remarks}", table(&[record::row(&job, pid)]))
                });
                if let Some(notice) = job.worktree.and_then(|worktree| worktree.recovery_notice) {
                    output.note(&format!("warning: {notice}"));
                }
            }
            Action::Wait { id, timeout } => {
                let limit = timeout.as_deref().map(duration::parse_wait).transpose()?;
                return wait(&client, home, find(&id).await?.job, limit, output).await;
            }
            Action::Log { .. } if output.json => {
                return Err(Error::invalid("A log is text.").hint("`convene jobs status` gives JSON."));
            }
            Action::Log { id, follow } => {
                let mut view = find(&id).await?;
                let mut log = log::Log::default();
                while output.stream(&log.news(&view.job, !follow)) && follow && !view.job.has_ended {
                    // Each look brings the whole text, so a long one is looked at less often.
                    let bytes: usize = view.job.turns().map(|(_, turn)| turn.progress.text.len()).sum();
                    tokio::time::sleep(Duration::from_micros(bytes as u64 / 8)).await;
                    view = client.call(&GetJob { key: view.job.id.to_string(), seen: Some(view.revision) }).await?;
                }
            }
            Action::Diff { id } => return worktree::diff(&client, &find(&id).await?.job, output).await,
            Action::Apply { id } => return worktree::apply(&client, &find(&id).await?.job, output).await,
            Action::Discard { id, force } => {
                return worktree::discard(&client, &find(&id).await?.job, force, output).await;
            }
            Action::Cancel { id } => {
                let id = find(&id).await?.job.id;
                let was_live = client.call(&CancelJob { id: id.clone() }).await?.was_running;
                let job = client.call(&WaitForJob { id }).await?;
                let status = if was_live { "cancelled" } else { "already_ended" };
                let warnings = &job.turn().progress.warnings;
                warnings.iter().for_each(|warning| output.note(&format!("warning: {warning}")));
                let report = json!({"status": status, "job_id": job.id, "state": job.state(), "warnings": warnings});
                output.show(&report, || if was_live { "Stopped." } else { "It had already ended." }.into());
            }
            Action::Extend { id, duration: more } => {
                let extra_time = duration::parse(&more)?;
                let view = find(&id).await?;
                let limit =
                    client.call(&ExtendJob { id: view.job.id.clone(), extra_time }).await?.time_limit.as_millis()
                        as i64;
                let report = json!({"status": "extended", "job_id": view.job.id, "timeout_ms": limit});
                output.show(&report, || format!("Its time limit is now {}.", duration::display(limit)));
                view.job
                    .first
                    .receipt
                    .host
                    .iter()
                    .for_each(|host| output.note(&format!("{host} keeps the old one until the link carries this.")));
            }
            Action::Steer { id, message } => {
                let text = message.get()?.ok_or(Error::invalid("--message is missing."))?;
                let view = find(&id).await?;
                let live = client.call(&SteerJob { id: view.job.id.clone(), text }).await?.was_delivered;
                let report = json!({"status": if live { "delivered" } else { "queued" }, "job_id": view.job.id});
                let queued = || format!("Queued. The agent gets it when you run `convene jobs resume {id}`.");
                output.show(&report, || if live { "Delivered to the running turn.".into() } else { queued() });
            }
            Action::Resume { id, message, request_id } => {
                let resume = Resume { message: message.get()?, request_id, env: host::own_env() };
                let id = find(&id).await?.job.id;
                dispatch::show_handle(&client.call(&ResumeJob { id, resume }).await?, output);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Message {
    fn get(self) -> Result<Option<String>> {
        text_input::read("message", self.message.as_deref(), self.message_file.as_deref(), PROMPT_LIMIT)
    }
}

async fn wait(client: &Client, home: &Home, job: Job, limit: Option<Duration>, output: &Output) -> Result<ExitCode> {
    let limit = limit.filter(|_| !job.has_ended).unwrap_or(Duration::MAX);
    let end = dispatch::approvals::announce_during(client.call(&WaitForJob { id: job.id.clone() }), client, &job);
    let Ok(ended) = tokio::time::timeout(limit, end).await else {
        let error = Error::new(ErrorKind::Timeout, format!("The wait ran out. Job {} goes on.", job.id));
        output.fail(error);
        return Ok(ExitCode::from(124));
    };
    Ok(dispatch::show_job(&dispatch::or_last_known(ended, job, home), output))
}

fn table(rows: &[Value]) -> String {
    if rows.is_empty() {
        return "No jobs yet. `convene dispatch` starts one.".into();
    }
    let line = |row: &Value| {
        let cell = |key: &str| row[key].as_str().unwrap_or_default();
        let state = if row["suspect"] == true {
            "suspect"
        } else if cell("state") == "error" && !cell("error_kind").is_empty() {
            cell("error_kind")
        } else {
            cell("state")
        };
        vec![
            cell("job_id").chars().take(8).collect(),
            state.into(),
            cell("agent").into(),
            cell("worktree_state").into(),
            text::head(cell("title"), 60),
        ]
    };
    let header = ["JOB", "STATE", "AGENT", "WORKTREE", "TASK"].map(String::from).to_vec();
    output::table(&[header].into_iter().chain(rows.iter().map(line)).collect::<Vec<_>>())
}
