//! `convene auth`: checks whether each vendor's CLI is signed in, and runs its login command.

use super::{Project, doctor::describe, exit_code, trial};
use crate::{
    cli::Output,
    host::Home,
    model::{Result, duration},
    setup::{
        health::{self, Health},
        login::{self, Account},
    },
};
use serde_json::json;
use std::{process::ExitCode, time::Duration};

/// Check or repair a CLI's login
#[derive(clap::Subcommand)]
pub enum Auth {
    /// Say whether each CLI is signed in; changes nothing
    ///
    /// Exits 1 if none of those asked about is usable. A login that cannot be checked is unknown, and not a failure.
    Status {
        /// Only this backend
        #[arg(long, alias = "auth-backend", value_name = "BACKEND")]
        cli: Option<String>,
        /// Also make one small read-only turn on each installed CLI, which uses a little of your plan
        #[arg(long)]
        probe: bool,
        #[command(flatten)]
        args: LoginArgs,
    },
    /// Run the vendor's own login command, and nothing else
    ///
    /// Without --allow-auth-repair, only says what that command is. The login's output goes to stderr.
    Repair {
        /// The backend to sign in to
        backend: Option<String>,
        #[arg(long, alias = "cli", hide = true, conflicts_with = "backend")]
        auth_backend: Option<String>,
        /// Go ahead; the login may open a browser
        #[arg(long)]
        allow_auth_repair: bool,
        #[command(flatten)]
        args: LoginArgs,
    },
}

#[derive(clap::Args)]
pub struct LoginArgs {
    /// The login of this profile in ~/.agents/summon-profiles.json
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// How long the CLI may take [default: 30s for a check, 2m for --probe, 5m for a login]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    auth_timeout: Option<String>,
}

impl LoginArgs {
    fn limit(&self, default: Duration) -> Result<Duration> {
        self.auth_timeout.as_deref().map_or(Ok(default), duration::parse_unpaid)
    }
}

impl Auth {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let context = Project::default().context(home)?;
        match self {
            Self::Status { cli, probe, args } => {
                let Account { backends, profile } = Account::find(&context, cli.as_deref(), args.profile.as_deref())?;
                let limit = args.limit(health::PATIENCE)?;
                let mut healths = health::examine(&backends, profile.as_ref(), &context.env, limit).await?;
                if probe {
                    trial::run(&mut healths, &context, profile.as_ref(), args.limit(trial::PATIENCE)?).await?;
                }
                let is_ok = healths.values().any(Health::is_usable);
                let report = json!({"ok": is_ok, "probed": probe, "profile": args.profile, "backends": healths});
                output.show(&report, || describe(&healths));
                Ok(exit_code(is_ok))
            }
            Self::Repair { backend, auth_backend, allow_auth_repair, args } => {
                let account = Account::find(&context, backend.or(auth_backend).as_deref(), args.profile.as_deref())?;
                let repair = account.repair(&context, allow_auth_repair, args.limit(login::PATIENCE)?).await?;
                if output.json || repair.error.is_none() {
                    output.show(&repair, || match repair.auth_ok {
                        Some(_) => format!("{} is signed in.", repair.backend),
                        None => {
                            format!("The login ended. `convene auth status --cli {} --probe` tests it.", repair.backend)
                        }
                    });
                }
                if let Some(error) = &repair.error {
                    output.note(&format!("error: {error}"));
                }
                Ok(exit_code(repair.error.is_none()))
            }
        }
    }
}
