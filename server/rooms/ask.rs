//! Asking: decides who is asked, refuses or forks before anything is spent, and puts their turns in line.

use super::{Caller, Rooms, answer::Owed, check_text, drift, fork, mentions, participant, prompt};
use crate::{
    model::{
        Env, Error, ErrorKind, Result, Tier, duration,
        room::{Author, Body, Message, Room},
    },
    roster::Search,
    runtime::{Cast, Order, Seat, Ticket},
    store::{Draft, Tx},
};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    #[serde(rename = "message")]
    pub text: String,
    /// Whom to ask when the text mentions nobody.
    pub to: Vec<String>,
    /// Ask exactly `to`, whatever the text mentions.
    pub ignore_mentions: bool,
    pub permission: Option<Tier>,
    pub timeout_ms: Option<u64>,
    pub search: Search,
    /// Sending the same id again returns the first result, and asks nobody twice.
    pub message_id: Option<String>,
}

pub enum Asked {
    /// The answers are owed under `message`. There are none if it asked nobody.
    Queued {
        message: Message,
        answers: Vec<Message>,
    },
    Forked(Box<fork::Fork>),
}

impl From<fork::Fork> for Asked {
    fn from(fork: fork::Fork) -> Self {
        Self::Forked(fork.into())
    }
}

/// One decision to ask some agents something.
struct Round {
    room: Room,
    seats: Vec<(String, Tier)>,
    timeout: Duration,
    author: Author,
    text: String,
    /// The number of the question, when it is already in the room.
    again: Option<i64>,
    fresh: bool,
    message_id: Option<String>,
}

impl Rooms {
    pub async fn ask(&self, mut room: Room, question: Question, caller: &Caller) -> Result<Asked> {
        check_text(&question.text)?;
        caller.set_search(&mut room, question.search)?;
        let timeout =
            question.timeout_ms.map_or(Ok(duration::DEFAULT_TIMEOUT), |ms| duration::parse(&format!("{ms}ms")))?;
        let mentioned = if question.ignore_mentions {
            Vec::new()
        } else {
            self.mentioned(&room, &question.text, &caller.env).await?
        };
        let agents = if mentioned.is_empty() { question.to } else { mentioned };
        let seats = self.admit(&room, &agents, question.permission, caller).await?;
        let Question { text, message_id, .. } = question;
        self.run(
            Round { room, seats, timeout, author: caller.author(), text, again: None, fresh: false, message_id },
            caller,
        )
        .await
    }

    /// The agents that `text` asks, whether or not they are in the room yet.
    pub async fn mentioned(&self, room: &Room, text: &str, env: &Env) -> Result<Vec<String>> {
        let id = room.id.clone();
        let present = self.store.read(move |db| db.participants(&id)).await?;
        let present: Vec<String> = present.into_iter().map(|participant| participant.agent).collect();
        let others: Vec<String> = self.roster(room, env)?.names().into_iter().collect();
        mentions::resolve(text, &present, &others)
    }

    /// Asks again the question that answer `number` was for. With `fresh`, in a new session fed from the transcript.
    pub async fn retry(
        &self,
        room: Room,
        number: i64,
        fresh: bool,
        key: Option<String>,
        caller: &Caller,
    ) -> Result<Asked> {
        let id = room.id.clone();
        let (turn, question) = self
            .store
            .read(move |db| match db.message(&id, number)? {
                Message { posted: Some(_), body: Body::Answer { question, turn, .. }, .. } => {
                    Ok((turn, db.message(&id, question)?))
                }
                _ => Err(Error::new(ErrorKind::Conflict, format!("Message {number} is not an answer that has ended."))),
            })
            .await?;
        let round = Round {
            seats: self.admit(&room, std::slice::from_ref(&turn.receipt.agent), None, caller).await?,
            room,
            timeout: Duration::from_millis(turn.receipt.timeout_ms),
            author: caller.author(),
            text: question.text().to_owned(),
            again: Some(question.number),
            fresh,
            message_id: key,
        };
        self.run(round, caller).await
    }

    async fn run(&self, round: Round, caller: &Caller) -> Result<Asked> {
        let mut lines = self.lines.lock().await;
        let (id, key) = (round.room.id.clone(), round.message_id.clone());
        let (earlier, present, owed) = self
            .store
            .read(move |db| {
                let earlier = key.map(|key| db.sent_with(&id, &key)).transpose()?.flatten();
                Ok((earlier.map(|number| outcome(db, &id, number)).transpose()?, db.participants(&id)?, db.owed(&id)?))
            })
            .await?;
        if let Some(earlier) = earlier {
            return Ok(earlier);
        }

        let roster = self.roster(&round.room, &caller.env)?;
        let (mut enlisted, mut drifts) = (Vec::<(Seat, Ticket)>::new(), Vec::new());
        for (agent, tier) in &round.seats {
            let order = Order {
                cwd: round.room.cwd.clone(),
                env: caller.env.clone(),
                tier: *tier,
                model: None,
                effort: None,
                timeout: round.timeout,
                allow_text_only: true,
                setting: Some(prompt::setting(agent)),
            };
            let seat = Cast::find(&roster, agent, &caller.env)?.seat(order, &self.home)?;
            let (receipt, _) = seat.plan(&format!("{}{:2$}", round.text, "", prompt::OVERHEAD), None, &[])?;
            let mut in_line =
                owed.iter().filter(|answer| answer.author() == agent).filter_map(Message::turn).peekable();
            let is_busy = in_line.peek().is_some();
            if in_line.any(|turn| caller.job.iter().flat_map(|job| job.lineage()).any(|live| live.id == turn.id)) {
                let message = format!("`{agent}` is waiting for this very turn, so it could never answer it.");
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            if round.fresh && is_busy {
                let message = format!("`{agent}` is still answering, so its session cannot be replaced yet.");
                return Err(Error::new(ErrorKind::Conflict, message).hint("Wait for it, or stop it."));
            }
            // With no session, and none about to be made, there is nothing to drift from.
            let holder =
                participant(&present, agent).ok().filter(|held| !round.fresh && (is_busy || held.session.is_some()));
            drifts.extend(holder.and_then(|held| drift::between(agent, held.identity.as_ref()?, &seat.identity())));
            enlisted.push((seat, self.runtime.enlist(receipt, caller.job.as_ref())?));
        }
        if !drifts.is_empty() {
            let pending = round.again.is_none().then_some((round.author, round.text));
            let split = fork::Split {
                reason: drifts.join(", and "),
                seats: round.seats,
                pending,
                sender_key: round.message_id,
            };
            return self.store.write(move |tx| split.apply(tx, &round.room)).await.map(Asked::from);
        }

        let turns: Vec<_> =
            enlisted.iter().map(|(seat, ticket)| (seat.identity(), ticket.turn.clone(), ticket.parent())).collect();
        let room = round.room.id.clone();
        let record = move |tx: &Tx| {
            let under = round.record(tx)?;
            let mut numbers = Vec::new();
            for (identity, turn, parent) in &turns {
                tx.set_identity(&round.room.id, &turn.receipt.agent, identity)?;
                numbers.push(tx.owe_answer(&round.room, turn, parent.as_ref(), round.again.unwrap_or(under), under)?);
            }
            Ok((outcome(tx, &round.room.id, under)?, numbers))
        };
        let (asked, numbers) = self.store.write(record).await?;
        for ((seat, ticket), number) in enlisted.into_iter().zip(numbers) {
            lines.push(Owed {
                store: self.store.clone(),
                runtime: self.runtime.clone(),
                room: room.clone(),
                number,
                seat,
                ticket,
            });
        }
        Ok(asked)
    }
}

impl Round {
    /// Seats whoever is asked, and posts the message that their answers go under.
    fn record(&self, tx: &Tx) -> Result<i64> {
        let (room, key) = (&self.room.id, self.message_id.as_deref());
        tx.update_room(&self.room)?;
        for (agent, tier) in &self.seats {
            tx.seat(room, agent, *tier)?;
            if self.fresh {
                tx.set_session(room, agent, None)?;
            }
        }
        if self.again.is_none() {
            return tx.post(room, &Draft::Note { author: &self.author, to: None, text: &self.text }, key);
        }
        let agents: Vec<&str> = self.seats.iter().map(|(agent, _)| &**agent).collect();
        let how = if self.fresh { " in a fresh session" } else { "" };
        let question = crate::model::text::head(self.text.trim().lines().next().unwrap_or_default(), 80);
        tx.post(room, &Draft::Notice { text: &format!("Asked {} again{how}: “{question}”", agents.join(", ")) }, key)
    }
}

/// What came of sending message `number`.
fn outcome(db: &crate::store::Db, room: &str, number: i64) -> Result<Asked> {
    Ok(match db.message(room, number)? {
        Message { body: Body::Notice { text, room: Some(child) }, posted, .. } => Asked::from(fork::Fork {
            child: db.room(None, &child)?,
            reason: text,
            prompt_preserved: true,
            cursor: posted.unwrap_or_default(),
        }),
        message => Asked::Queued { message, answers: db.answers_under(room, number)? },
    })
}
