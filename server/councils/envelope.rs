//! A council as JSON: its envelope and its status. The names are Summon's where it has one, and a public contract.

use super::{
    Move,
    model::{Council, CouncilStep, Stage, State},
    progress::{CouncilProgress, Part, Slot},
    ranking::Ranking,
};
use crate::{
    jobs::envelope::Envelope,
    model::{Error, ErrorKind, now_ms, report::Report, turn::TurnState},
};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub fn envelope(council: &Council, url: &str) -> Value {
    let progress = CouncilProgress::of(council);
    let Council { charter, course, .. } = council;
    let last = || charter.members.iter().filter_map(|member| progress.last_slot(member));
    let named = |parts: &[Part]| last().filter(|it| parts.contains(&it.part)).map(|it| it.agent).collect::<Vec<_>>();
    let (failed, excluded) = (named(&[Part::Failed]), named(&[Part::Dropped, Part::Excused]));
    let (ranking, chair) = (Ranking::of(&progress), synthesis(&progress, [&failed[..], &excluded].concat()));
    let turns = || council.sittings.iter().map(|sitting| &sitting.turn);
    json!({
        "envelope": 1,
        "mode": "council",
        "status": match council.state {
            State::Paused => "paused",
            _ if progress.is_success() => "success",
            _ => "partial",
        },
        "headline": progress.headline(),
        "problems": progress.causes(),
        "credit_pause": course.credit_pause,
        "failed_members": failed,
        "run_id": council.id,
        "run_dir": course.run_dir,
        "url": url,
        "generation": course.generation,
        "state": council.state,
        "council_state": match council.state {
            State::Finished | State::Cancelled | State::TimedOut => "final",
            _ => status_in_progress(&progress),
        },
        "question": charter.question,
        "context": course.notes,
        "rounds": charter.rounds,
        "elapsed_ms": course.ended_ms.unwrap_or_else(now_ms) - course.began_ms,
        "warnings": progress.warnings().into_iter().chain(ranking.as_ref().and_then(Ranking::caveat)).collect::<Vec<_>>(),
        "billing_sources": turns().map(|turn| turn.billing().source.to_string()).collect::<BTreeSet<_>>(),
        "spend": council.spend(),
        "summary": {
            "members_requested": charter.members.len(),
            "members_succeeded": progress.succeeded(),
            "members_failed": failed,
            "members_excluded": excluded,
            "quorum_met": progress.quorum_met,
            "chair_status": chair["status"],
            "results_dir": course.run_dir,
            "resume_available": council.state != State::Running && Move::Resume { context: None }.turns(council) > Some(0),
        },
        "synthesis": chair,
        "consensus_ranking": ranking.as_ref().map(|ranking| &ranking.scores),
        "ranking_balanced": ranking.as_ref().map(Ranking::is_balanced),
        "ballots": ranking.as_ref().map(|ranking| &ranking.ballots),
        "members": last().map(|slot| member(&progress, slot)).collect::<Vec<_>>(),
        "follow_ups": (0..course.follow_ups.len()).map(|index| follow_up(council, index)).collect::<Vec<_>>(),
        "summon": Envelope::signature(),
    })
}

/// For a council that was never convened.
pub fn refusal(error: &Error) -> Value {
    json!({
        "envelope": 1,
        "mode": "council",
        "status": "error",
        "council_state": "failed",
        "error_kind": error.kind,
        "error": error.message,
        "hints": error.hints,
        "result": "",
    })
}

pub fn follow_up(council: &Council, index: usize) -> Value {
    let answer = |sitting: &CouncilStep| {
        let failure = sitting.turn.failure().map(|failure| &failure.message);
        json!({"agent": sitting.agent(), "status": sitting.turn.state(), "answer": sitting.text(), "error": failure})
    };
    let answers: Vec<Value> = council.answers_to(index).map(answer).collect();
    json!({"question": council.course.follow_ups.get(index), "answers": answers})
}

/// The last round that ran to its end.
fn status_in_progress(progress: &CouncilProgress) -> &'static str {
    let was_cut = |slot: &Slot| slot.fault().is_some_and(|fault| fault.kind == ErrorKind::Interrupted);
    let is_complete = |slots: &[Slot]| !slots.is_empty() && !slots.iter().any(|it| it.is_open() || was_cut(it));
    match (is_complete(&progress.positions.0), is_complete(&progress.reviews.0)) {
        (_, true) => "round2_complete",
        (true, _) => "round1_complete",
        _ => "started",
    }
}

fn status_of(slot: &Slot) -> &'static str {
    match slot.part {
        Part::Waiting => "not_run",
        Part::Working => "running",
        Part::Done => "success",
        Part::Failed => "error",
        Part::Dropped | Part::Excused => "excluded",
    }
}

/// What members and chairs have in common.
fn seat(council: &Council, slot: &Slot) -> Value {
    let (card, turn, fault) = (council.seat(slot.agent), slot.sitting.map(|sitting| &sitting.turn), slot.fault());
    let served = turn.and_then(|turn| turn.progress.served_model.as_ref());
    json!({
        "agent": slot.agent,
        "backend": card.map(|card| &card.backend),
        "model": served.or(card.and_then(|card| card.model.as_ref())),
        "served_model": served,
        "permission": card.map(|card| card.tier),
        "status": status_of(slot),
        "error_kind": fault.as_ref().map(|fault| fault.kind),
        "error": fault.map(|fault| fault.message),
        "elapsed_ms": turn.and_then(|turn| turn.elapsed_ms()),
        "billing": turn.map(|turn| turn.billing()),
        "warnings": turn.iter().flat_map(|it| it.receipt.warnings.iter().chain(&it.progress.warnings)).collect::<Vec<_>>(),
    })
}

fn member(progress: &CouncilProgress, slot: &Slot) -> Value {
    let position = progress.position(slot.agent);
    // Between the rounds, it is the position that a member has to show.
    let shown = progress.positions.slot(slot.agent).filter(|_| slot.part == Part::Waiting).unwrap_or(slot);
    let mut member = seat(progress.council, shown);
    member["position"] = position.as_ref().map_or("", |position| position.latest()).into();
    member["first_position"] = json!(position.as_ref().map(|position| position.first));
    member["position_number"] = json!(progress.authors().iter().position(|it| *it == slot.agent).map(|at| at + 1));
    member["changed"] = json!(position.as_ref().and_then(|position| position.changed()));
    member["review"] = json!(progress.reviews.slot(slot.agent).and_then(Slot::answer).map(CouncilStep::text));
    member
}

fn synthesis(progress: &CouncilProgress, absent: Vec<&str>) -> Value {
    let (council, chairs) = (progress.council, &progress.chairs.0);
    let used = chairs.last().map_or(Value::Null, |slot| seat(council, slot));
    let text = progress.verdict().map(CouncilStep::text);
    let decision_status = match () {
        () if progress.quorum_met == Some(false) => Some("quorum_not_met"),
        () if text.is_none() => council.state.has_ended().then_some("synthesis_failed"),
        () if absent.is_empty() => Some("full_participation"),
        () if progress.is_success() => Some("early_exit"),
        () => Some("partial_participation"),
    };
    let fallback = chairs.get(1);
    json!({
        "chairman": chairs.last().map_or(&*council.course.chair, |slot| slot.agent),
        "configured_chairman": council.charter.chairman,
        "backend": used["backend"],
        "model": used["model"],
        "status": chairs.last().map_or("not_run", status_of),
        "decision_status": decision_status,
        "recommendation": text,
        "structured": progress.synthesis(),
        "report": text.and_then(Report::parse),
        "billing": used["billing"],
        "warnings": used.get("warnings").unwrap_or(&json!([])),
        "members_succeeded": progress.succeeded(),
        "members_total": council.charter.members.len(),
        "absent_members": absent,
        "quorum": council.charter.quorum.map(|required| json!({"required": required, "met": progress.quorum_met})),
        "fallback_used": fallback.is_some(),
        "selection_reason": fallback.map(|_| format!("`{}` gave no synthesis", council.course.chair)),
        "primary": chairs.first().map(|slot| seat(council, slot)),
        "fallback": fallback.map(|slot| seat(council, slot)),
    })
}

pub fn status(council: &Council, url: &str) -> Value {
    let (progress, generation) = (CouncilProgress::of(council), council.course.generation);
    let mut stages = Map::new();
    let (current, stale): (Vec<_>, Vec<_>) = council.sittings.iter().partition(|it| progress.slot_of(it).is_some());
    for sitting in stale.into_iter().chain(current).filter(|it| it.brief.stage.follow_up().is_none()) {
        let slot = progress.slot_of(sitting);
        let is_carried = sitting.generation < generation && slot.is_some();
        let stage = json!({
            "generation": if is_carried { generation } else { sitting.generation },
            "status": slot.map_or("superseded", status_of),
            "carried_from": is_carried.then_some(sitting.generation),
            "current": slot.is_some(),
        });
        stages.insert(stage_name(council, sitting), stage);
    }
    let started = || council.sittings.iter().map(|sitting| &sitting.turn).filter(|turn| turn.started_ms.is_some());
    let abandoned: Vec<_> = started().filter(|turn| turn.state() == TurnState::Interrupted).map(|it| &it.id).collect();
    json!({
        "mode": "council-status",
        "run_id": council.id,
        "run_dir": council.course.run_dir,
        "url": url,
        "title": council.title,
        "created_ms": council.created_ms,
        "state": council.state,
        "headline": progress.headline(),
        "problems": progress.causes(),
        "current_generation": generation,
        "owner": (council.state == State::Running).then(|| json!({"generation": generation})),
        "phase": match council.state {
            State::TimedOut => "overall_timeout",
            State::Finished if progress.quorum_met == Some(false) => "quorum_not_met",
            _ if progress.verdict().is_some() => "synthesized",
            _ => status_in_progress(&progress),
        },
        "members": council.charter.members,
        "chairman": council.course.chair,
        "rounds": council.charter.rounds,
        "stages": stages,
        "attempts": {
            "started": started().count(),
            "finished": started().filter(|turn| turn.ending.is_some()).count() - abandoned.len(),
        },
        "abandoned_attempts": abandoned.len(),
        "abandoned_ids": abandoned,
        // A council and its turns are read in one transaction.
        "consistent": true,
    })
}

pub(super) fn stage_name(council: &Council, sitting: &CouncilStep) -> String {
    let agent = sitting.agent();
    let is_fallback = council.charter.fallback.as_deref() == Some(agent) && council.course.chair != agent;
    match sitting.brief.stage {
        Stage::Position => format!("r1-{agent}"),
        Stage::Review => format!("r2-{agent}"),
        Stage::Chair if is_fallback => "chairman-fallback".into(),
        Stage::Chair => "chairman".into(),
        Stage::FollowUp(index) => format!("follow-up{}-{agent}", index + 1),
    }
}
