//! The rules of jobs and of the runtime under them, tested in process with scripted agents.

mod admission;
mod commands;
mod commits;
mod control;
mod faults;
mod handover;
mod later_turns;
mod origins;
mod recovery;
mod set_aside;
mod start_points;
mod turn_tools;

use crate::{
    jobs::{Admission, Dispatch, Origin, Overrides, model::Job},
    model::{ErrorKind, Tier, now_ms, turn::TurnState},
    testing::{Reply, Server, World, say},
};
use std::time::Duration;
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

fn failure(job: &Job) -> Option<ErrorKind> {
    job.turn().failure().map(|error| error.kind)
}

fn with_timeout(mut dispatch: Dispatch, timeout: Duration) -> Dispatch {
    dispatch.spec.options.timeout = timeout;
    dispatch
}
