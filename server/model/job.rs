//! A job: a dispatched turn, and what is known about it besides.

use super::{envelope::Envelope, id::TurnId, turn::Turn};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub turn: Turn,
    /// The first line of its prompt.
    pub title: String,
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    /// Set for a background job.
    pub job_dir: Option<PathBuf>,
    /// Ties a result file to its launch record.
    pub nonce: String,
    pub resumes: Option<TurnId>,
    pub resumed_by: Option<TurnId>,
}

/// Something that a job was told after it was dispatched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Steering {
    pub at_ms: i64,
    /// It reached the running turn. Otherwise it waits for the job to be resumed.
    pub live: bool,
    pub text: String,
}

impl Job {
    pub fn id(&self) -> &TurnId {
        &self.turn.id
    }

    /// Summon's word for it: `prepared`, `running`, or the status of its envelope.
    pub fn state(&self) -> String {
        match (&self.turn.ending, self.turn.started_ms) {
            (None, None) => "prepared".into(),
            (None, Some(_)) => "running".into(),
            (Some(_), _) => Envelope::of(&self.turn).status(),
        }
    }

    pub fn envelope(&self) -> Envelope {
        let mut envelope = Envelope::of(&self.turn);
        envelope.details.extend(self.job_dir.as_ref().map(|_| ("job_nonce".into(), self.nonce.clone().into())));
        envelope
    }

    pub fn result_file(&self) -> Option<PathBuf> {
        Some(self.job_dir.as_ref()?.join(format!("{}.json", self.id())))
    }

    pub fn record_file(&self) -> Option<PathBuf> {
        Some(self.job_dir.as_ref()?.join(format!(".summon-records/{}.json", self.id())))
    }
}
