//! Asks agents a question: decides who is asked, refuses or forks before anything is spent, and queues their turns.

use super::{
    Caller, Format, OnDrift, Rooms,
    answer::PendingAnswer,
    check_text, drift, fork, mentions,
    model::{Body, Message, Participant, Room},
    participant, prompt,
    round::{Round, outcome_of, session_in_use},
    store::messages::Draft,
};
use crate::{
    model::{Env, Error, ErrorKind, Result, Tier, duration, id::TurnId, identity::Identity, text, turn::Turn},
    roster::{Search, bundled},
    runtime::{Agent, QueuedTurn, ResolvedAgent},
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    #[serde(rename = "message")]
    pub text: String,
    /// The agents to ask in addition to those that the text mentions.
    pub to: Vec<String>,
    /// The agents to ask if `to` and the mentions name nobody.
    pub otherwise: Vec<String>,
    /// Whether to ask only `to`, whatever the text mentions.
    pub ignore_mentions: bool,
    pub format: Option<Format>,
    pub permission: Option<Tier>,
    pub timeout_ms: Option<u64>,
    pub search: Search,
    /// Sending the same id again returns the first result, and asks nobody twice.
    pub message_id: Option<String>,
    pub on_drift: OnDrift,
}

pub enum Asked {
    /// The message was posted, and these answers are pending under it. There are none if it asked nobody.
    Queued { message: Message, answers: Vec<Message> },
    /// A participant had changed, so the room was forked and nobody was asked.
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
            text = script;
            agents = vec![steps.remove(0).0];
            later = Some(steps);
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
            on_drift: question.on_drift,
            ..Round::new(room, caller)
        };
        self.run_asked(round, caller).await
    }

    /// The agents that `text` asks, whether or not they are in the room yet.
    pub async fn mentioned(&self, room: &Room, text: &str, env: &Env) -> Result<Vec<String>> {
        let id = room.id.clone();
        let present = self.store.read(move |db| db.participants(&id)).await?;
        let present: Vec<String> = present.into_iter().map(|participant| participant.agent).collect();
        mentions::asked_in(text, &present, &self.roster(room, env)?, &room.cwd, env)
    }

    /// Repeats the question that answer `number` was for. With `fresh_session`, the agent starts a new vendor session,
    /// which is given the transcript.
    pub async fn retry(
        self: &Arc<Self>,
        room: Room,
        number: i64,
        fresh_session: bool,
        on_drift: OnDrift,
        caller: &Caller,
    ) -> Result<Asked> {
        let (round, turn) = self.round_on_same_question(room, number, caller).await?;
        let agent = turn.receipt.agent;
        let how = if fresh_session { " in a fresh session" } else { "" };
        let question = text::head(&text::title(&round.text), 80);
        let lead = Some(format!("Asked {agent} again{how}: “{question}”"));
        self.run_asked(Round { agents: vec![agent], lead, fresh_session, on_drift, ..round }, caller).await
    }

    /// Returns a round on the question that answer `number` was for, with no agents in it yet, and that answer's turn.
    pub(super) async fn round_on_same_question(
        &self,
        room: Room,
        number: i64,
        caller: &Caller,
    ) -> Result<(Round, Turn)> {
        let id = room.id.clone();
        let find = move |db: &Db| match db.message(&id, number)? {
            Message { posted: Some(_), body: Body::Answer { question, turn, .. }, .. } => {
                Ok((turn, db.message(&id, question)?))
            }
            _ => Err(Error::conflict(format!("Message {number} is not an answer that has ended."))),
        };
        let (turn, question) = self.store.read(find).await?;
        let timeout = Duration::from_millis(turn.receipt.timeout_ms);
        let text = question.text().to_owned();
        Ok((Round { timeout, text, asked_before: Some(question.number), ..Round::new(room, caller) }, *turn))
    }

    /// Runs a question that a person asked, as opposed to a queued reply between agents.
    pub(super) async fn run_asked(self: &Arc<Self>, round: Round, caller: &Caller) -> Result<Asked> {
        self.run(round, caller).await?.ok_or(Error::internal("a question was taken for a queued reply"))
    }

    /// Checks a round, stores it and queues its turns. Returns `None` for a queued reply that is no longer due.
    pub(super) async fn run(self: &Arc<Self>, round: Round, caller: &Caller) -> Result<Option<Asked>> {
        let mut queues = self.queues.lock().await;
        let round = Arc::new(round);
        let repeat = round.clone();
        if let Some(earlier) = self.store.read(move |db| repeat.already_sent(db)).await? {
            return Ok(Some(earlier));
        }
        let admitted = self.admit(&round.room, &round.agents, round.permission, caller).await?;
        let PreparedTurns { turns, drifts, renewals } = self.prepare_turns(&round, &admitted, caller).await?;
        if !drifts.is_empty() {
            return self.fork_for_drift(round, admitted, drifts.join(", and ")).await.map(Some);
        }

        let records: Vec<TurnRecord> = turns
            .iter()
            .map(|(agent, queued)| TurnRecord {
                identity: agent.identity(),
                turn: queued.turn.clone(),
                parent: queued.parent(),
            })
            .collect();
        let stored = round.clone();
        let Some(StoredRound { asked, answer_numbers }) =
            self.store.write(move |tx| store_round(tx, &stored, &admitted, &records, &renewals)).await?
        else {
            return Ok(None);
        };
        if round.relays && !turns.is_empty() {
            queues.set_asker(&round.room.id, caller, Some(round.timeout));
        }
        for ((resolved, queued), number) in turns.into_iter().zip(answer_numbers) {
            let room = round.room.id.clone();
            queues.push(PendingAnswer { rooms: self.clone(), relays: round.relays, room, number, resolved, queued });
        }
        Ok(Some(asked))
    }

    /// Resolves each agent and makes its turn, which refuses whatever could not be launched. Nothing is stored.
    async fn prepare_turns(
        &self,
        round: &Round,
        admitted: &[(String, Tier)],
        caller: &Caller,
    ) -> Result<PreparedTurns> {
        let id = round.room.id.clone();
        let (present, pending) =
            self.store.read(move |db| Ok((db.participants(&id)?, db.pending_answers(&id)?))).await?;
        let roster = self.roster(&round.room, &caller.env)?;
        let mut prepared = PreparedTurns::default();
        for (name, tier) in admitted {
            let mut agent = Agent::find(&roster, name, &caller.env)?;
            bundled::drop_report(&agent.file, &mut agent.definition);
            let known = participant(&present, name).ok();
            let model = known.and_then(|known| known.model.clone());
            let resolved = agent.resolve(round.setup(name, *tier, model, caller), &self.home)?;
            if round.queued_reply.is_some() {
                self.runtime.check_credit(&resolved).await?;
            }
            // The padding stands for the tags around the message. Only a backend's plan knows whether that much fits,
            // since a prompt on a command line has a lower limit than the backend's own.
            let padded = round.text.clone() + &" ".repeat(prompt::OVERHEAD);
            let receipt = resolved.receipt_for(&padded, None)?;
            let is_busy = round.check_queue(name, &pending, caller)?;
            // Drift matters only if the participant has a session, or a pending turn that will create one.
            if let Some(Participant { identity: Some(identity), session, .. }) = known
                && !round.fresh_session
                && (is_busy || session.is_some())
                && let Some(change) = drift::between(name, identity, &resolved.identity())
            {
                if !round.on_drift.goes_on(identity, &resolved.identity()) {
                    prepared.drifts.push(change);
                } else if is_busy {
                    return Err(session_in_use(name));
                } else {
                    prepared.renewals.push(Renewal { agent: name.clone(), change });
                }
            }
            let queued = self.runtime.enqueue(&resolved, receipt, caller.job.as_ref())?;
            prepared.turns.push((resolved, queued));
        }
        Ok(prepared)
    }

    /// Forks the room because a participant has changed. Only a person's question may cause that.
    async fn fork_for_drift(&self, round: Arc<Round>, joining: Vec<(String, Tier)>, reason: String) -> Result<Asked> {
        if round.queued_reply.is_some() {
            return Err(Error::conflict(format!("{reason}. Ask it yourself to go on.")));
        }
        // A question that is asked again is in the fork's history already, under its own author.
        let pending =
            if round.asked_before.is_some() { None } else { Some((round.author.clone(), round.text.clone())) };
        let plan = fork::ForkPlan { reason, joining, pending, sender_key: round.message_id.clone(), upto: None };
        Ok(self.store.write(move |tx| plan.apply(tx, &round.room)).await?.into())
    }
}

#[derive(Default)]
struct PreparedTurns {
    turns: Vec<(ResolvedAgent, QueuedTurn)>,
    /// The changes to participants that make the room fork.
    drifts: Vec<String>,
    renewals: Vec<Renewal>,
}

/// A participant that has changed, and goes on in the same room in a fresh session.
struct Renewal {
    agent: String,
    change: String,
}

/// What is stored about a turn when it is queued.
struct TurnRecord {
    identity: Identity,
    turn: Turn,
    parent: Option<TurnId>,
}

struct StoredRound {
    asked: Asked,
    /// The number of each turn's answer, in the order of the turns.
    answer_numbers: Vec<i64>,
}

/// Posts the question and a pending answer for each turn. Returns `None` for a queued reply that is no longer due.
fn store_round(
    tx: &Tx,
    round: &Round,
    admitted: &[(String, Tier)],
    turns: &[TurnRecord],
    renewals: &[Renewal],
) -> Result<Option<StoredRound>> {
    let room = &round.room.id;
    if let Some(reply) = &round.queued_reply {
        let mut relay = tx.relay(room)?;
        if !relay.take(reply) {
            return Ok(None);
        }
        tx.set_relay(room, &relay)?;
    }
    for Renewal { agent, change } in renewals {
        tx.set_session(room, agent, None)?;
        let text = format!("{change}, so it goes on in a fresh session, fed from the transcript.");
        tx.post(room, &Draft::Notice { text: &text }, None)?;
    }
    let under = round.record(tx, admitted)?;
    round.restart_relay(tx, under)?;
    let mut answer_numbers = Vec::new();
    for TurnRecord { identity, turn, parent } in turns {
        tx.set_identity(room, &turn.receipt.agent, identity)?;
        answer_numbers.push(tx.queue_answer(
            &round.room,
            turn,
            parent.as_ref(),
            round.asked_before.unwrap_or(under),
            under,
        )?);
    }
    Ok(Some(StoredRound { asked: outcome_of(tx, room, under)?, answer_numbers }))
}
