//! `convene context`, and the flags that bring a packet to a vote.

use crate::{
    cli::{Folder, Output, runs_dir},
    deliberations::context::{self as durable, Binding, SourceLocation},
    host::{self, Home, files},
    model::{Env, Error, Result, checked::first_fault, duration},
    operator::context_packet,
    runtime::project,
};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

/// Work out the digests of context packets
#[derive(Args)]
pub struct Context {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Subcommand)]
enum Action {
    /// Fill in a packet's digests, and for a vote the state of the code
    Seal(PacketArgs),
    /// Let one vote use a packet that has gone stale, for --accept-stale-file
    Accept {
        #[command(flatten)]
        args: PacketArgs,
        /// Why it still holds
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// The vote must end within this time
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse_lifetime_ms)]
        expires_in: i64,
        /// The vote's own --run-dir, if it will have one
        #[arg(long, value_name = "DIR")]
        run_dir: Option<PathBuf>,
    },
}

#[derive(Args)]
struct PacketArgs {
    /// The packet
    file: PathBuf,
    /// Write the result to this new file [default: print it]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// For a vote's packet: a file that stands for the state of the code, in place of git
    #[arg(long, value_name = "FILE")]
    context_observation_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Context")]
pub struct ForVote {
    /// Give the seats a sealed packet, if it is still fresh; see `convene context`
    #[arg(long, value_name = "FILE")]
    context_file: Option<PathBuf>,
    /// The revision manifest that the packet was sealed against
    #[arg(long, value_name = "FILE")]
    context_observation_file: Option<PathBuf>,
    /// Use a stale packet under this acceptance, which is for one vote
    #[arg(long, value_name = "FILE")]
    accept_stale_file: Option<PathBuf>,
}

impl Context {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let env = host::own_env();
        let (Action::Seal(args) | Action::Accept { args, .. }) = &self.action;
        let file = &args.file;
        let manifest = args.context_observation_file.as_deref();
        let text = files::read_input(file, context_packet::FILE_LIMIT)?;
        let schema = files::parse_json::<Value>(file, &text)?["schema"].clone();
        let document = match &self.action {
            Action::Seal(_) if schema == context_packet::SCHEMA => {
                first_fault([(manifest.is_none(), "--context-observation-file is for a vote's packet.")])?;
                let mut packet: context_packet::Packet = files::parse_json(file, &text)?;
                packet.seal().map(|()| json!(packet))
            }
            Action::Seal(_) if schema == durable::SCHEMA => {
                let mut packet: durable::Packet = files::parse_json(file, &text)?;
                // The draft stays part of the code, since a vote will not know of it.
                let location = location(&cwd, &env, manifest, args.out.iter(), None, home)?;
                packet.seal(&location).await.map(|()| json!(packet))
            }
            Action::Seal(_) => {
                Err(Error::invalid(format!("Its `schema` must be {} or {}.", context_packet::SCHEMA, durable::SCHEMA)))
            }
            Action::Accept { reason, expires_in, run_dir, .. } => {
                let location = location(&cwd, &env, manifest, args.out.iter().chain([file]), run_dir.clone(), home)?;
                files::parse_json::<durable::Packet>(file, &text)?
                    .accept(&location, reason.clone(), *expires_in)
                    .await
                    .map(|acceptance| json!(acceptance))
            }
        };
        let document = document.map_err(|error| error.in_file(file))?;
        match &args.out {
            Some(out) => {
                files::write_new(out, &format!("{document:#}\n"))?;
                output.show(&json!({"status": "success", "file": out}), || format!("Wrote {}.", out.display()));
            }
            None => output.show(&document, || format!("{document:#}")),
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl ForVote {
    /// Reads the packet that the flags name, if any, and checks that it is still fresh.
    pub async fn bind(&self, cwd: &Path, env: &Env, run_dir: Option<PathBuf>, home: &Home) -> Result<Option<Binding>> {
        let Self { context_file, context_observation_file: manifest, accept_stale_file: acceptance } = self;
        let Some(file) = context_file else {
            return first_fault([(
                manifest.is_none() && acceptance.is_none(),
                "--context-observation-file and --accept-stale-file need --context-file.",
            )])
            .map(|()| None);
        };
        let location = location(cwd, env, manifest.as_deref(), acceptance.iter().chain([file]), run_dir, home)?;
        let acceptance = acceptance.as_deref().map(|file| files::read_json(file, durable::FILE_LIMIT)).transpose()?;
        project::check_named_file(file)?;
        let packet: durable::Packet = files::read_json(file, durable::FILE_LIMIT)?;
        packet.bind(&location, acceptance).await.map(Some).map_err(|error| error.in_file(file))
    }
}

fn location<'a>(
    cwd: &'a Path,
    env: &'a Env,
    manifest: Option<&'a Path>,
    aside: impl Iterator<Item = &'a PathBuf>,
    run_dir: Option<PathBuf>,
    home: &Home,
) -> Result<SourceLocation<'a>> {
    let runs_root = runs_dir(run_dir)?.unwrap_or(home.runs()).join("deliberations");
    Ok(SourceLocation {
        cwd,
        env,
        manifest,
        aside: aside.map(|file| files::resolved(file)).chain(host::platform::redirections()).collect(),
        runs_root,
    })
}
