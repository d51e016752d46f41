//! `convene swarm`: turns each subcommand into one command on a swarm's tasks, and prints the response.

use crate::{
    cli::{
        Folder, Output,
        output::{cell, table},
        starter,
    },
    host::{self, Home, files, git},
    http::api::operator::{ChangeSwarm, CreateSwarm, GetSwarm, ListSwarmEvents},
    model::{
        Error, ErrorKind, Result,
        checked::{Digest, Id, Line},
        text,
    },
    operator::swarms::{
        self, SwarmConfig,
        order::{Order, Payload, Verb},
    },
    runtime,
};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use std::{path::PathBuf, process::ExitCode};

/// Hand out tasks to workers of your own, under leases
///
/// It launches nothing. A lease that runs out frees nothing either, until you settle its task.
#[derive(Args)]
pub struct Swarm {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: Folder,
    /// Runs are named within this folder, and `create`, `status`, `events` and `close` copy them there [default: the project]
    #[arg(long, value_name = "DIR", global = true)]
    swarm_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Make a swarm from a task file
    Create(CreateArgs),
    /// Show each task and its claim
    Status(SwarmName),
    /// Show what has happened, in order
    Events {
        #[command(flatten)]
        run: SwarmName,
        /// Only those after this `seq`
        #[arg(long, value_name = "N", default_value_t = 0)]
        after: i64,
    },
    /// Add a worker, or a new instance of one
    Register(WorkerArgs),
    /// Take a task, under a lease
    Claim {
        #[command(flatten)]
        worker_args: WorkerArgs,
        #[command(flatten)]
        task: OneTask,
        /// The digest of the request that the worker will carry out
        #[arg(long, alias = "swarm-request-sha256", value_name = "HEX")]
        request_sha256: Digest,
        #[command(flatten)]
        lease: Lease,
    },
    /// Extend a lease
    Renew {
        #[command(flatten)]
        claim: ClaimArgs,
        #[command(flatten)]
        lease: Lease,
    },
    /// End a claimed task as completed
    Complete(FinishArgs),
    /// End an attempt as failed; the task can be claimed again if it has attempts left
    Fail(FinishArgs),
    /// Answer a request to cancel
    Cancelled {
        #[command(flatten)]
        claim: ClaimArgs,
        /// The work may have gone on, or been paid for
        #[arg(long)]
        indeterminate: bool,
    },
    /// Record a message; only its digest, its length and a masked preview are kept
    Message {
        #[command(flatten)]
        worker_args: WorkerArgs,
        /// A worker, `coordinator` or `human`
        #[arg(long, value_name = "ID")]
        to: Id,
        /// Up to 12,000 characters
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        message: String,
    },
    /// Record a file that a claimed task produced
    Artifact {
        #[command(flatten)]
        claim: ClaimArgs,
        /// Its id
        #[arg(long, value_name = "ID")]
        artifact_id: Id,
        /// The file, relative to the project folder
        #[arg(long, value_name = "PATH")]
        file: Line,
        /// Record this URI in place of the path; it is never fetched
        #[arg(long)]
        uri: Option<Line>,
        /// Its media type
        #[arg(long, value_name = "TYPE", default_value = "application/octet-stream")]
        media_type: Line,
    },
    /// Ask a task's worker to stop
    Cancel(ResolveArgs),
    /// Let a task whose spend is uncertain be claimed again
    AuthorizeRetry(ResolveArgs),
    /// Give up a task that is pending or failed, or whose spend is uncertain
    Block(ResolveArgs),
    /// End a swarm whose tasks have all finished
    Close(SwarmName),
    /// Speak summon.swarm/v1 frames on stdin and stdout, as one worker's connection
    Stdio(SwarmName),
}

#[derive(Args)]
struct SwarmName {
    /// The swarm's name
    run_id: Id,
}

#[derive(Args)]
struct CreateArgs {
    #[command(flatten)]
    run: SwarmName,
    /// A JSON array of {"task_id", "request_sha256"}
    #[arg(long, alias = "swarm-tasks", value_name = "FILE")]
    tasks: PathBuf,
    /// What workers' frames must name [default: the digest of the project's path]
    #[arg(long, alias = "swarm-project-root-sha256", value_name = "HEX")]
    project_root_sha256: Option<Digest>,
    /// The same [default: the digest of the project's agents]
    #[arg(long, alias = "swarm-roster-sha256", value_name = "HEX")]
    roster_sha256: Option<Digest>,
    /// For each task, from 1 to 32
    #[arg(long, alias = "swarm-max-attempts", value_name = "N", default_value_t = 1)]
    max_attempts: usize,
}

#[derive(Args)]
struct WorkerArgs {
    #[command(flatten)]
    run: SwarmName,
    /// The worker's id
    #[arg(long, alias = "swarm-worker", value_name = "ID")]
    worker: Id,
    /// Its instance; once another has registered, this one is refused
    #[arg(long, alias = "swarm-instance", value_name = "ID")]
    instance: Option<Id>,
    /// Giving the same id again returns the first response, and changes nothing
    #[arg(long, value_name = "ID")]
    message_id: Option<Id>,
}

#[derive(Args)]
struct ClaimArgs {
    #[command(flatten)]
    worker_args: WorkerArgs,
    /// From `claim`
    #[arg(long, alias = "swarm-claim-id", value_name = "ID")]
    claim_id: Id,
    /// From `claim`
    #[arg(long, alias = "swarm-lease-generation", value_name = "N")]
    lease_generation: usize,
}

#[derive(Args)]
struct OneTask {
    /// The task
    #[arg(long, alias = "swarm-task-id", value_name = "ID")]
    task_id: Id,
}

#[derive(Args)]
struct Lease {
    /// From now, up to 24 hours [default: 30000]
    #[arg(long, alias = "swarm-lease-ms", value_name = "MS")]
    lease_ms: Option<i64>,
}

#[derive(Args)]
struct ReasonArgs {
    /// One line, for the events; paths and credentials in it are masked
    #[arg(long, alias = "swarm-reason", value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<Line>,
}

#[derive(Args)]
struct FinishArgs {
    #[command(flatten)]
    claim: ClaimArgs,
    /// The file of the result, whose digest is recorded
    #[arg(long, value_name = "FILE", required_unless_present = "envelope_sha256", conflicts_with = "envelope_sha256")]
    envelope: Option<PathBuf>,
    /// Or that digest
    #[arg(long, value_name = "HEX")]
    envelope_sha256: Option<Digest>,
    #[command(flatten)]
    why: ReasonArgs,
}

#[derive(Args)]
struct ResolveArgs {
    #[command(flatten)]
    run: SwarmName,
    #[command(flatten)]
    task: OneTask,
    /// Refuse unless the task has this request
    #[arg(long, alias = "swarm-request-sha256", value_name = "HEX")]
    request_sha256: Option<Digest>,
    #[command(flatten)]
    why: ReasonArgs,
}

impl Swarm {
    pub fn is_a_protocol(&self) -> bool {
        matches!(self.action, Action::Stdio(_))
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let resolve_folder = |dir| match self.action {
            Action::Create(_) => files::writable_folder(dir, "swarm folder"),
            _ => Ok(files::resolved(dir)),
        };
        let copy_folder = self.swarm_dir.as_deref().map(resolve_folder).transpose()?;
        let scope = copy_folder.clone().unwrap_or(git::project(&cwd).root.join(".agents/swarm"));
        let swarm_id = |run: &Id| swarms::id_of(&scope, run);
        let (run, mut answer, is_copied) = match self.action {
            Action::Stdio(SwarmName { run_id }) => {
                return super::frames::serve(home, &swarm_id(&run_id), &run_id).await;
            }
            Action::Create(create) => {
                let config = create.config(cwd, home)?;
                let run_id = config.run_id.clone();
                let status =
                    starter::server(home).await?.call(&CreateSwarm { swarm: swarm_id(&run_id), config }).await?;
                (run_id, status, true)
            }
            Action::Status(SwarmName { run_id }) => {
                (run_id.clone(), starter::server(home).await?.call(&GetSwarm { swarm: swarm_id(&run_id) }).await?, true)
            }
            Action::Events { run: SwarmName { run_id }, after } => {
                let events =
                    starter::server(home).await?.call(&ListSwarmEvents { swarm: swarm_id(&run_id), after }).await?;
                (run_id, json!({"status": "success", "events": events}), true)
            }
            action => {
                let (run, order) = action.order(&cwd)?;
                (run.clone(), send(home, &swarm_id(&run), &order).await?, order.verb == Verb::Close)
            }
        };
        answer["run_id"] = json!(run);
        let is_missing = answer["status"] == "missing";
        if is_copied
            && !is_missing
            && let Some(folder) = copy_folder
        {
            let events =
                starter::server(home).await?.call(&ListSwarmEvents { swarm: swarm_id(&run), after: 0 }).await?;
            let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
            files::update_all([(folder.join(&*run).join("events.jsonl"), lines)])?;
        }
        output.show(&answer, || readable(&answer));
        Ok(if is_missing { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Sends a command to a swarm. If the server goes away, the message id makes it safe to send again to the next.
pub async fn send(home: &Home, swarm: &str, order: &Order) -> Result<Value> {
    let request = ChangeSwarm { swarm: swarm.to_owned(), command: order.clone() };
    let mut attempts = 3;
    loop {
        attempts -= 1;
        match starter::server(home).await?.call(&request).await {
            Err(error) if error.kind == ErrorKind::Interrupted && attempts > 0 => {}
            answer => return answer,
        }
    }
}

impl CreateArgs {
    fn config(self, cwd: PathBuf, home: &Home) -> Result<SwarmConfig> {
        let roster =
            || runtime::roster(&Default::default(), &cwd, &host::own_env(), home).map(|catalog| catalog.digest());
        Ok(SwarmConfig {
            run_id: self.run.run_id,
            tasks: files::read_json(&self.tasks, 2 << 20)?,
            project_root_sha256: self.project_root_sha256.unwrap_or(Digest::of_json(&cwd.to_string_lossy())),
            roster_definition_sha256: self.roster_sha256.map_or_else(roster, Ok)?,
            max_attempts: self.max_attempts,
            cwd,
        })
    }
}

impl Action {
    fn order(self, cwd: &std::path::Path) -> Result<(Id, Order)> {
        let none = Payload::default();
        Ok(match self {
            Self::Register(worker_args) => {
                let worker_instance_id = worker_args.instance.clone().or(Some(worker_args.worker.clone()));
                let payload = Payload { worker_id: Some(worker_args.worker.clone()), worker_instance_id, ..none };
                worker_args.order(Verb::RegisterWorker, None, payload)
            }
            Self::Claim { worker_args, task, request_sha256, lease } => {
                let payload = Payload { task_id: Some(task.task_id), request_sha256: Some(request_sha256), ..none };
                worker_args.order(Verb::Claim, lease.lease_ms, payload)
            }
            Self::Renew { claim, lease } => claim.order(Verb::Renew, lease.lease_ms, none),
            Self::Complete(finish) => finish.order(Verb::Complete)?,
            Self::Fail(finish) => finish.order(Verb::Fail)?,
            Self::Cancelled { claim, indeterminate } => {
                claim.order(if indeterminate { Verb::Indeterminate } else { Verb::Cancelled }, None, none)
            }
            Self::Message { worker_args, to, message } => {
                let preview = text::label(Some(&message), 511).and_then(|line| line.parse().ok());
                let payload = Payload {
                    from: Some(worker_args.worker.clone()),
                    to: Some(to),
                    content_sha256: Some(Digest::of(&message)),
                    content_chars: Some(message.chars().count()),
                    preview: Some(preview.ok_or(Error::invalid("The message is blank."))?),
                    ..none
                };
                worker_args.order(Verb::SendMessage, None, payload)
            }
            Self::Artifact { claim, artifact_id, file, uri, media_type } => {
                let contents = files::read(&cwd.join(&*file), 64 << 20)?;
                let payload = Payload {
                    artifact_id: Some(artifact_id),
                    sha256: Some(Digest::of(&contents)),
                    bytes: Some(contents.len() as u64),
                    media_type: Some(media_type),
                    relative_path: if uri.is_some() { None } else { file.trim_start_matches("./").parse().ok() },
                    opaque_uri: uri,
                    ..none
                };
                claim.order(Verb::PublishArtifact, None, payload)
            }
            Self::Cancel(resolve) => resolve.order(Verb::CancelRequested),
            Self::AuthorizeRetry(resolve) => resolve.order(Verb::AuthorizeRetry),
            Self::Block(resolve) => resolve.order(Verb::Block),
            Self::Close(run) => run.order(Verb::Close, none),
            Self::Create(_) | Self::Status(_) | Self::Events { .. } | Self::Stdio(_) => {
                return Err(Error::internal("that is no order"));
            }
        })
    }
}

impl SwarmName {
    fn order(self, verb: Verb, payload: Payload) -> (Id, Order) {
        (
            self.run_id,
            Order { verb, message_id: Id::random("command"), worker: None, instance: None, lease_ms: None, payload },
        )
    }
}

impl WorkerArgs {
    fn order(self, verb: Verb, lease_ms: Option<i64>, payload: Payload) -> (Id, Order) {
        let (run, order) = self.run.order(verb, payload);
        let message_id = self.message_id.unwrap_or(order.message_id);
        (run, Order { message_id, worker: Some(self.worker), instance: self.instance, lease_ms, ..order })
    }
}

impl ClaimArgs {
    fn order(self, verb: Verb, lease_ms: Option<i64>, payload: Payload) -> (Id, Order) {
        self.worker_args.order(
            verb,
            lease_ms,
            Payload { claim_id: Some(self.claim_id), lease_generation: Some(self.lease_generation), ..payload },
        )
    }
}

impl FinishArgs {
    fn order(self, verb: Verb) -> Result<(Id, Order)> {
        let of_file = self.envelope.map(|file| files::read(&file, 64 << 20).map(Digest::of)).transpose()?;
        let payload = Payload {
            envelope_sha256: self.envelope_sha256.or(of_file),
            reason: self.why.reason,
            ..Payload::default()
        };
        Ok(self.claim.order(verb, None, payload))
    }
}

impl ResolveArgs {
    fn order(self, verb: Verb) -> (Id, Order) {
        let Self { run, task, request_sha256, why } = self;
        run.order(
            verb,
            Payload { task_id: Some(task.task_id), request_sha256, reason: why.reason, ..Payload::default() },
        )
    }
}

fn readable(answer: &Value) -> String {
    let rows = |key: &str, cells: &[&str]| -> Vec<Vec<String>> {
        let row = |item: &Value| cells.iter().map(|path| item.pointer(path).map(cell).unwrap_or_default()).collect();
        answer[key].as_array().into_iter().flatten().map(row).collect()
    };
    let mut text = format!("{}: {}\n", cell(&answer["run_id"]), cell(&answer["status"]));
    text += &table(&rows("tasks", &["/task_id", "/status", "/active_claim/worker_id"]));
    text += &table(&rows("events", &["/seq", "/event", "/task_id", "/worker_id", "/reason", "/preview"]));
    if answer["status"] == "claimed" {
        text += &format!("--claim-id {} --lease-generation {}", cell(&answer["claim_id"]), answer["lease_generation"]);
    }
    text + answer["url"].as_str().unwrap_or_default()
}
