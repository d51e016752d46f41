//! Where a turn is to run when that is on a paired machine, as `--host` or an agent's `host` names it.

use super::{Error, Result, checked::is_name, text, worktree::Checkout};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, str::FromStr};

/// Stored with a job as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// The paired machine's name.
    pub host: String,
    /// The folder on that machine. Without one, it has the same path as the folder here.
    pub cwd: Option<PathBuf>,
    pub worktree: Option<Checkout>,
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        if let Some(cwd) = &self.cwd {
            write!(f, ":{}", cwd.display())?;
        }
        Ok(())
    }
}

impl Remote {
    /// Sets the folder if one was given separately from the machine's name, and checks that the folder is absolute.
    pub fn at(mut self, cwd: Option<PathBuf>) -> Result<Self> {
        if self.cwd.is_some() && cwd.is_some() {
            return Err(Error::invalid(format!("The folder on {} is named twice.", self.host)));
        }
        self.cwd = self.cwd.or(cwd);
        match self.cwd.as_ref().filter(|cwd| cwd.is_relative()) {
            Some(cwd) => {
                Err(Error::invalid(format!("A folder on {} needs its whole path, not `{}`.", self.host, cwd.display())))
            }
            None => Ok(self),
        }
    }
}

/// Parses `MACHINE` or `MACHINE:FOLDER`, as in `box:/srv/shop`.
impl FromStr for Remote {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (host, cwd) =
            typed.trim().split_once(':').map_or((typed.trim(), None), |(host, cwd)| (host, Some(cwd.trim())));
        if !is_name(host) {
            return Err(Error::invalid(format!("`{}` is not the name of a machine.", text::head(host, 80))));
        }
        Self { host: host.to_owned(), cwd: None, worktree: None }.at(cwd.map(PathBuf::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(["box:/srv/shop"], str::parse::<Remote>);
}
