//! `convene usage`: reads, imports and exports how much of each account's allowance is left.

use crate::{
    cli::{Output, output::table},
    host::{self, Home, files},
    model::{Error, Result, text},
    setup::usage::{self, Observation, Snapshot, UsagePaths},
};
use clap::{Args, Subcommand};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

/// See what is left of your accounts' allowances; it never changes who runs
#[derive(Subcommand)]
pub enum Usage {
    /// Show what was last read or imported; asks nobody
    Status(Files),
    /// Replace the cache with a summon.usage/v1 export
    Import {
        /// The export
        #[arg(long, alias = "usage-from", value_name = "FILE")]
        from: PathBuf,
        #[command(flatten)]
        files: Files,
    },
    /// Ask CLIs for their accounts' limits; calls no model
    Refresh {
        /// claude, codex or both
        #[arg(long, alias = "usage-providers", value_name = "A,B", value_delimiter = ',', required = true)]
        providers: Vec<String>,
        /// Agree to that one read of each account
        #[arg(long)]
        allow_account_usage_read: bool,
        /// Check that they could be asked, and ask none
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        files: Files,
    },
    /// Write all that is known as an export, with nothing that names an account
    Export {
        /// A new file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        #[command(flatten)]
        files: Files,
    },
    /// Write a made-up export, to show the format
    Example {
        /// A new file
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

#[derive(Args)]
pub struct Files {
    /// What was imported [default: $SUMMON_USAGE_CACHE, or ~/.agents/summon-usage-v1.json]
    #[arg(long, alias = "usage-cache", value_name = "FILE")]
    cache: Option<PathBuf>,
    /// What the CLIs said [default: usage.json in Convene's folder]
    #[arg(long, alias = "usage-live-store", value_name = "FILE")]
    live_store: Option<PathBuf>,
}

impl Usage {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let env = host::own_env();
        let open = |files: Files| UsagePaths::of(files.cache, files.live_store, &env, home);
        let has_asked = matches!(self, Self::Refresh { .. });
        let paths = match self {
            Self::Example { out } => return write(&Snapshot::example()?, &out, output),
            Self::Export { out, files } => return write(&open(files).export()?, &out, output),
            Self::Status(files) => open(files),
            Self::Import { from, files } => {
                let paths = open(files);
                paths.import(&from)?;
                paths
            }
            Self::Refresh { providers, allow_account_usage_read, dry_run, files } => {
                if !allow_account_usage_read && !dry_run {
                    return Err(Error::invalid("This reads your account's limits from its vendor.")
                        .hint("Agree to that with --allow-account-usage-read."));
                }
                let paths = open(files);
                let providers = text::names(&providers);
                if providers.is_empty() {
                    return Err(Error::invalid("--providers names none."));
                }
                let programs =
                    providers.iter().map(|provider| usage::program(provider, &env)).collect::<Result<Vec<_>>>()?;
                if dry_run {
                    let plan = json!({"status": "success", "dry_run": true, "provider_contacted": false, "providers": providers});
                    output.show(&plan, || format!("{} could be asked. Nobody was.", providers.join(" and ")));
                    return Ok(ExitCode::SUCCESS);
                }
                home.create()?;
                for program in programs {
                    paths.refresh(&program).await?;
                }
                paths
            }
        };
        let mut status = paths.status()?;
        let observations = paths.observations()?;
        status["provider_contacted"] = has_asked.into();
        output.show(&status, || readable(&observations));
        Ok(ExitCode::SUCCESS)
    }
}

fn write(snapshot: &Snapshot, file: &Path, output: &Output) -> Result<ExitCode> {
    files::write_new(file, &format!("{:#}\n", json!(snapshot)))?;
    let count = snapshot.observations.len();
    let answer =
        json!({"schema": usage::SCHEMA, "status": "success", "provider_contacted": false, "observation_count": count});
    output.show(&answer, || format!("Wrote {} to {}.", text::count(count, "observation"), file.display()));
    Ok(ExitCode::SUCCESS)
}

fn readable(observations: &[Observation]) -> String {
    let row = |observation: &Observation| {
        let resets = observation.reset_at.map(|at| format!("resets {at:.0}")).unwrap_or_default();
        let age = if observation.is_fresh() { String::new() } else { format!("as of {:.0}", observation.retrieved_at) };
        vec![observation.provider.clone(), observation.name(), observation.left(), resets, age]
    };
    match observations {
        [] => "Nothing is known. `convene usage refresh` asks claude or codex.".into(),
        _ => table(&observations.iter().map(row).collect::<Vec<_>>()),
    }
}
