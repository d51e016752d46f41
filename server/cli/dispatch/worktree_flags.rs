//! The flags of `convene dispatch` that make a worktree, set it up and check it.

use crate::{
    cli::check_flags::{SandboxFlags, check_request},
    jobs::model::{Checkout, Spec},
    model::{Error, Result, worktree::StartPoint},
};
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Worktree and check")]
pub struct WorktreeFlags {
    /// Work in a new git worktree, to review with `convene jobs diff`
    #[arg(long, value_name = "NAME", num_args = 0..=1)]
    worktree: Option<Option<String>>,
    /// Start it from this branch or commit [default: your last commit]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Start it from your uncommitted work
    #[arg(long)]
    with_changes: bool,
    /// Do not run the project's `setup` in it
    #[arg(long)]
    no_setup: bool,
    /// Afterwards run the project's check, or this shell command, in the sandbox; the job fails if that does
    #[arg(long, value_name = "CMD", num_args = 0..=1)]
    check: Option<Option<String>>,
    /// How long the check may run [default: the project's `check_timeout`, or 30m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<String>,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

impl WorktreeFlags {
    pub fn apply(&self, spec: &mut Spec) -> Result<()> {
        if self.check_timeout.is_some() && self.check.is_none() {
            return Err(Error::invalid("--check-timeout needs --check."));
        }
        if self.base.is_some() && self.with_changes {
            return Err(Error::invalid("--base cannot go with --with-changes, which starts from your last commit."));
        }
        spec.worktree = self.worktree.clone().map(Checkout::New);
        spec.start = StartPoint { base: self.base.clone(), with_changes: self.with_changes };
        spec.skips_setup = self.no_setup;
        if let Some(command) = self.check.clone() {
            spec.check = Some(check_request(command, self.check_timeout.as_deref())?);
        }
        spec.consent = self.sandbox.consent();
        Ok(())
    }
}
