//! Finds the failures that still call for an action, and the hand-overs that a room's cards and a job's page offer: other
//! CLIs that could replace an agent whose vendor refuses it.

use crate::{
    http::App,
    jobs::{Successor, is_shut_out, model::Job},
    model::{Env, Result, id::RoomId},
    rooms::{
        Handover,
        model::{Message, Participant},
    },
    setup::survey::Survey,
    store::Db,
};

/// An installed CLI that could take the place of whoever wrote an answer.
#[derive(Clone, PartialEq)]
pub struct Offer {
    /// The number of that answer.
    pub answer: i64,
    pub vendor: &'static str,
    /// The vendor has not been asked the question yet, so handing over costs a turn.
    pub asks: bool,
}

/// Returns the failed and stopped answers that have not been dealt with. An answer has been once its agent is asked
/// anything again, or has left the room.
pub fn open_failures(
    db: &Db,
    room: &RoomId,
    participants: &[Participant],
    pending: &[Message],
) -> Result<Vec<Message>> {
    let mut failures = Vec::new();
    for Participant { agent, .. } in participants {
        let Some(last) = db.last_answer(room, agent)? else { continue };
        let is_asked_again = pending.iter().any(|answer| answer.author() == agent && answer.number > last.number);
        if !is_asked_again && last.turn().is_some_and(|turn| turn.failure().is_some()) {
            failures.push(last);
        }
    }
    Ok(failures)
}

/// Lists the offers on a room's open failures.
pub fn offers(db: &Db, room: &RoomId, failures: &[Message], vendors: &[&'static str]) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    for answer in failures {
        let Some(turn) = answer.turn().filter(|turn| is_shut_out(turn)) else { continue };
        let agent = answer.author();
        for vendor in vendors.iter().copied().filter(|vendor| *vendor != turn.receipt.backend && *vendor != agent) {
            let handover = Handover::of(db, room, answer, vendor)?;
            if handover != Handover::Opponent {
                offers.push(Offer { answer: answer.number, vendor, asks: handover == Handover::Asks });
            }
        }
    }
    Ok(offers)
}

/// The vendors that could take over a job whose own vendor has refused it.
pub fn successors(app: &App, job: &Job, env: &Env) -> Vec<Successor> {
    if !job.has_ended || job.resumed_by.is_some() || !is_shut_out(job.turn()) {
        return Vec::new();
    }
    app.jobs.successors(job, &vendors(env), env)
}

/// The installed CLIs that a hand-over is offered to.
pub fn vendors(env: &Env) -> Vec<&'static str> {
    Survey::of(env).installed.into_iter().filter(|(cli, _)| cli.tested).map(|(cli, _)| cli.program).collect()
}
