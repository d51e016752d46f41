//! `convene dispatch --lane`. The server chooses each candidate; this waits for it, and asks for the next.

use super::{progress, show_envelope, show_job, wait_for_end};
use crate::{
    cli::{Output, operator::fleet, starter},
    host::{Home, platform::StopSignals},
    http::api::operator::LaunchInLane,
    jobs::{Dispatch, JobSource, model::Job},
    model::{
        Error, Result,
        lane::{CandidateState, Proof, Verdict},
    },
    operator::fleet::Launch,
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
#[command(next_help_heading = "Lanes (an operator control)")]
pub struct Lane {
    /// In place of --agent: run the first eligible candidate of this approved lane; see `convene fleet`
    #[arg(long, value_name = "NAME")]
    lane: Option<String>,
    /// The sealed draft that has the lane
    #[arg(long, value_name = "FILE")]
    fleet_file: Option<PathBuf>,
    /// Its approval
    #[arg(long, value_name = "ID")]
    fleet_approval_id: Option<String>,
    /// What you vouch for about the prompt, to match the lane's data boundary
    #[arg(long, value_name = "PROOF")]
    fleet_data_proof: Option<Proof>,
}

impl Lane {
    pub fn is_wanted(&self) -> bool {
        self.lane.is_some()
            || self.fleet_file.is_some()
            || self.fleet_approval_id.is_some()
            || self.fleet_data_proof.is_some()
    }

    /// Builds the request for a launch in a lane, if the flags ask for one.
    pub fn of(&self, dispatch: &Dispatch) -> Result<Option<Launch>> {
        let Self {
            lane: Some(lane),
            fleet_file: Some(file),
            fleet_approval_id: Some(id),
            fleet_data_proof: Some(proof),
        } = self
        else {
            if self.is_wanted() {
                return Err(Error::invalid(
                    "--lane, --fleet-file, --fleet-approval-id and --fleet-data-proof go together.",
                ));
            }
            return Ok(None);
        };
        let dispatch = dispatch.clone();
        let draft = fleet::read(file)?;
        Ok(Some(Launch { dispatch, draft, lane: lane.clone(), approval_id: id.clone(), proof: *proof, after: None }))
    }
}

pub async fn run(launch: Launch, home: &Home, output: &Output) -> Result<ExitCode> {
    let client = starter::server(home).await?;
    let mut request = LaunchInLane(launch);
    let mut last: Option<Job> = None;
    loop {
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let job = match (client.call(&request).await, last) {
            (Ok(Some(view)), _) => {
                let wait = wait_for_end(&client, signals, view.job.clone(), home);
                progress::show_during(wait, &client, view.job, output).await
            }
            (Ok(None), Some(job)) => return Ok(show_job(&job, output)),
            (Err(error), Some(mut job)) => {
                job.observations.warnings.push(format!("No other candidate was tried. {}", error.message));
                let failure = job.turn().failure().map(|failure| failure.message.clone());
                if let JobSource::Lane(selection) = &mut job.source {
                    for candidate in &mut selection.candidates {
                        rule_out(candidate, &failure, &error);
                    }
                }
                return Ok(show_envelope(&job.envelope(), output));
            }
            (Ok(None), None) => return Err(Error::internal("a lane launched nothing")),
            (Err(error), None) => return Err(error),
        };
        if job.turn().failure().is_none() {
            return Ok(show_job(&job, output));
        }
        request.0.after = Some(job.id.to_string());
        last = Some(job);
    }
}

/// Updates a candidate's verdict once the selected one has failed, and `refusal` says why no other could run.
fn rule_out(candidate: &mut Verdict, failure: &Option<String>, refusal: &Error) {
    let own = refusal.hints.iter().find_map(|hint| hint.strip_prefix(&format!("{}: ", candidate.seat)));
    match candidate.outcome {
        CandidateState::Selected => {
            candidate.outcome = CandidateState::Failed;
            candidate.reasons = Vec::from_iter(failure.clone());
        }
        CandidateState::Eligible => {
            candidate.outcome = CandidateState::Ineligible;
            candidate.reasons = vec![own.unwrap_or(&refusal.message).to_owned()];
        }
        _ => {}
    }
}
