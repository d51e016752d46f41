//! The JSON that `convene implement` prints. Its names are a public contract.

use super::{
    flags::Flag,
    summary::{AttemptSummary, Outcome, Summary},
    timeline::Line,
};
use crate::{
    model::{
        budget::Budget,
        id::{RunId, TurnId},
        spend::Spend,
    },
    reviews::model::{FindingId, Severity},
    runs::RunState,
};
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Document<'a> {
    run_id: &'a RunId,
    url: &'a str,
    title: &'a str,
    state: RunState,
    outcome: Option<Outcome>,
    reason: &'a str,
    hints: Vec<String>,
    checked: bool,
    branch: Option<&'a str>,
    commit: Option<&'a str>,
    base: &'a str,
    recommended: Option<&'a str>,
    /// The number of the attempt that `outcome`, `branch` and `commit` are about.
    attempt: usize,
    judge: Option<Judge<'a>>,
    applied: bool,
    pull_request: Option<&'a str>,
    spend: Spend,
    limits: Limits,
    attempts: Vec<Attempt<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Limits {
    rounds: usize,
    max_turns: Option<u32>,
    max_usd: Option<f64>,
    deadline_ms: Option<i64>,
}

#[derive(Serialize)]
struct Judge<'a> {
    agent: Option<&'a str>,
    /// The number of the attempt that won. A tie has none.
    winner: Option<usize>,
    reason: &'a str,
}

#[derive(Serialize)]
struct Attempt<'a> {
    number: usize,
    agent: &'a str,
    outcome: Option<Outcome>,
    reason: &'a str,
    question: Option<&'a str>,
    branch: Option<&'a str>,
    commit: Option<&'a str>,
    worktree: Option<&'a Path>,
    job_id: Option<&'a TurnId>,
    rounds: usize,
    steps: &'a [Line],
    open_findings: Vec<Finding<'a>>,
    flags: &'a [Flag],
    spend: Spend,
}

#[derive(Serialize)]
struct Finding<'a> {
    id: &'a FindingId,
    severity: Severity,
    title: &'a str,
    body: &'a str,
    location: Option<&'a str>,
    blocking: bool,
    /// The author's reason for leaving it.
    disputed: Option<&'a str>,
}

pub fn document<'a>(summary: &'a Summary, url: &'a str) -> Document<'a> {
    let run = summary.run;
    let chosen = summary.chosen();
    let Budget { turns: max_turns, usd: max_usd } = run.budget;
    let judge = summary.ruling.as_ref().map(|ruling| Judge {
        agent: ruling.judge,
        winner: ruling.winner.map(|index| index + 1),
        reason: &ruling.reason,
    });
    Document {
        run_id: &run.id,
        url,
        title: &run.title,
        state: run.state,
        outcome: summary.outcome,
        reason: &summary.reason,
        hints: summary.hints(),
        checked: summary.is_checked(),
        branch: chosen.branch(),
        commit: chosen.commit(),
        base: &run.config.start.commit,
        recommended: summary.recommended.map(|index| summary.attempts[index].agent()),
        attempt: summary.chosen + 1,
        judge,
        applied: summary.is_applied(),
        pull_request: summary.pull_request(),
        spend: summary.spend,
        limits: Limits { rounds: run.config.rounds, max_turns, max_usd, deadline_ms: run.deadline_ms },
        attempts: summary.attempts.iter().map(attempt).collect(),
        warnings: &run.warnings,
    }
}

fn attempt<'a>(summary: &'a AttemptSummary) -> Attempt<'a> {
    let mut open_findings = Vec::new();
    for (finding, disputed) in &summary.open_findings {
        open_findings.push(Finding {
            id: &finding.id,
            severity: finding.severity,
            title: &finding.title,
            body: &finding.body,
            location: finding.place.as_deref(),
            blocking: finding.is_blocking,
            disputed: *disputed,
        });
    }
    let attempt = &summary.attempt;
    Attempt {
        number: attempt.index + 1,
        agent: summary.agent(),
        outcome: summary.outcome,
        reason: &summary.reason,
        question: summary.question(),
        branch: summary.branch(),
        commit: summary.commit(),
        worktree: attempt.worktree().map(|worktree| worktree.path.as_path()),
        job_id: attempt.latest_job().map(|turn| &turn.job),
        rounds: attempt.rounds_used(),
        steps: &summary.lines,
        open_findings,
        flags: &summary.flags,
        spend: summary.spend,
    }
}
