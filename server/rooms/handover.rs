//! Hands a participant's part in a room to another agent, as when the first has hit a usage limit.

use super::{
    Asked, Caller, OnDrift, Rooms,
    model::{Body, Message, Room},
    participant,
    participants::must_be_idle,
    round::Round,
    store::messages::Draft,
};
use crate::{
    model::{Error, ErrorKind, Result, id::RoomId, turn::TurnState},
    store::{Db, Tx},
};
use std::sync::Arc;

/// What would happen if an answer's question were handed to a given agent, the successor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handover {
    /// The successor is asked the question.
    Asks,
    AlreadyAnswered,
    AlreadyAnswering,
    /// The successor has argued, or is to argue, the other side of the debate.
    Opponent,
}

impl Handover {
    pub fn of(db: &Db, room: &RoomId, answer: &Message, successor: &str) -> Result<Self> {
        let Body::Answer { question, .. } = answer.body else { return Ok(Self::Asks) };
        let relay = db.relay(room)?;
        let debate = relay.debate_on(question);
        if debate.is_some_and(|debate| debate.are_opponents(answer.author(), successor)) {
            return Ok(Self::Opponent);
        }
        let own_answers = db.answers_to(room, question, successor)?;
        let turns = || own_answers.iter().filter_map(Message::turn);
        if turns().any(|turn| turn.ending.is_none()) {
            return Ok(Self::AlreadyAnswering);
        }
        // A side speaks twice, so in a debate an earlier answer does not stand in for this one.
        if debate.is_none() && turns().any(|turn| turn.state() == TurnState::Success) {
            return Ok(Self::AlreadyAnswered);
        }
        Ok(Self::Asks)
    }
}

impl Rooms {
    /// Replaces the author of answer `number` with `successor`, and asks the successor the same question unless it has
    /// been asked already. A successor that is new to the room inherits the tier of the agent that leaves.
    pub async fn hand_over(
        self: &Arc<Self>,
        room: Room,
        number: i64,
        successor: String,
        on_drift: OnDrift,
        caller: &Caller,
    ) -> Result<Asked> {
        if caller.job.is_some() {
            return Err(Error::new(ErrorKind::Forbidden, "An agent cannot hand a seat over."));
        }
        let (mut round, turn) = self.round_on_same_question(room, number, caller).await?;
        let leaver = turn.receipt.agent;
        if leaver == successor {
            return Err(Error::invalid(format!("`{leaver}` cannot hand over to itself.")));
        }
        let lookup = {
            let id = round.room.id.clone();
            let successor = successor.clone();
            move |db: &Db| Ok((db.participants(&id)?, Handover::of(db, &id, &db.message(&id, number)?, &successor)?))
        };
        let (present, handover) = self.store.read(lookup).await?;
        let inherited = participant(&present, &leaver)?.tier.min(turn.receipt.tier);
        let tier = participant(&present, &successor).map_or(inherited, |participant| participant.tier);
        let progress = match handover {
            Handover::Asks => None,
            Handover::AlreadyAnswered => Some("has already answered"),
            Handover::AlreadyAnswering => Some("is already answering"),
            Handover::Opponent => {
                let message = format!("`{successor}` is on the other side of this debate, and cannot argue both.");
                return Err(
                    Error::conflict(message).hint(format!("Hand over to a third agent, or ask `{leaver}` again."))
                );
            }
        };
        let leaving = format!("{leaver} leaves the room until it is mentioned.");
        round.permission = Some(tier);
        round.on_drift = on_drift;
        round.agents = vec![successor.clone()];
        round.leaver = Some(leaver.clone());
        let Some(progress) = progress else {
            round.lead = Some(format!("{successor} takes over from {leaver} at {tier}, and has its part. {leaving}"));
            return self.run_asked(round, caller).await;
        };
        let notice = format!("{successor} takes over from {leaver}. It {progress}, so nobody was asked. {leaving}");
        self.hand_over_without_asking(round, notice, caller).await
    }

    async fn hand_over_without_asking(&self, round: Round, notice: String, caller: &Caller) -> Result<Asked> {
        let _queues_guard = self.queues.lock().await;
        let admitted = self.admit(&round.room, &round.agents, round.permission, caller).await?;
        let record = move |tx: &Tx| {
            let room = &round.room.id;
            for (successor, tier) in &admitted {
                tx.add_participant(room, successor, *tier)?;
                transfer_part(tx, &round, successor)?;
            }
            let number = tx.post(room, &Draft::Notice { text: &notice }, None)?;
            Ok(Asked::Queued { message: tx.message(room, number)?, answers: Vec::new() })
        };
        self.store.write(record).await
    }
}

/// If the round is a hand-over, gives the leaver's steps to `successor`, and takes the leaver out of the room.
pub(super) fn transfer_part(tx: &Tx, round: &Round, successor: &str) -> Result<()> {
    let (Some(leaver), Some(question)) = (&round.leaver, round.asked_before) else { return Ok(()) };
    must_be_idle(tx, &round.room, leaver)?;
    tx.change_relay(&round.room.id, |relay| relay.hand_over(leaver, successor, question))?;
    tx.remove_participant(&round.room.id, leaver)
}
