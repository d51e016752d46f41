//! Finds the login that an `auth` command is about, and runs the vendor's command that repairs it.

use super::{CommandContext, health};
use crate::{
    backends::Backend,
    model::{Error, ErrorKind, Result},
    roster::profiles::Profile,
    runtime::probe::Program,
};
use serde::Serialize;
use std::time::Duration;

/// How long a login may take, which is long enough for a person to finish in a browser.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Account {
    /// The backend that was named or that the profile is for, or else all of them.
    pub backends: Vec<&'static dyn Backend>,
    pub profile: Option<Profile>,
}

/// How a repair went.
#[derive(Serialize)]
pub struct Repair {
    /// `success`, `error`, or `blocked` if the login was not allowed to run.
    pub status: &'static str,
    pub backend: &'static str,
    pub profile: Option<String>,
    pub command: &'static str,
    pub exit_code: Option<i32>,
    /// Whether the CLI says afterwards that it is signed in. A login that exits 0 proves nothing by itself.
    pub auth_ok: Option<bool>,
    #[serde(flatten)]
    pub error: Option<Error>,
}

impl Account {
    pub fn find(context: &CommandContext, backend: Option<&str>, profile: Option<&str>) -> Result<Self> {
        let profile = profile.map(|name| Profile::find(name, &context.env)).transpose()?;
        let backends = super::chosen(&context.catalog()?, backend.or(profile.as_ref().map(|profile| &*profile.cli)))?;
        if let [only] = backends[..] {
            let name = only.name();
            if let Some(other) = profile.as_ref().filter(|profile| profile.cli != name) {
                return Err(Error::invalid(format!("The profile `{}` is for {}, not {name}.", other.name, other.cli)));
            }
            Program::cli_of(only)?;
        }
        Ok(Self { backends, profile })
    }

    /// Runs the vendor's login command, if a person has allowed that.
    pub async fn repair(&self, context: &CommandContext, is_allowed: bool, limit: Duration) -> Result<Repair> {
        let [backend] = self.backends[..] else {
            return Err(Error::invalid("Name the backend to sign in to.").hint("As in `convene auth repair claude`."));
        };
        if !super::is_built_in(backend) {
            let message = format!("Convene knows no login command for {}.", backend.name());
            return Err(Error::new(ErrorKind::BackendUnsupported, message).hint("Sign in as its makers describe."));
        }
        let program = Program::find(backend, self.profile.as_ref(), &context.env)?;
        let name = backend.name();
        let command = program.cli.login;
        let profile = self.profile.as_ref().map(|profile| profile.name.clone());
        let flag = profile.as_ref().map(|name| format!(" --profile {name}")).unwrap_or_default();
        let mut repair =
            Repair { status: "blocked", backend: name, profile, command, exit_code: None, auth_ok: None, error: None };

        if context.is_in_turn() || !is_allowed {
            let why = if context.is_in_turn() { "An agent cannot start a login" } else { "A login needs your consent" };
            let error = Error::new(ErrorKind::Forbidden, format!("{why}, so `{command}` was not run."));
            let hint = format!("In your own terminal, run `convene auth repair {name}{flag} --allow-auth-repair`.");
            return Ok(Repair { error: Some(error.hint(hint)), ..repair });
        }
        let failed = |how: String| Some(Error::new(ErrorKind::AuthenticationFailed, format!("`{command}` {how}.")));
        let ended = program.log_in(limit).await;
        repair.exit_code = ended.as_ref().ok().copied();
        repair.error = match ended {
            Ok(0) => {
                let healths = health::examine(&self.backends, self.profile.as_ref(), &context.env, health::PATIENCE);
                repair.auth_ok = healths.await?.get(name).and_then(|health| health.auth_ok);
                if repair.auth_ok == Some(false) {
                    failed(format!("ended, but {name} is still signed out"))
                } else {
                    None
                }
            }
            Ok(code) => failed(format!("exited with code {code}")),
            Err(error) if error.kind == ErrorKind::Timeout => Some(error.hint("Allow more with --auth-timeout.")),
            Err(error) => Some(error),
        };
        Ok(Repair { status: if repair.error.is_some() { "error" } else { "success" }, ..repair })
    }
}
