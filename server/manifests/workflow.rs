//! Tells the run engine how a manifest goes: each job starts once its dependencies have ended and its backend has room.

use super::{
    Item, Manifest,
    model::{EntryProgress, ManifestConfig, ManifestData, ManifestReport, ManifestRun},
    pin::pin,
};
use crate::{
    jobs::{
        Dispatch, FINDINGS_HEADING, HANDOFF_HEADING, JobSource, JobSummary, JobTask, LastingWorktree, Origin,
        Reservation, Sequel, model::Membership,
    },
    model::{Error, ErrorKind, Result, id::RunId},
    runs::{self, Applied, Consent, Kind, Launcher, Next, PlanScope, RunState, Runs, Task, Workflow},
    runtime::{Caller, TurnHandle},
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, HashSet};

/// Stands for the code of a job that goes on in another's worktree. That code follows from the jobs that it builds on,
/// whatever the user's checkout holds.
const CODE_OF_CHAIN: &str = "chain";

#[derive(Clone)]
pub struct ManifestWorkflow;

pub struct ManifestContext {
    pub(super) manifest: Manifest,
    /// The claim on each job's result file, by position.
    pub(super) reservations: Vec<Reservation>,
    /// The positions of the jobs whose handoff another job is given.
    pub(super) forwarded: HashSet<usize>,
}

/// A manifest takes no commands. It is cancelled as any run is, and resumed by running its file again.
#[derive(Clone, Serialize, Deserialize)]
pub enum NoCommand {}

impl Workflow for ManifestWorkflow {
    const KIND: Kind = Kind { name: "manifest", noun: "manifest run", listing: None, sealed: None };

    type Config = ManifestConfig;
    type Data = ManifestData;
    type Key = usize;
    type Work = EntryProgress;
    type Command = NoCommand;
    type Context = ManifestContext;

    fn next(run: &ManifestRun) -> Next<usize> {
        let ManifestConfig { entries, limits, .. } = &run.config;
        let mut is_launched = vec![false; entries.len()];
        let mut has_ended = vec![false; entries.len()];
        let mut busy = BTreeMap::<&str, usize>::new();
        for step in &run.steps {
            is_launched[step.key] = true;
            has_ended[step.key] = step.has_ended;
            if !step.has_ended {
                *busy.entry(&entries[step.key].backend).or_default() += 1;
            }
        }
        if has_ended.iter().all(|has_ended| *has_ended) {
            return Next::End(RunState::Finished);
        }
        let mut ready = Vec::new();
        // Neighbours mostly share a backend, so remembering the last full one spares a long manifest most lookups.
        let mut last_full = "";
        for (position, entry) in entries.iter().enumerate() {
            if is_launched[position] || entry.backend == last_full {
                continue;
            }
            let count = busy.entry(&entry.backend).or_default();
            if *count >= limits.of(&entry.backend) {
                last_full = &entry.backend;
            } else if entry.depends_on.iter().all(|needed| has_ended[*needed]) {
                *count += 1;
                ready.push(position);
            }
        }
        Next::Launch(ready, Consent::Given)
    }

    fn plan(run: &ManifestRun, position: &usize, scope: &PlanScope<Self>) -> Result<Task> {
        let ManifestContext { manifest, reservations, forwarded } = scope.context;
        let item = &manifest.items[*position];
        let membership = Membership { run_id: run.id.to_string(), file: run.config.file.clone(), job: item.id.clone() };
        let mut origin = Origin::unattended(JobSource::Manifest(membership), None);
        origin.result_file.code_digest = match item.worktree_from {
            Some(_) => Some(CODE_OF_CHAIN.to_owned()),
            None => run.config.trees.get(item.tree_key()).map(|tree| tree.digest.clone()),
        };
        for needed in &item.depends_on {
            let job = outcome_of(run, *needed).and_then(|outcome| outcome.job.as_ref());
            origin.result_file.builds_on.push(json!(job).to_string());
        }
        let (dispatch, worktree) = match lasting_worktree(run, item) {
            Ok(worktree) => (dispatch_with_handoffs(run, manifest, item), worktree),
            Err(error) => (dispatch_with_handoffs(run, manifest, item).and(Err(error)), None),
        };
        Ok(Task::Job(Box::new(JobTask {
            dispatch,
            sequel: Sequel { background: forwarded_findings(run, item), worktree },
            origin,
            reservation: Some(reservations[*position].clone()),
            keeps_handoff: forwarded.contains(position),
            if_cancelled: super::cancelled_error(),
        })))
    }

    async fn apply(_: &mut ManifestRun, command: NoCommand, _: &Runs, _: &Caller) -> Result<Applied<Self>> {
        match command {}
    }

    fn outcome(run: &ManifestRun, url: &str) -> String {
        format!("{}: {}\n{url}", run.title, ManifestReport::of(run.clone()).progress())
    }

    /// Chooses the state of the code that the run's requests are hashed with, by what the last run began with and left.
    fn admit(db: &Db, new: &mut ManifestRun) -> Result<Option<RunId>> {
        let mut last = None;
        if let Some(id) = db.latest_manifest_run(&new.config)? {
            let ManifestRun { config, data, .. } = ManifestRun::read(db, &id)?;
            last = Some((config.trees, if new.config.keep_results { None } else { data.trees_after }));
        }
        let (trees, warnings) = pin(std::mem::take(&mut new.config.trees), last);
        new.config.trees = trees;
        new.warnings.extend(warnings);
        Ok(None)
    }

    fn check_cancel(_: &ManifestRun, agent: &TurnHandle, _has_started_it: bool) -> Result<()> {
        agent.must_be_unconfined("stop a manifest")
    }

    /// Notes the state that the code was left in. A run with a job that is paused on extra usage is still unfinished.
    async fn on_end(run: &mut ManifestRun, _: &Runs, launcher: Option<&Launcher<Self>>) -> Result<()> {
        let Some(launcher) = launcher else { return Ok(()) };
        let outcomes: Vec<&JobSummary> = run.steps.iter().filter_map(|step| step.work.outcome.as_ref()).collect();
        if run.state != RunState::Finished || outcomes.iter().any(|outcome| outcome.is_paused()) {
            return Ok(());
        }
        // If no job changed the code, then whatever has changed is somebody else's doing, and makes the answers stale.
        let has_changed_code = outcomes.iter().any(|outcome| outcome.changed_checkout);
        let trees = if has_changed_code { launcher.context.manifest.trees().await } else { run.config.trees.clone() };
        run.data.trees_after = Some(trees);
        Ok(())
    }

    fn write_data(tx: &Tx, run: &ManifestRun) -> Result<()> {
        tx.note_manifest_run(run)?;
        runs::write_data(tx, &run.id, &run.data)
    }

    /// The latest run of a manifest stays, since the next run needs it to tell whether the result files still hold.
    fn may_prune(db: &Db, id: &RunId) -> Result<bool> {
        Ok(db.latest_manifest_run(&ManifestRun::read(db, id)?.config)?.as_ref() != Some(id))
    }
}

fn outcome_of(run: &ManifestRun, position: usize) -> Option<&JobSummary> {
    run.step(&position)?.work.outcome.as_ref()
}

fn lasting_worktree(run: &ManifestRun, item: &Item) -> Result<Option<LastingWorktree>> {
    let Some(first) = item.worktree_from else {
        return Ok(if item.has_lasting_worktree() { Some(LastingWorktree::Own) } else { None });
    };
    let id = &run.config.entries[first].id;
    let if_gone = Error::conflict(format!("It goes on in the worktree of `{id}`, which has been removed."))
        .hint(format!("To start the chain over, delete {}.", run.config.result_file(id).display()));
    match outcome_of(run, first).and_then(|outcome| outcome.job.clone()) {
        Some(job) => Ok(Some(LastingWorktree::From { job, if_gone })),
        None => Err(if_gone),
    }
}

fn forwarded_findings(run: &ManifestRun, item: &Item) -> Vec<String> {
    let mut sections = Vec::new();
    if item.forward_handoff {
        for needed in &item.depends_on {
            if let Some(findings) = outcome_of(run, *needed).and_then(|outcome| outcome.findings.as_ref()) {
                let id = &run.config.entries[*needed].id;
                sections.push(format!("{FINDINGS_HEADING} `{id}`\n\n{findings}"));
            }
        }
    }
    sections
}

/// Fails if a job that this one depends on has not succeeded.
fn dispatch_with_handoffs(run: &ManifestRun, manifest: &Manifest, item: &Item) -> Result<Dispatch> {
    let mut dispatch = item.dispatch(&manifest.env);
    for needed in &item.depends_on {
        let id = &manifest.items[*needed].id;
        match outcome_of(run, *needed) {
            Some(outcome) if outcome.is_paused() => {
                let message = format!("It depends on `{id}`, which is paused on extra usage.");
                return Err(Error::new(ErrorKind::CreditNotAllowed, message));
            }
            Some(outcome) if outcome.succeeded() => {
                if item.forward_handoff {
                    let handoff = outcome.handoff.as_deref().unwrap_or_default();
                    dispatch.prompt += &format!("\n\n{HANDOFF_HEADING} `{id}`\n\n{handoff}");
                }
            }
            _ => {
                let message = format!("It depends on `{id}`, which did not succeed.");
                return Err(Error::new(ErrorKind::DependencyFailed, message));
            }
        }
    }
    Ok(dispatch)
}
