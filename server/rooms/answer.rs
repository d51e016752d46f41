//! Runs one pending answer: it waits behind the same agent's earlier answers, builds the prompt, runs the turn, and
//! posts the result.

use super::{
    Caller, Rooms, attached,
    model::{Body, Message, Seen, Session},
    participant,
    prompt::Briefing,
    relay,
    store::messages::Draft,
};
use crate::{
    host::attachments::{self, Attachments},
    model::{
        Error, ErrorKind, Result, duration,
        id::{self, RoomId},
        text,
        turn::{Turn, TurnState},
    },
    runtime::{QueuedTurn, ResolvedAgent, TurnInput},
    store::{Db, Tx},
};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// How many bytes of history a new session gets when the last turn overflowed the model's context. This is small enough
/// for a local model with 4,096 tokens.
const HISTORY_AFTER_OVERFLOW: usize = 6000;

/// Runs each participant's turns one at a time, and remembers on whose behalf agents answer each other.
#[derive(Default)]
pub struct AgentQueues {
    /// For each room and participant, a token that fires when the last turn in its queue is over.
    ends: HashMap<(RoomId, String), CancellationToken>,
    /// For each room whose agents may still answer each other, the person who asked the current question. A `Caller`
    /// holds that person's API keys, so it is dropped as soon as the room is idle.
    askers: HashMap<RoomId, Caller>,
    /// For each room, the time limit of the last question that a person asked.
    timeouts: HashMap<RoomId, Duration>,
}

pub struct PendingAnswer {
    pub rooms: Arc<Rooms>,
    /// Whether the answer's mentions queue replies.
    pub relays: bool,
    pub room: RoomId,
    pub number: i64,
    pub resolved: ResolvedAgent,
    pub queued: QueuedTurn,
}

impl AgentQueues {
    /// Records whose environment the replies in a room run with. Without a `timeout`, the last question's still
    /// applies.
    pub fn set_asker(&mut self, room: &RoomId, caller: &Caller, timeout: Option<Duration>) {
        self.askers.insert(room.to_owned(), caller.clone());
        if let Some(timeout) = timeout {
            self.timeouts.insert(room.to_owned(), timeout);
        }
    }

    pub fn asker(&self, room: &RoomId) -> Option<(Caller, Duration)> {
        let timeout = self.timeouts.get(room).copied().unwrap_or(duration::DEFAULT_TIMEOUT);
        self.askers.get(room).map(|caller| (caller.clone(), timeout))
    }

    /// Drops the asker's environment, once nobody is answering in the room and no reply is queued.
    pub fn forget_asker(&mut self, room: &RoomId) {
        self.askers.remove(room);
    }

    pub fn forget_room(&mut self, room: &RoomId) {
        self.askers.remove(room);
        self.timeouts.remove(room);
    }

    /// Runs the turn once every earlier one of the same participant is over.
    pub fn push(&mut self, answer: PendingAnswer) {
        self.ends.retain(|_, over| !over.is_cancelled());
        let over = CancellationToken::new();
        let ahead = self.ends.insert((answer.room.clone(), answer.queued.handle.agent.clone()), over.clone());
        tokio::spawn(async move {
            let _over = over.drop_guard();
            let ahead_is_over = || async {
                if let Some(ahead) = &ahead {
                    ahead.cancelled().await;
                }
            };
            answer.queued.handle.cancel.run_until_cancelled(ahead_is_over()).await;
            answer.run().await;
            // A turn that was cancelled while it waited ends early, and must not let the next one jump the queue.
            ahead_is_over().await;
        });
    }
}

impl PendingAnswer {
    async fn run(self) {
        let Self { rooms, relays, room, number, resolved, queued } = self;
        let Rooms { store, runtime, .. } = &*rooms;
        let mut folders = Vec::new();
        let input = async {
            let id = room.clone();
            let home = rooms.home.clone();
            let has_tools = !resolved.is_text_only();
            let limit = resolved.prompt_limit_with_instructions();
            let read = move |db: &Db| {
                let sent = attached::sent_in(db, &home, &id)?;
                Ok((build_prompt(db, &sent, &id, number, limit, has_tools)?, sent))
            };
            let ((input, seen), sent) = store.read(read).await?;
            folders = sent.folders();
            let id = room.clone();
            store.write_unsynced(move |tx| tx.set_seen(&id, number, &seen)).await?;
            Ok(input)
        };
        let input = input.await;
        runtime.run(&queued, &resolved.with_attachments(folders), input).await;
        let id = room.clone();
        runtime.persist(&queued.handle, move |tx| post_answer(tx, &id, number, relays)).await;
        // `relay` posts any failure in the room, so its error can be ignored here.
        let _ = rooms.relay(room).await;
    }
}

/// Builds the prompt for answer `number`. Also returns which messages the session will have seen after that prompt.
fn build_prompt(
    db: &Db,
    sent: &Attachments,
    room: &RoomId,
    number: i64,
    limit: usize,
    has_tools: bool,
) -> Result<(TurnInput, Seen)> {
    let answer = db.message(room, number)?;
    let agent = answer.author();
    let question = db.message(room, question_of(&answer)?)?;
    let session = participant(&db.participants(room)?, agent)?.session.clone();
    let before = session.as_ref().map(|session| session.seen.clone()).unwrap_or_default();

    let mut unseen = before.except.iter().map(|number| db.message(room, *number)).collect::<Result<Vec<_>>>()?;
    unseen.extend(db.posted_after(room, before.upto)?);
    // A question that has its own turn later in the queue is held back for that turn.
    let later =
        db.pending_answers(room)?.into_iter().filter(|pending| pending.author() == agent && pending.number > number);
    let later = later.map(|pending| question_of(&pending)).collect::<Result<Vec<_>>>()?;
    unseen.retain(|message| message.number != question.number);
    let except = unseen.extract_if(.., |message| later.contains(&message.number)).map(|held| held.number).collect();

    let stopped =
        |own: &&Message| own.author() == agent && own.turn().is_some_and(|turn| turn.state() == TurnState::Cancelled);
    let withdrawn = &unseen.iter().filter(stopped).map(question_of).collect::<Result<Vec<_>>>()?;
    let overflowed =
        |last: Message| last.turn().and_then(Turn::failure).is_some_and(|e| e.kind == ErrorKind::ContextWindowExceeded);
    let limit = if session.is_none() && db.last_answer(room, agent)?.is_some_and(overflowed) {
        limit.min(question.text().len() + HISTORY_AFTER_OVERFLOW)
    } else {
        limit
    };

    let resumed = session.is_some();
    let boundary = &id::random_hex::<3>();
    let is_for_agent =
        |message: &&Message| matches!(&message.body, Body::Note { to, .. } if to.as_ref().is_none_or(|to| to == agent));
    let notes = [&question].into_iter().chain(unseen.iter().rev()).filter(is_for_agent).map(Message::text);
    let (mut files, unread) = sent.inline(notes, boundary);
    if has_tools && !unread.is_empty() {
        files += "Open any other attached file with your tool for reading files or viewing images.\n\n";
    }
    if let Some(part) = db.relay(room)?.debate_on(question.number).and_then(|debate| debate.part_of(agent)) {
        files += &format!("{part}\n\n");
    }
    let limit = limit.saturating_sub(files.len());
    let (prompt, left_out) =
        Briefing { agent, resumed, unseen: &unseen, question: &question, withdrawn, boundary, limit }.compose();
    let mut warnings = Vec::new();
    if left_out > 0 {
        warnings.push(format!("{} did not fit in the prompt.", text::count(left_out, "early message")));
    }
    if !has_tools && !unread.is_empty() {
        warnings.push(format!("It has no tools, so it cannot see {}.", text::count(unread.len(), "attachment")));
    }
    for file in unread.iter().filter(|file| has_tools && !attachments::is_media(file)) {
        let name = file.file_name().unwrap_or_default().display();
        warnings
            .push(format!("`{name}` did not fit in the prompt, so it was given only the path, to read for itself."));
    }
    let input = TurnInput { prompt: files + &prompt, resume: session.map(|session| session.id), warnings };
    Ok((input, Seen { upto: db.room_cursor(room)?, except }))
}

/// Posts the answer of a turn that has ended. Only a success updates the participant's session. After anything else,
/// the next turn is given the same messages again, since the vendor may not have kept them.
pub fn post_answer(tx: &Tx, room: &RoomId, number: i64, relays: bool) -> Result<()> {
    let answer = tx.message(room, number)?;
    let Some(turn) = answer.turn().filter(|turn| turn.ending.is_some()) else { return Ok(()) };
    tx.post_answer(room, number, turn)?;
    relay::queue_mentions(tx, room, &answer, turn, relays)?;
    let (TurnState::Success, Some(id), Some(seen)) =
        (turn.state(), &turn.progress.session_id, tx.seen_by(room, number)?)
    else {
        return Ok(());
    };
    let agent = answer.author();
    let served_model = turn.progress.served_model.clone();
    let before = participant(&tx.participants(room)?, agent)?.session.clone().and_then(|session| session.served_model);
    if let Some((before, now)) = before.zip(served_model.as_ref()).filter(|(before, now)| before != *now) {
        let text = format!("{agent} was served by {now} this time, and by {before} before.");
        tx.post(room, &Draft::Notice { text: &text }, None)?;
    }
    tx.set_session(room, agent, Some(&Session { id: id.clone(), served_model, seen }))
}

fn question_of(answer: &Message) -> Result<i64> {
    match answer.body {
        Body::Answer { question, .. } => Ok(question),
        _ => Err(Error::internal("a pending message is not an answer")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Env;

    #[test]
    fn a_room_at_rest_keeps_its_time_limit_and_a_deleted_one_nothing() {
        let caller = Caller { env: Env::from_iter([("API_KEY", "secret")]), job: None, peer: None };
        let room = RoomId::from("room".to_owned());
        let limit = Duration::from_secs(90);
        let mut queues = AgentQueues::default();
        queues.set_asker(&room, &caller, Some(limit));
        queues.forget_asker(&room);
        assert!(queues.askers.is_empty());
        queues.set_asker(&room, &caller, None);
        assert_eq!(queues.asker(&room).map(|(_, timeout)| timeout), Some(limit));
        queues.forget_room(&room);
        assert!(queues.askers.is_empty() && queues.timeouts.is_empty());
    }
}
