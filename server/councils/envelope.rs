//! A council as JSON: its envelope and its status. The names are Summon's where it has one, and a public contract.

use super::{
    Move,
    model::{Council, CouncilStep, Stage},
    progress::{CouncilProgress, Slot, SlotState},
    ranking::Ranking,
};
use crate::{
    jobs::envelope::Envelope,
    model::{Error, ErrorKind, now_ms, report::Report, turn::TurnState},
    runs::RunState,
};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub fn envelope(council: &Council, url: &str) -> Value {
    let progress = CouncilProgress::of(council);
    let Council { config, data, .. } = council;
    let last = || config.members.iter().filter_map(|member| progress.last_slot(member));
    let named =
        |parts: &[SlotState]| last().filter(|it| parts.contains(&it.state)).map(|it| it.agent).collect::<Vec<_>>();
    let failed = named(&[SlotState::Failed]);
    let excluded = named(&[SlotState::Dropped, SlotState::Excused]);
    let ranking = Ranking::of(&progress);
    let chair = synthesis(&progress, [&failed[..], &excluded].concat());
    let turns = || council.steps.iter().map(|step| step.turn());
    json!({
        "envelope": 1,
        "mode": "council",
        "status": match council.state {
            RunState::Paused => "paused",
            _ if progress.is_success() => "success",
            _ => "partial",
        },
        "headline": progress.headline(),
        "problems": progress.causes(),
        "credit_pause": council.credit_pause,
        "failed_members": failed,
        "run_id": council.id,
        "run_dir": data.run_dir,
        "url": url,
        "generation": data.generation,
        "state": council.state,
        "council_state": match council.state {
            RunState::Finished | RunState::Cancelled | RunState::TimedOut => "final",
            _ => status_in_progress(&progress),
        },
        "question": config.question,
        "context": data.notes,
        "rounds": config.rounds,
        "elapsed_ms": council.ended_ms.unwrap_or_else(now_ms) - data.began_ms,
        "warnings": progress.warnings().into_iter().chain(ranking.as_ref().and_then(Ranking::caveat)).collect::<Vec<_>>(),
        "billing_sources": turns().map(|turn| turn.billing().source.to_string()).collect::<BTreeSet<_>>(),
        "spend": council.spend(),
        "summary": {
            "members_requested": config.members.len(),
            "members_succeeded": progress.succeeded(),
            "members_failed": failed,
            "members_excluded": excluded,
            "quorum_met": progress.quorum_met,
            "chair_status": chair["status"],
            "results_dir": data.run_dir,
            "resume_available": council.state != RunState::Running && Move::Resume { context: None }.turns(council) > Some(0),
        },
        "synthesis": chair,
        "consensus_ranking": ranking.as_ref().map(|ranking| &ranking.scores),
        "ranking_balanced": ranking.as_ref().map(Ranking::is_balanced),
        "ballots": ranking.as_ref().map(|ranking| &ranking.ballots),
        "members": last().map(|slot| member(&progress, slot)).collect::<Vec<_>>(),
        "follow_ups": (0..data.follow_ups.len()).map(|index| follow_up(council, index)).collect::<Vec<_>>(),
        "summon": Envelope::signature(),
    })
}

/// The envelope of a council that was never convened.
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
    let answer = |step: &CouncilStep| {
        let failure = step.turn().failure().map(|failure| &failure.message);
        json!({"agent": step.agent(), "status": step.turn().state(), "answer": step.text(), "error": failure})
    };
    let answers: Vec<Value> = council.answers_to(index).map(answer).collect();
    json!({"question": council.data.follow_ups.get(index), "answers": answers})
}

/// Names the last round that ran to its end.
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
    match slot.state {
        SlotState::Waiting => "not_run",
        SlotState::Working => "running",
        SlotState::Done => "success",
        SlotState::Failed => "error",
        SlotState::Dropped | SlotState::Excused => "excluded",
    }
}

/// The fields that members and chairs have in common.
fn participant(council: &Council, slot: &Slot) -> Value {
    let snapshot = council.agent(slot.agent);
    let turn = slot.step.map(CouncilStep::turn);
    let fault = slot.fault();
    let served = turn.and_then(|turn| turn.progress.served_model.as_ref());
    json!({
        "agent": slot.agent,
        "backend": snapshot.map(|snapshot| &snapshot.backend),
        "model": served.or(snapshot.and_then(|snapshot| snapshot.model.as_ref())),
        "served_model": served,
        "permission": snapshot.map(|snapshot| snapshot.tier),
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
    // A member that is waiting to review is reported by its position's turn.
    let shown =
        if slot.state == SlotState::Waiting { progress.positions.slot(slot.agent).unwrap_or(slot) } else { slot };
    let mut member = participant(progress.council, shown);
    member["position"] = position.as_ref().map_or("", |position| position.latest()).into();
    member["first_position"] = json!(position.as_ref().map(|position| position.first));
    member["position_number"] = json!(progress.authors().iter().position(|it| *it == slot.agent).map(|at| at + 1));
    member["changed"] = json!(position.as_ref().and_then(|position| position.changed()));
    member["review"] = json!(progress.reviews.slot(slot.agent).and_then(Slot::answer).map(CouncilStep::text));
    member
}

fn synthesis(progress: &CouncilProgress, absent: Vec<&str>) -> Value {
    let council = progress.council;
    let chairs = &progress.chairs.0;
    let used = chairs.last().map_or(Value::Null, |slot| participant(council, slot));
    let text = progress.verdict().map(CouncilStep::text);
    let decision_status = if progress.quorum_met == Some(false) {
        Some("quorum_not_met")
    } else if text.is_none() {
        if council.state.has_ended() { Some("synthesis_failed") } else { None }
    } else if absent.is_empty() {
        Some("full_participation")
    } else if progress.is_success() {
        Some("early_exit")
    } else {
        Some("partial_participation")
    };
    let fallback = chairs.get(1);
    json!({
        "chairman": chairs.last().map_or(&*council.data.chair, |slot| slot.agent),
        "configured_chairman": council.config.chairman,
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
        "members_total": council.config.members.len(),
        "absent_members": absent,
        "quorum": council.config.quorum.map(|required| json!({"required": required, "met": progress.quorum_met})),
        "fallback_used": fallback.is_some(),
        "selection_reason": fallback.map(|_| format!("`{}` gave no synthesis", council.data.chair)),
        "primary": chairs.first().map(|slot| participant(council, slot)),
        "fallback": fallback.map(|slot| participant(council, slot)),
    })
}

pub fn status(council: &Council, url: &str) -> Value {
    let progress = CouncilProgress::of(council);
    let generation = council.data.generation;
    let mut stages = Map::new();
    let (current, stale): (Vec<_>, Vec<_>) = council.steps.iter().partition(|it| progress.slot_of(it).is_some());
    for step in stale.into_iter().chain(current).filter(|it| it.stage().follow_up().is_none()) {
        let slot = progress.slot_of(step);
        let is_carried = step.key.generation < generation && slot.is_some();
        let stage = json!({
            "generation": if is_carried { generation } else { step.key.generation },
            "status": slot.map_or("superseded", status_of),
            "carried_from": if is_carried { Some(step.key.generation) } else { None },
            "current": slot.is_some(),
        });
        stages.insert(stage_name(council, step), stage);
    }
    let started = || council.steps.iter().map(|step| step.turn()).filter(|turn| turn.started_ms.is_some());
    let abandoned: Vec<_> = started().filter(|turn| turn.state() == TurnState::Interrupted).map(|it| &it.id).collect();
    json!({
        "mode": "council-status",
        "run_id": council.id,
        "run_dir": council.data.run_dir,
        "url": url,
        "title": council.title,
        "created_ms": council.created_ms,
        "state": council.state,
        "headline": progress.headline(),
        "problems": progress.causes(),
        "current_generation": generation,
        "owner": if council.state == RunState::Running { Some(json!({"generation": generation})) } else { None },
        "phase": match council.state {
            RunState::TimedOut => "overall_timeout",
            RunState::Finished if progress.quorum_met == Some(false) => "quorum_not_met",
            _ if progress.verdict().is_some() => "synthesized",
            _ => status_in_progress(&progress),
        },
        "members": council.config.members,
        "chairman": council.data.chair,
        "rounds": council.config.rounds,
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

pub(super) fn stage_name(council: &Council, step: &CouncilStep) -> String {
    let agent = step.agent();
    let is_fallback = council.config.fallback.as_deref() == Some(agent) && council.data.chair != agent;
    match step.stage() {
        Stage::Position => format!("r1-{agent}"),
        Stage::Review => format!("r2-{agent}"),
        Stage::Chair if is_fallback => "chairman-fallback".into(),
        Stage::Chair => "chairman".into(),
        Stage::FollowUp(index) => format!("follow-up{}-{agent}", index + 1),
    }
}
