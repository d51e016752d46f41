//! `convene dispatch`.

use super::{Folder, Lookup, Output, client, starter};
use crate::{
    backends::PROMPT_LIMIT,
    host::{self, Home, files, platform::StopSignals},
    jobs,
    model::{Error, Result, duration, envelope::Envelope, turn::Turn},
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
        let envelope = match self.request().map(|request| (request.prepare(home), request)) {
            Err(error) => Envelope::refusal(error),
            Ok((Err(refusal), _)) => refusal.into_envelope(),
            Ok((Ok(prepared), _)) if self.dry_run => {
                let plan = prepared.dry_run();
                output.show(&plan, || format!("{plan:#}"));
                return ExitCode::SUCCESS;
            }
            Ok((Ok(_), request)) => {
                submit(home, &request).await.map_or_else(Envelope::refusal, |turn| Envelope::of(&turn))
            }
        };
        if output.json || !envelope.result.is_empty() {
            output.show(&envelope, || envelope.result.clone());
        }
        envelope.remarks().iter().for_each(|remark| output.note(remark));
        envelope.process_exit_code().into()
    }

    fn request(&self) -> Result<jobs::Dispatch> {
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
            env: host::own_env(),
        })
    }
}

async fn submit(home: &Home, request: &jobs::Dispatch) -> Result<Turn> {
    let client = starter::server(home).await?;
    let signals = StopSignals::listen().map_err(Error::internal)?;
    let queued: Turn = client.post("/jobs", request).await?;
    let job = format!("/jobs/{}", queued.id);
    let cancel = async {
        client.post::<()>(&format!("{job}/cancel"), &()).await?;
        client.get(&job).await
    };
    client::cancellable(signals, client.get(&job), cancel).await.or_else(|error| {
        // The last checkpoint still has the session id and what was written so far.
        let mut turn = Store::peek(&home.database(), |db| db.turn(queued.id.as_str())).unwrap_or(queued);
        turn.abandon(&error);
        Ok(turn)
    })
}
