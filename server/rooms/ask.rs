//! Asking: decides who is asked, refuses or forks before anything is spent, and puts their turns in line.

use super::{
    Caller, Format, Rooms,
    answer::PendingAnswer,
    check_text, drift, fork, mentions, participant, prompt,
    round::{Round, outcome},
};
use crate::{
    model::{
        Env, Error, ErrorKind, Result, Tier, duration,
        room::{Body, Message, Room},
        text,
        turn::Turn,
    },
    roster::{Search, bundled},
    runtime::Agent,
    store::{Db, Tx},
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
    pub format: Option<Format>,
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

impl Rooms {
    pub async fn ask(self: &Arc<Self>, mut room: Room, question: Question, caller: &Caller) -> Result<Asked> {
        let Question { mut text, to: mut agents, permission, message_id, format, .. } = question;
        if format != Some(Format::Merge) || !text.trim().is_empty() {
            check_text(&text)?;
        }
        caller.set_search(&mut room, question.search)?;
        let timeout =
            question.timeout_ms.map_or(Ok(duration::DEFAULT_TIMEOUT), |ms| duration::parse(&format!("{ms}ms")))?;
        if !question.ignore_mentions {
            agents.extend(self.mentioned(&room, &text, &caller.env).await?);
        }
        if agents.is_empty() {
            agents = question.otherwise;
        }
        let mut later = None;
        if let Some(format) = format {
            if caller.job.is_some() {
                return Err(Error::new(ErrorKind::Forbidden, "An agent cannot start a format."));
            }
            let distinct = self.admit(&room, &agents, permission, caller).await?.into_iter().map(|(agent, _)| agent);
            let (script, mut steps) = format.script(&text, &distinct.collect::<Vec<_>>())?;
            let id = room.id.clone();
            let is_empty = move |db: &Db| Ok(db.posted_after(&id, 0)?.iter().all(|it| it.turn().is_none()));
            if format == Format::Merge && self.store.read(is_empty).await? {
                return Err(Error::invalid("There are no answers to merge yet."));
            }
            (text, agents, later) = (script, vec![steps.remove(0).0], Some(steps));
        }
        let relays = !question.ignore_mentions && caller.job.is_none();
        let is_debate = format == Some(Format::Debate);
        let round = Round {
            agents,
            permission,
            timeout,
            text,
            message_id,
            relays,
            later,
            is_debate,
            ..Round::new(room, caller)
        };
        self.run_asked(round, caller).await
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
    pub async fn retry(self: &Arc<Self>, room: Room, number: i64, fresh: bool, caller: &Caller) -> Result<Asked> {
        let (round, turn) = self.again(room, number, caller).await?;
        let (agent, how) = (turn.receipt.agent, if fresh { " in a fresh session" } else { "" });
        let question = text::head(round.text.trim().lines().next().unwrap_or_default(), 80);
        let lead = Some(format!("Asked {agent} again{how}: “{question}”"));
        self.run_asked(Round { agents: vec![agent], lead, fresh, ..round }, caller).await
    }

    /// A round, of nobody yet, on the question that answer `number` was for; and that answer's turn.
    pub(super) async fn again(&self, room: Room, number: i64, caller: &Caller) -> Result<(Round, Turn)> {
        let id = room.id.clone();
        let find = move |db: &Db| match db.message(&id, number)? {
            Message { posted: Some(_), body: Body::Answer { question, turn, .. }, .. } => {
                Ok((turn, db.message(&id, question)?))
            }
            _ => Err(Error::conflict(format!("Message {number} is not an answer that has ended."))),
        };
        let (turn, question) = self.store.read(find).await?;
        let (timeout, text) = (Duration::from_millis(turn.receipt.timeout_ms), question.text().to_owned());
        Ok((Round { timeout, text, again: Some(question.number), ..Round::new(room, caller) }, *turn))
    }

    /// Runs a question that a person asked, as opposed to a queued reply between agents.
    pub(super) async fn run_asked(self: &Arc<Self>, round: Round, caller: &Caller) -> Result<Asked> {
        self.run(round, caller).await?.ok_or(Error::internal("a question was taken for a cue"))
    }

    /// Returns `None` for a queued reply that is no longer due.
    pub(super) async fn run(self: &Arc<Self>, round: Round, caller: &Caller) -> Result<Option<Asked>> {
        let mut lines = self.lines.lock().await;
        let round = Arc::new(round);
        let look = {
            let round = round.clone();
            move |db: &Db| Ok((round.already_sent(db)?, db.participants(&round.room.id)?, db.owed(&round.room.id)?))
        };
        let (earlier, present, owed) = self.store.read(look).await?;
        if let Some(earlier) = earlier {
            return Ok(Some(earlier));
        }

        let seats = self.admit(&round.room, &round.agents, round.permission, caller).await?;
        let roster = self.roster(&round.room, &caller.env)?;
        let (mut enlisted, mut drifts) = (Vec::new(), Vec::new());
        for (name, tier) in &seats {
            let mut agent = Agent::find(&roster, name, &caller.env)?;
            bundled::drop_report(&agent.file, &mut agent.definition);
            let model = participant(&present, name).ok().and_then(|seated| seated.model.clone());
            let setup = round.setup(name, *tier, model, caller);
            let seat = agent.resolve(setup, &self.home)?;
            if round.cue.is_some() {
                self.runtime.check_credit(&seat).await?;
            }
            seat.check_prompt_size(round.text.len() + prompt::OVERHEAD)?;
            let receipt = seat.receipt_for(&round.text, None)?;
            let is_busy = round.check_line(name, &owed, caller)?;
            // With no session, and none about to be made, there is nothing to drift from.
            let holder =
                participant(&present, name).ok().filter(|held| !round.fresh && (is_busy || held.session.is_some()));
            drifts.extend(holder.and_then(|held| drift::between(name, held.identity.as_ref()?, &seat.identity())));
            let queued = self.runtime.enqueue(&seat, receipt, caller.job.as_ref())?;
            enlisted.push((seat, queued));
        }
        if !drifts.is_empty() && round.cue.is_some() {
            let message = format!("{}. Ask it yourself, which forks the room.", drifts.join(", and "));
            return Err(Error::conflict(message));
        }
        if !drifts.is_empty() {
            // A question that is asked again is in the fork's history, under its own author.
            let pending = round.again.is_none().then(|| (round.author.clone(), round.text.clone()));
            let split = fork::Split {
                reason: drifts.join(", and "),
                seats,
                pending,
                sender_key: round.message_id.clone(),
                upto: None,
            };
            return self.store.write(move |tx| split.apply(tx, &round.room)).await.map(|fork| Some(fork.into()));
        }

        let turns: Vec<_> =
            enlisted.iter().map(|(seat, queued)| (seat.identity(), queued.turn.clone(), queued.parent())).collect();
        let (room, relays, timeout) = (round.room.id.clone(), round.relays, round.timeout);
        let record = move |tx: &Tx| {
            let mut relay = tx.relay(&round.room.id)?;
            if round.cue.as_ref().is_some_and(|cue| !relay.take(cue)) {
                return Ok(None);
            }
            tx.set_relay(&round.room.id, &relay)?;
            let under = round.record(tx, &seats)?;
            round.restart_relay(tx, under)?;
            let mut numbers = Vec::new();
            for (identity, turn, parent) in &turns {
                tx.set_identity(&round.room.id, &turn.receipt.agent, identity)?;
                numbers.push(tx.owe_answer(&round.room, turn, parent.as_ref(), round.again.unwrap_or(under), under)?);
            }
            Ok(Some((outcome(tx, &round.room.id, under)?, numbers)))
        };
        let Some((asked, numbers)) = self.store.write(record).await? else { return Ok(None) };
        if relays && !numbers.is_empty() {
            lines.relay_as(&room, caller, Some(timeout));
        }
        for ((seat, queued), number) in enlisted.into_iter().zip(numbers) {
            lines.push(PendingAnswer { rooms: self.clone(), relays, room: room.clone(), number, seat, queued });
        }
        Ok(Some(asked))
    }
}
