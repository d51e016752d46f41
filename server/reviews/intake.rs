//! Takes each new answer into a review: reads it, checks its locations, and merges its reports with the others.

use super::{
    anchor,
    answer::{self, Claim},
    findings,
    markdown::code_block,
    merge,
    model::{
        Check, FindingId, Fitness, Group, Judgement, Place, Question, Reading, Report, Review, ReviewData, ReviewStep,
    },
    progress,
    workflow::Context,
};
use crate::host::git;

/// Returns whether the review has changed.
pub async fn take_in(review: &mut Review, context: &Context) -> bool {
    let is_unread = |step: &&ReviewStep| {
        step.has_ended && step.work.failure().is_none() && review.data.fitness(step.number).is_none()
    };
    let unread: Vec<ReviewStep> = review.steps.iter().filter(is_unread).cloned().collect();
    let reports_before = review.data.reports.len();
    for step in &unread {
        let read = match &step.key.question {
            Question::Review(_) => take_in_review(review, step, context).await,
            Question::Verify(ids) => take_in_verdicts(&mut review.data, step, ids),
        };
        review.data.readings.push(Reading { step: step.number, fitness: read.unwrap_or_else(Fitness::Malformed) });
    }
    if review.data.reports.len() > reports_before {
        regroup(review);
    }
    let had_final_ids = review.data.has_final_ids;
    review.data.has_final_ids |= !review.data.groups.is_empty() && progress::are_reviewers_done(review);
    !unread.is_empty() || review.data.has_final_ids != had_final_ids
}

async fn take_in_review(review: &mut Review, step: &ReviewStep, context: &Context) -> Result<Fitness, String> {
    let answer = answer::read_review(&step.work.progress.text)?;
    let cwd = &review.config.selection.cwd;
    let checkout = git::checkout(cwd).unwrap_or(cwd);
    let mut places = vec![None; answer.claims.len()];
    if let Some(snapshot) = &context.snapshot {
        places = anchor::locate(&answer.claims, &review.config.change, &context.material, snapshot, checkout).await;
    }
    for (claim, place) in answer.claims.into_iter().zip(places) {
        let report = report_of(&step.key.agent, claim, place);
        // A reviewer may repeat itself, in one answer or when it is asked again.
        if !review.data.reports.contains(&report) {
            review.data.reports.push(report);
        }
    }
    Ok(if answer.has_read_nothing { Fitness::ReadNothing } else { Fitness::Usable })
}

fn report_of(reviewer: &str, claim: Claim, place: Option<Place>) -> Report {
    let Claim { title, mut body, severity, path, line, end_line, mut suggestion, .. } = claim;
    // A suggestion replaces the lines that its reviewer named. Put in place of more or fewer, it would break the code.
    if let (Some(first), Some(Place { lines: Some(found), .. })) = (line, &place)
        && end_line.unwrap_or(first).saturating_sub(first) != found.last - found.first
        && let Some(code) = suggestion.take()
    {
        let lead = "The reviewer suggests this code, but wrote it for other lines than these:";
        body = format!("{body}\n\n{lead}\n\n{}", code_block(&code)).trim_start().to_owned();
    }
    let claimed_place = match (path, line, &place) {
        (Some(path), Some(line), None | Some(Place { lines: None, .. })) => Some(format!("{path}:{line}")),
        (Some(path), None, None) => Some(path),
        _ => None,
    };
    Report { reviewer: reviewer.to_owned(), title, body, severity, place, claimed_place, suggestion }
}

fn take_in_verdicts(data: &mut ReviewData, step: &ReviewStep, asked: &[FindingId]) -> Result<Fitness, String> {
    for verdict in answer::read_verdicts(&step.work.progress.text, asked)? {
        let mut judgement = verdict.judgement;
        let mut duplicate_of = verdict.duplicate_of.filter(|id| *id != verdict.id);
        let has_lost_its_original = duplicate_of.take_if(|id| !findings::can_absorb(data, id)).is_some();
        // Rejecting a finding as a duplicate says nothing about the fault, so with no original to stand for it, it counts.
        if has_lost_its_original && judgement == Judgement::Rejected {
            judgement = Judgement::Uncertain;
        }
        let verifier = step.key.agent.clone();
        data.checks.push(Check { finding: verdict.id, verifier, judgement, duplicate_of, reason: verdict.reason });
    }
    Ok(Fitness::Usable)
}

/// Merges the reports again. Findings whose ids are final keep them, and the others are numbered in ranked order.
fn regroup(review: &mut Review) {
    let data = &mut review.data;
    let settled = if data.has_final_ids { std::mem::take(&mut data.groups) } else { Vec::new() };
    let seeds: Vec<Vec<usize>> = settled.iter().map(|group| group.reports.clone()).collect();
    let order_of_reviewer =
        |report: &Report| review.config.reviewers.iter().position(|it| it.name() == report.reviewer);
    let mut merged = merge::group(&data.reports, &seeds);
    // The order must not depend on who happened to answer first.
    for reports in &mut merged {
        reports.sort_by_key(|index| (order_of_reviewer(&data.reports[*index]), *index));
    }
    merged.sort_by_cached_key(|indexes| {
        let reports = || indexes.iter().map(|index| &data.reports[*index]);
        let gravity = std::cmp::Reverse((reports().map(|report| report.severity).max(), indexes.len()));
        let place = reports().find_map(|report| report.place.as_ref());
        let position = place.map(|place| (place.path.clone(), place.lines.as_ref().map(|lines| lines.first)));
        (gravity, position.is_none(), position, reports().map(|report| report.title.clone()).next())
    });

    let mut last_number = settled.len();
    data.groups.clear();
    for reports in merged {
        let id = match settled.iter().find(|group| group.reports.iter().any(|index| reports.contains(index))) {
            Some(group) => group.id.clone(),
            None => {
                last_number += 1;
                FindingId::numbered(last_number)
            }
        };
        data.groups.push(Group { id, reports, earlier_ruling: None, in_previous: Vec::new() });
    }
    recognise_earlier_findings(data);
}

/// Notes for each group what earlier reviews of the branch said of the same fault.
pub fn recognise_earlier_findings(data: &mut ReviewData) {
    let current: Vec<Vec<&Report>> = data.groups.iter().map(|group| data.reports_in(group)).collect();
    let ruled: Vec<Vec<&Report>> = data.earlier_rulings.iter().map(|it| it.reports.iter().collect()).collect();
    let previous = data.previous.iter().flat_map(|previous| &previous.findings);
    let previous: Vec<Vec<&Report>> = previous.map(|reports| reports.iter().collect()).collect();
    let rulings = merge::recognise(&current, &ruled);
    let repeats = merge::recognise(&current, &previous);
    for ((group, rulings), repeats) in data.groups.iter_mut().zip(rulings).zip(repeats) {
        group.earlier_ruling = rulings.into_iter().max();
        group.in_previous = repeats;
    }
}
