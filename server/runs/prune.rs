//! What `prune` may remove of runs. A listed run stays for good, with its jobs. Any other goes once its jobs have gone.

use super::{AnyWorkflow, store};
use crate::{
    model::{Result, id::RunId},
    store::Db,
};

/// The runs that ended before `before_ms` and have nothing left, once the jobs in `stale_jobs` are gone.
pub fn stale_runs(
    db: &Db,
    workflows: &[&dyn AnyWorkflow],
    before_ms: i64,
    stale_jobs: &[String],
) -> Result<Vec<RunId>> {
    let mut stale = Vec::new();
    for run in store::prunable(db, before_ms, stale_jobs)? {
        if let Some(workflow) = workflows.iter().find(|workflow| workflow.kind().name == run.kind)
            && workflow.may_prune(db, &run.id)?
        {
            stale.push(run.id);
        }
    }
    Ok(stale)
}
