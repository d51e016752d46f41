//! Finds the hand-overs that a room's cards offer: other CLIs that could replace an agent whose vendor refuses it.

use crate::{
    model::{ErrorKind, Result, id::RoomId, turn::Turn},
    rooms::{
        Handover,
        model::{Message, Participant},
    },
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

/// Lists the offers. Only a participant's last answer has any, since whatever came before it has been dealt with.
pub fn offers(db: &Db, room: &RoomId, participants: &[Participant], vendors: &[&'static str]) -> Result<Vec<Offer>> {
    let pending_answers = db.pending_answers(room)?;
    let mut offers = Vec::new();
    for Participant { agent, .. } in participants {
        let is_answering = pending_answers.iter().any(|answer| answer.author() == agent);
        if is_answering {
            continue;
        }
        let last = db.last_answer(room, agent)?;
        let (Some(answer), Some(turn)) = (&last, last.as_ref().and_then(Message::turn)) else { continue };
        if !is_shut_out(turn) {
            continue;
        }
        for vendor in vendors.iter().copied().filter(|vendor| *vendor != turn.receipt.backend && vendor != agent) {
            let handover = Handover::of(db, room, answer, vendor)?;
            if handover != Handover::Opponent {
                offers.push(Offer { answer: answer.number, vendor, asks: handover == Handover::Asks });
            }
        }
    }
    Ok(offers)
}

/// Whether asking the same vendor again would not help.
fn is_shut_out(turn: &Turn) -> bool {
    turn.failure().is_some_and(|error| {
        matches!(error.kind, ErrorKind::RateLimited | ErrorKind::AuthenticationFailed | ErrorKind::ProviderForbidden)
    })
}
