//! Asking: decides who is asked, refuses or forks before anything is spent, and puts their turns in line.

use super::{Caller, Rooms, answer::Owed, check_text, drift, fork, mentions, participant, prompt};
use crate::{
    model::{
        Env, Error, ErrorKind, Result, Tier, duration,
        room::{Author, Body, Message, Room},
        terms::{Terms, TextSeat},
        text,
    },
    roster::Search,
    roster::bundled,
    runtime::{Cast, Order},
    store::{Db, Draft, Tx},
};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    #[serde(rename = "message")]
    pub text: String,
    /// Whom to ask besides those that the text mentions.
    pub to: Vec<String>,
    /// Whom to ask if that makes nobody.
    pub otherwise: Vec<String>,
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
    agents: Vec<String>,
    permission: Option<Tier>,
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
        let Question { text, to: mut agents, permission, message_id, .. } = question;
        check_text(&text)?;
        caller.set_search(&mut room, question.search)?;
        let timeout =
            question.timeout_ms.map_or(Ok(duration::DEFAULT_TIMEOUT), |ms| duration::parse(&format!("{ms}ms")))?;
        if !question.ignore_mentions {
            agents.extend(self.mentioned(&room, &text, &caller.env).await?);
        }
        if agents.is_empty() {
            agents = question.otherwise;
        }
        let (author, again, fresh) = (caller.author(), None, false);
        self.run(Round { room, agents, permission, timeout, author, text, again, fresh, message_id }, caller).await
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
    pub async fn retry(&self, room: Room, number: i64, fresh: bool, caller: &Caller) -> Result<Asked> {
        let id = room.id.clone();
        let find = move |db: &Db| match db.message(&id, number)? {
            Message { posted: Some(_), body: Body::Answer { question, turn, .. }, .. } => {
                Ok((turn, db.message(&id, question)?))
            }
            _ => Err(Error::new(ErrorKind::Conflict, format!("Message {number} is not an answer that has ended."))),
        };
        let (turn, question) = self.store.read(find).await?;
        let round = Round {
            room,
            agents: vec![turn.receipt.agent],
            permission: None,
            timeout: Duration::from_millis(turn.receipt.timeout_ms),
            author: caller.author(),
            text: question.text().to_owned(),
            again: Some(question.number),
            fresh,
            message_id: None,
        };
        self.run(round, caller).await
    }

    async fn run(&self, round: Round, caller: &Caller) -> Result<Asked> {
        let mut lines = self.lines.lock().await;
        let round = Arc::new(round);
        let look = {
            let round = round.clone();
            move |db: &Db| Ok((round.already_sent(db)?, db.participants(&round.room.id)?, db.owed(&round.room.id)?))
        };
        let (earlier, present, owed) = self.store.read(look).await?;
        if let Some(earlier) = earlier {
            return Ok(earlier);
        }

        let seats = self.admit(&round.room, &round.agents, round.permission, caller).await?;
        let roster = self.roster(&round.room, &caller.env)?;
        let (mut enlisted, mut drifts) = (Vec::new(), Vec::new());
        for (agent, tier) in &seats {
            let mut cast = Cast::find(&roster, agent, &caller.env)?;
            bundled::drop_report(&cast.agent, &mut cast.definition);
            let seat = cast.seat(round.order(agent, *tier, caller), &self.home)?;
            let (receipt, _) = seat.plan(&format!("{}{:2$}", round.text, "", prompt::OVERHEAD), None, &[])?;
            let is_busy = round.check_line(agent, &owed, caller)?;
            // With no session, and none about to be made, there is nothing to drift from.
            let holder =
                participant(&present, agent).ok().filter(|held| !round.fresh && (is_busy || held.session.is_some()));
            drifts.extend(holder.and_then(|held| drift::between(agent, held.identity.as_ref()?, &seat.identity())));
            let ticket = self.runtime.enlist(&seat, receipt, caller.job.as_ref())?;
            enlisted.push((seat, ticket));
        }
        if !drifts.is_empty() {
            let pending = Some((round.author.clone(), round.text.clone()));
            let split =
                fork::Split { reason: drifts.join(", and "), seats, pending, sender_key: round.message_id.clone() };
            return self.store.write(move |tx| split.apply(tx, &round.room)).await.map(Asked::from);
        }

        let turns: Vec<_> =
            enlisted.iter().map(|(seat, ticket)| (seat.identity(), ticket.turn.clone(), ticket.parent())).collect();
        let room = round.room.id.clone();
        let record = move |tx: &Tx| {
            let under = round.record(tx, &seats)?;
            let mut numbers = Vec::new();
            for (identity, turn, parent) in &turns {
                tx.set_identity(&round.room.id, &turn.receipt.agent, identity)?;
                numbers.push(tx.owe_answer(&round.room, turn, parent.as_ref(), round.again.unwrap_or(under), under)?);
            }
            Ok((outcome(tx, &round.room.id, under)?, numbers))
        };
        let (asked, numbers) = self.store.write(record).await?;
        for ((seat, ticket), number) in enlisted.into_iter().zip(numbers) {
            let (store, runtime) = (self.store.clone(), self.runtime.clone());
            lines.push(Owed { store, runtime, room: room.clone(), number, seat, ticket });
        }
        Ok(asked)
    }
}

impl Round {
    fn order(&self, agent: &str, tier: Tier, caller: &Caller) -> Order {
        Order {
            cwd: self.room.cwd.clone(),
            env: caller.env.clone(),
            tier,
            terms: Terms { timeout: self.timeout, text_seat: TextSeat::Allowed, ..Terms::default() },
            watched: true,
            steerable: false,
            setting: Some(prompt::setting(agent)),
        }
    }

    /// What came of it the first time, if this is a repeat: by its id, or of a retry that is still under way.
    fn already_sent(&self, db: &Db) -> Result<Option<Asked>> {
        let room = &self.room.id;
        let by_id = self.message_id.as_ref().map(|key| db.sent_with(room, key)).transpose()?.flatten();
        let under_way = db.owed(room)?.into_iter().find_map(|answer| match answer.body {
            Body::Answer { question, under, turn } if Some(question) == self.again => {
                self.agents.contains(&turn.receipt.agent).then_some(under)
            }
            _ => None,
        });
        by_id.or(under_way).map(|number| outcome(db, room, number)).transpose()
    }

    /// Refuses a turn that cannot join `agent`'s line, and says whether there is a line.
    fn check_line(&self, agent: &str, owed: &[Message], caller: &Caller) -> Result<bool> {
        let line: Vec<_> = owed.iter().filter(|answer| answer.author() == agent).filter_map(Message::turn).collect();
        if caller.job.iter().flat_map(|job| job.lineage()).any(|live| line.iter().any(|turn| turn.id == live.id)) {
            let message = format!("`{agent}` is waiting for this very turn, so it could never answer it.");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if self.fresh && !line.is_empty() {
            let message = format!("`{agent}` is still answering, so its session cannot be replaced yet.");
            return Err(Error::new(ErrorKind::Conflict, message).hint("Wait for it, or stop it."));
        }
        Ok(!line.is_empty())
    }

    /// Seats whoever is asked, and returns the message that their answers go under.
    fn record(&self, tx: &Tx, seats: &[(String, Tier)]) -> Result<i64> {
        let (room, key) = (&self.room.id, self.message_id.as_deref());
        tx.update_room(&self.room)?;
        for (agent, tier) in seats {
            tx.seat(room, agent, *tier)?;
            if self.fresh {
                tx.set_session(room, agent, None)?;
            }
        }
        if self.again.is_some() {
            let how = if self.fresh { " in a fresh session" } else { "" };
            let question = text::head(self.text.trim().lines().next().unwrap_or_default(), 80);
            let text = format!("Asked {} again{how}: “{question}”", self.agents.join(", "));
            return tx.post(room, &Draft::Notice { text: &text }, key);
        }
        // A message that is waiting unanswered, as after a fork, is asked where it stands rather than said twice.
        let is_waiting = |last: &Message| matches!(&last.body, Body::Note { author, to: None, text } if (author, text) == (&self.author, &self.text));
        match tx.last_message(room)?.filter(|last| !seats.is_empty() && is_waiting(last)) {
            Some(waiting) => tx.set_sender_key(room, waiting.number, key).map(|()| waiting.number),
            None => tx.post(room, &Draft::Note { author: &self.author, to: None, text: &self.text }, key),
        }
    }
}

/// What came of sending message `number`.
fn outcome(db: &Db, room: &str, number: i64) -> Result<Asked> {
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
