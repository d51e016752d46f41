//! Declares `--allow-credit`, with which a run goes on instead of pausing when its turns would be billed as extra
//! usage.

use crate::{host, model::Env, runtime::credit};

#[derive(clap::Args)]
pub struct Credit {
    /// Go on when a plan's limit is reached and turns are billed as extra usage, instead of pausing
    #[arg(long)]
    pub allow_credit: bool,
}

impl Credit {
    /// This process's environment, with the consent in it if that was given.
    pub fn env(&self) -> Env {
        let mut env = host::own_env();
        if self.allow_credit {
            credit::allow(&mut env);
        }
        env
    }
}
