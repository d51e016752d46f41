//! Finds what is using a worktree, or may yet come back to it.

use crate::{
    bridge::subagents::model::{State, Verdict},
    jobs::model::Job,
    manifests::{
        ManifestWorkflow,
        model::{ManifestReport, ManifestRun},
    },
    model::{Result, worktree::Worktree},
    reviews, runs,
    store::Db,
};
use std::collections::HashSet;

/// Says in a few words why the worktree is still needed, if it is.
pub fn find(db: &Db, worktree: &Worktree) -> Result<Option<String>> {
    let jobs = db.jobs_in_worktree(&worktree.id)?;
    if let Some(job) = jobs.iter().find(|job| !job.has_ended) {
        return Ok(Some(format!("its job is {}", job.activity())));
    }
    let operations = [
        (worktree.command_job.is_some(), "a check is running"),
        (worktree.pending_apply.is_some(), "an apply is not finished"),
        (worktree.pending_removal.is_some(), "`convene jobs discard` is not finished"),
    ];
    if let Some((_, reason)) = operations.into_iter().find(|(is_under_way, _)| *is_under_way) {
        return Ok(Some(reason.into()));
    }
    let Some(last) = jobs.last() else { return Ok(None) };

    let mut users = reviews::store::of_branch(db, &db.project_of(&last.id)?.id, &worktree.branch, u32::MAX)?;
    users.extend(jobs.iter().filter_map(|job| Some(job.step.as_ref()?.run.clone())));
    if let Some(run) = runs::open(db)?.iter().find(|run| users.contains(&run.id)) {
        return Ok(Some(format!("its {} has not ended", run.kind)));
    }
    let names: HashSet<&String> = jobs.iter().filter_map(|job| Some(&job.source.subagent()?.name)).collect();
    for name in names {
        let subagents = db.subagents(None, u32::MAX)?;
        let Some(subagent) = subagents.iter().find(|subagent| subagent.name == *name) else { continue };
        let verdict = subagent.outcome.as_ref().map(|outcome| outcome.state);
        let is_cut_off = subagent.state == State::Interrupted && verdict.is_none();
        if subagent.is_active() || is_cut_off || verdict == Some(Verdict::Held) {
            return Ok(Some(format!("subagent {name} is {}", subagent.status())));
        }
    }
    if jobs.iter().any(|job| job.source.manifest().is_some()) { unfinished_manifest(db, &jobs) } else { Ok(None) }
}

/// A manifest is resumed by running its file again. A job that it has yet to do builds on those that it depends on.
fn unfinished_manifest(db: &Db, jobs: &[Job]) -> Result<Option<String>> {
    let mut files = HashSet::new();
    for summary in runs::before::<ManifestWorkflow>(db, i64::MAX, u32::MAX)? {
        let report = ManifestReport::of(ManifestRun::read(db, &summary.id)?);
        let config = &report.run.config;
        let is_latest = files.insert((config.file.clone(), config.results_dir.clone()));
        if !is_latest || !config.file.exists() {
            continue;
        }
        for position in needed_positions(&report) {
            let is_entry = |job: &Job| {
                let membership = job.source.manifest();
                report.jobs[position].job.as_ref() == Some(&job.id)
                    || membership.is_some_and(|it| it.file == config.file && it.job == config.entries[position].id)
            };
            if jobs.iter().any(is_entry) {
                return Ok(Some(format!("needed to resume {}", config.file.file_name().unwrap_or_default().display())));
            }
        }
    }
    Ok(None)
}

/// The positions of the jobs on which an unfinished job depends, directly or not.
fn needed_positions(report: &ManifestReport) -> HashSet<usize> {
    let entries = &report.run.config.entries;
    let mut to_visit = Vec::new();
    for (entry, progress) in entries.iter().zip(&report.jobs) {
        if !progress.outcome.as_ref().is_some_and(|outcome| outcome.succeeded() && !outcome.suspect) {
            to_visit.extend(entry.depends_on.iter().copied());
        }
    }
    let mut needed = HashSet::new();
    while let Some(position) = to_visit.pop() {
        if needed.insert(position) {
            to_visit.extend(entries[position].depends_on.iter().copied());
        }
    }
    needed
}
