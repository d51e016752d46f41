//! Tells a backend whether its CLI's own sandbox can start here, and which of the user's tools it should open.

use crate::{
    host::platform::sandbox::{self, UserTools},
    model::{Env, Error, ErrorKind, Result},
};
use std::path::Path;

pub fn check(env: &Env, cwd: &Path) -> Result<UserTools> {
    for program in sandbox::VENDOR_PROGRAMS {
        if which::which_in(program, env.get_os("PATH"), "/").is_err() {
            return Err(Error::new(ErrorKind::SandboxUnavailable, format!("Its sandbox needs `{program}`."))
                .hint("Install the packages bubblewrap and socat, as with `sudo apt install bubblewrap socat`."));
        }
    }
    sandbox::availability()?;
    Ok(UserTools::find(env, cwd))
}
