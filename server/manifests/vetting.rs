//! Finds the faults that would stop a manifest's work in worktrees halfway, before any job is paid for.

use super::{Item, Manifest, chains};
use crate::{
    host::off_thread,
    jobs::{JobSource, Origin, model::Membership},
    model::{Error, Result},
    roster::project_config::ProjectConfig,
    runs::Runs,
    runtime::Caller,
};
use std::collections::{HashMap, HashSet};

impl Manifest {
    /// Any fault of a job that is in a chain or has a check refuses the whole manifest. Any other job is refused by
    /// itself when its turn comes, unless the fault is in the project's settings.
    pub(super) async fn vet(&self, runs: &Runs, caller: &Caller) -> Result<()> {
        let mut writers = HashSet::new();
        let mut settings_faults = HashMap::new();
        for (position, item) in self.items.iter().enumerate() {
            if item.has_lasting_worktree() {
                if item.is_remote && item.is_in_chain() {
                    let error = Error::invalid("Its agent runs on another machine, and so cannot share a worktree.");
                    return Err(item.blame(error));
                }
                if self.vet_job(item, runs, caller).await.map_err(|error| item.blame(error))? {
                    writers.insert(position);
                }
            } else if item.spec.worktree.is_some() {
                let cwd = &item.spec.cwd;
                if !settings_faults.contains_key(cwd) {
                    settings_faults.insert(cwd, self.settings_fault(item, runs).await);
                }
                // A job that only reads does not use the settings.
                if let Some(fault) = &settings_faults[cwd]
                    && self.vet_job(item, runs, caller).await.err().as_ref() == Some(fault)
                {
                    return Err(item.blame(fault.clone()));
                }
            }
        }
        chains::refuse_unordered(&self.items, &writers)
    }

    async fn vet_job(&self, item: &Item, runs: &Runs, caller: &Caller) -> Result<bool> {
        let membership = Membership { run_id: String::new(), file: self.file.clone(), job: item.id.clone() };
        let origin = Origin::unattended(JobSource::Manifest(membership), caller.job.clone());
        runs.jobs().vet(item.dispatch(&self.env), origin).await
    }

    async fn settings_fault(&self, item: &Item, runs: &Runs) -> Option<Error> {
        let cwd = item.spec.cwd.clone();
        let env = self.env.clone();
        let home = runs.home().clone();
        off_thread(move || ProjectConfig::load(&cwd, &env, &home)).await.err()
    }
}
