//! `convene dispatch --lane`. The server chooses each candidate; this waits for it, and asks for the next.

use super::{see_through, show_envelope, show_job};
use crate::{
    cli::{Output, operator::fleet, starter},
    host::{Home, platform::StopSignals},
    http::api::jobs::JobView,
    jobs::{Dispatch, JobSource, model::Job},
    model::{
        Error, Result,
        checked::first_fault,
        lane::{Outcome, Proof, Verdict},
    },
    operator::fleet::Launch,
};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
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

    pub fn of(&self, dispatch: &Dispatch) -> Result<Option<Launch>> {
        let Self {
            lane: Some(lane),
            fleet_file: Some(file),
            fleet_approval_id: Some(id),
            fleet_data_proof: Some(proof),
        } = self
        else {
            let fault = "--lane, --fleet-file, --fleet-approval-id and --fleet-data-proof go together.";
            return first_fault([(!self.is_wanted(), fault)]).map(|()| None);
        };
        let (dispatch, draft) = (dispatch.clone(), fleet::read(file)?);
        Ok(Some(Launch { dispatch, draft, lane: lane.clone(), approval_id: id.clone(), proof: *proof, after: None }))
    }
}

pub async fn run(mut launch: Launch, home: &Home, output: &Output) -> Result<ExitCode> {
    let client = starter::server(home).await?;
    let mut last: Option<Job> = None;
    loop {
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let job = match (client.post::<Option<JobView>>("/fleet/launch", &launch).await, last) {
            (Ok(Some(view)), _) => see_through(&client, signals, view.job, home).await,
            (Ok(None), Some(job)) => return Ok(show_job(&job, output)),
            (Err(error), Some(mut job)) => {
                job.findings.warnings.push(format!("No other candidate was tried. {}", error.message));
                let failure = job.turn().failure().map(|failure| failure.message.clone());
                if let JobSource::Lane(selection) = &mut job.source {
                    for candidate in &mut selection.candidates {
                        lose(candidate, &failure, &error);
                    }
                }
                return Ok(show_envelope(&job.envelope(), output));
            }
            (outcome, None) => return Err(outcome.err().unwrap_or(Error::internal("a lane launched nothing"))),
        };
        if job.turn().failure().is_none() {
            return Ok(show_job(&job, output));
        }
        (launch.after, last) = (Some(job.id.to_string()), Some(job));
    }
}

/// The one that ran has failed, and `refusal` says why none after it could.
fn lose(candidate: &mut Verdict, failure: &Option<String>, refusal: &Error) {
    let own = refusal.hints.iter().find_map(|hint| hint.strip_prefix(&format!("{}: ", candidate.seat)));
    (candidate.outcome, candidate.reasons) = match candidate.outcome {
        Outcome::Selected => (Outcome::Failed, Vec::from_iter(failure.clone())),
        Outcome::Eligible => (Outcome::Ineligible, vec![own.unwrap_or(&refusal.message).to_owned()]),
        _ => return,
    };
}
