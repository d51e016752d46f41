//! Finds out which vendors' CLIs are installed, without running any.

use crate::{
    backends::{self, Cli},
    model::Env,
    runtime,
};
use std::path::PathBuf;

/// What was looked for on this machine.
pub struct Survey {
    pub installed: Vec<(&'static Cli, PathBuf)>,
    pub missing: Vec<&'static Cli>,
    /// The missing CLIs that Convene has not been run against, which are not worth recommending.
    pub untested: Vec<&'static str>,
    /// The folders on `PATH` that were searched.
    pub path: Vec<PathBuf>,
}

impl Survey {
    pub fn of(env: &Env) -> Self {
        let mut clis: Vec<_> = backends::clis().collect();
        clis.sort_by_key(|cli| cli.program);
        let mut installed = Vec::new();
        let mut missing = Vec::new();
        let mut untested = Vec::new();
        for cli in clis {
            match runtime::installed::find(cli, env) {
                Some(path) => installed.push((cli, path)),
                None if cli.tested => missing.push(cli),
                None => untested.push(cli.program),
            }
        }
        Self {
            installed,
            missing,
            untested,
            path: env.get_os("PATH").into_iter().flat_map(std::env::split_paths).collect(),
        }
    }
}
