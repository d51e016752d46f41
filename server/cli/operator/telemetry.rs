//! `convene telemetry`: turns the local record of how jobs end on and off, and clears it.

use crate::{
    cli::Output,
    host::{self, Home},
    model::Result,
    operator::telemetry::Spool,
};
use std::process::ExitCode;

/// Keep a local record of how jobs end; it is off until you enable it, and is never sent
#[derive(clap::Subcommand)]
pub enum Telemetry {
    /// Turn it on; SUMMON_TELEMETRY=1 or 0 overrides this
    Enable,
    /// Turn it off, and keep what is recorded
    Disable,
    /// Show whether it is on, and how much there is
    Status,
    /// Remove what is recorded, and leave it on or off
    Clear,
}

impl Telemetry {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let spool = Spool(home);
        match self {
            Self::Enable | Self::Disable => {
                crate::cli::must_be_a_person("choose that")?;
                spool.set(matches!(self, Self::Enable))?;
            }
            Self::Clear => spool.clear()?,
            Self::Status => {}
        }
        let status = spool.status(&host::own_env())?;
        output.show(&status, || {
            let state = if status["enabled"] == true { "on" } else { "off" };
            let why = if status["source"] == "environment" { ", by SUMMON_TELEMETRY" } else { "" };
            format!("Telemetry is {state}{why}. Events in {}: {}.", spool.file().display(), status["event_count"])
        });
        Ok(ExitCode::SUCCESS)
    }
}
