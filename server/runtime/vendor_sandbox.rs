//! Tells a backend whether its CLI's own sandbox can start here, and which of the user's tools it should open.

use crate::{
    host::platform::sandbox::{self, UserTools},
    model::{Env, Error, ErrorKind, Result},
};
use std::path::Path;

/// claude's sandbox stands on the same mechanism as Convene's. On Linux it also needs these on the turn's own `PATH`.
const PROGRAMS: &[&str] = if cfg!(target_os = "linux") { &["bwrap", "socat"] } else { &[] };

pub fn check(env: &Env, cwd: &Path) -> Result<UserTools> {
    for program in PROGRAMS {
        if which::which_in(program, env.get_os("PATH"), "/").is_err() {
            return Err(Error::new(ErrorKind::SandboxUnavailable, format!("Its sandbox needs `{program}`."))
                .hint("Install the packages bubblewrap and socat, as with `sudo apt install bubblewrap socat`."));
        }
    }
    sandbox::availability()?;
    Ok(UserTools::find(env, cwd))
}
