//! Councils, votes and rooms, for an agent in a terminal. Long work returns at once, and its result comes as mail.

use super::{
    Bridge, Member, Reply,
    envelope::{defused, shortened},
};
use crate::{
    councils::{
        Proposal, markdown,
        model::{Council, CouncilConfig},
    },
    deliberations::{
        Vote, VoteRequest,
        model::{Deliberation, VotePaths},
        policy::Choice,
    },
    mail::model::{BODY_LIMIT, CONVENE, Kind, Mail},
    model::{Error, ErrorKind, Result, mcp_host::Host, text},
    rooms::{
        Asked, Question, Until,
        model::{Body, Message},
    },
    store::{Db, Tx},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::Arc};

#[derive(Deserialize, JsonSchema)]
pub struct CouncilArgs {
    question: String,
    /// By default, one of each installed vendor
    #[serde(default)]
    members: Vec<String>,
    chairman: Option<String>,
    /// 1 skips the review
    #[schemars(range(min = 1, max = 2))]
    rounds: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
pub struct DeliberateArgs {
    question: String,
    seats: Vec<String>,
    /// Each an id, or `id: meaning`
    options: Vec<String>,
    /// A number, `all` or `2/3`
    quorum: String,
    rounds: usize,
    /// The most turns to pay for
    max_attempts: usize,
    /// As in 10m
    deadline: String,
    #[serde(default)]
    require_human_approval: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadRoomArgs {
    room: Option<String>,
    /// A message's number, for earlier ones
    before: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PostInRoomArgs {
    room: String,
    message: String,
}

/// The mail that an errand ends with.
struct Outcome {
    project: String,
    conversation: String,
    body: String,
}

impl Bridge {
    pub(super) async fn council(self: Arc<Self>, member: Member, it: CouncilArgs) -> Result<Reply> {
        let CouncilArgs { question, members, chairman, rounds } = it;
        let (cwd, chairman, rounds) = (member.cwd.clone(), chairman.unwrap_or_default(), rounds.unwrap_or(2));
        let charter = CouncilConfig { question, members, chairman, rounds, cwd, ..CouncilConfig::default() };
        let proposal = Proposal { charter, host: Some(member.agent.to_string()), ..Proposal::default() };
        let (council, _) = self.councils.convene(proposal, member.caller()).await?;
        let (who, url) = (council.charter.members.join(", "), self.councils.url(&council.id));
        self.owe(council.id, member, format!("Members: {who}."), url).await
    }

    pub(super) async fn deliberate(self: Arc<Self>, member: Member, it: DeliberateArgs) -> Result<Reply> {
        let motion = VoteRequest {
            question: Some(it.question),
            options: Some(it.options.iter().map(|line| Choice::from_line(line)).collect()),
            seats: Some(it.seats),
            quorum: Some(it.quorum),
            rounds: Some(it.rounds),
            max_attempts: Some(it.max_attempts),
            deadline: Some(it.deadline),
            require_human_approval: it.require_human_approval,
            venue: VotePaths { cwd: member.cwd.clone(), ..VotePaths::default() },
            host: Some(member.agent.to_string()),
            ..VoteRequest::default()
        };
        let (vote, _) = self.deliberations.open(motion, member.caller()).await?;
        let (who, url) = (vote.ledger.machine.policy.seat_ids().join(", "), self.deliberations.url(&vote.run.id));
        self.owe(vote.run.id, member, format!("Seats: {who}."), url).await
    }

    async fn owe(self: Arc<Self>, subject: String, member: Member, who: String, url: String) -> Result<Reply> {
        let text = format!("Started {subject}: {url}\n{who} The result will come as mail from {CONVENE}.");
        self.promise_result(subject, member.name).await?;
        Ok(text.into())
    }

    /// The promise is stored, so that the next server keeps it if this one cannot.
    async fn promise_result(self: &Arc<Self>, subject: String, peer: String) -> Result<()> {
        let (id, name) = (subject.clone(), peer.clone());
        self.store.write(move |tx| tx.add_errand(&id, &name)).await?;
        self.run_errand(subject, peer);
        Ok(())
    }

    pub(super) fn run_errand(self: &Arc<Self>, subject: String, peer: String) {
        let bridge = self.clone();
        Self::in_background("mail a result", async move {
            let result = match bridge.result_of(&subject).await {
                // The room has been deleted, or the run pruned.
                Err(error) if error.kind == ErrorKind::NotFound => {
                    let name = peer.clone();
                    let known = bridge.store.read(move |db| db.peer(&name)).await?.ok_or(error)?;
                    let body = format!("No result will come for {subject}, which has been deleted.");
                    Outcome { project: known.project.id, conversation: subject.clone(), body }
                }
                result => result?,
            };
            let send = move |tx: &Tx| if tx.end_errand(&subject)? { notify(tx, peer, result) } else { Ok(()) };
            bridge.store.write(send).await
        });
    }

    /// Waits for it. `subject` is the id of a council or a vote, or `ROOM#NUMBER` for a message in a room.
    async fn result_of(&self, subject: &str) -> Result<Outcome> {
        if let Some((room, number)) = subject.split_once('#') {
            return self.answers_in_room(room.to_owned(), number.parse().map_err(Error::internal)?).await;
        }
        if Deliberation::is_id(subject) {
            return self.result_of_vote(subject).await;
        }
        let council = self.councils.wait(subject.to_owned(), |it: &Council| it.state.has_ended()).await?;
        let (url, verdict) = (self.councils.url(subject), markdown::verdict(&council));
        let body = format!("{subject} is {}: {url}\n\n{verdict}", council.state);
        Ok(Outcome { project: council.project, conversation: subject.to_owned(), body })
    }

    async fn answers_in_room(&self, id: String, number: i64) -> Result<Outcome> {
        let room = self.store.read(move |db| db.room(None, &id)).await?;
        let answers = self.rooms.wait(room.clone(), number, Until::AllPosted).await?;
        let body = format!("Answers in “{}”: {}/rooms/{}{}", room.title, self.origin, room.id, transcript(answers));
        Ok(Outcome { project: room.project, conversation: room.id, body })
    }

    /// One that waits for the owner has no result yet.
    async fn result_of_vote(&self, id: &str) -> Result<Outcome> {
        let key = id.to_owned();
        let ended =
            move |db: &Db| db.deliberation_has_ended(&key)?.then(|| Vote::read(db.deliberation(&key)?)).transpose();
        let vote = self.store.wait_for(ended).await?;
        let body = format!("{id}: {}\n{}", vote.headline_for("the owner"), self.deliberations.url(id));
        Ok(Outcome { project: vote.run.project, conversation: id.to_owned(), body })
    }

    pub(super) async fn read_room(
        self: Arc<Self>,
        member: Member,
        ReadRoomArgs { room, before }: ReadRoomArgs,
    ) -> Result<Reply> {
        let origin = self.origin.clone();
        let read = move |db: &Db| {
            let Some(key) = room else {
                let rooms = db.rooms(Some(&member.project), 50)?;
                let lines: Vec<String> =
                    rooms.iter().map(|it| format!("- {}: {}", it.room.name, it.room.title)).collect();
                return Ok(if lines.is_empty() { "This project has no rooms.".into() } else { lines.join("\n") });
            };
            let room = db.room(Some(&member.project), &key)?;
            let seats: Vec<String> =
                db.participants(&room.id)?.into_iter().map(|it| format!("@{}", it.agent)).collect();
            let messages = transcript(db.page(&room.id, before.unwrap_or(i64::MAX), 10)?);
            Ok(format!("“{}”, with {}: {origin}/rooms/{}{messages}", room.title, seats.join(", "), room.id))
        };
        self.store.read(read).await.map(Reply::from)
    }

    pub(super) async fn post_in_room(
        self: Arc<Self>,
        member: Member,
        PostInRoomArgs { room, message }: PostInRoomArgs,
    ) -> Result<Reply> {
        let project = member.project.clone();
        let room = self.store.read(move |db| db.room(Some(&project), &room)).await?;
        let url = format!("{}/rooms/{}", self.origin, room.id);
        let (number, asked) = match self
            .rooms
            .ask(room.clone(), Question { text: message, ..Question::default() }, &member.caller())
            .await?
        {
            Asked::Queued { message, answers } => (message.number, answers),
            Asked::Forked(_) => {
                return Ok(
                    format!("Nobody was asked, since an agent has changed. The room says what to do: {url}").into()
                );
            }
        };
        if asked.is_empty() {
            return Ok(format!("Posted as #{number}: {url}").into());
        }
        let who: Vec<&str> = asked.iter().map(Message::author).collect();
        let text = format!(
            "Posted as #{number}: {url}\nAsked {}. The answers will come as mail from {CONVENE}.",
            who.join(", ")
        );
        self.promise_result(format!("{}#{number}", room.id), member.name).await?;
        Ok(text.into())
    }
}

/// What is for the owner or one participant alone is left out.
fn transcript(messages: Vec<Message>) -> String {
    let public = messages.iter().filter(|it| matches!(it.body, Body::Answer { .. } | Body::Note { to: None, .. }));
    let part = |message: &Message| {
        let failure =
            message.turn().and_then(|turn| turn.failure()).map(|error| format!(" (failed: {})", error.message));
        let state = failure.or(message.posted.is_none().then(|| " (still answering)".into())).unwrap_or_default();
        let said = text::quoted(message.text());
        (message.number, format!("\n\n#{} {}{state}:\n{said}", message.number, message.author()))
    };
    defused(&public.map(part).collect::<BTreeMap<_, _>>().into_values().collect::<String>())
}

fn notify(tx: &Tx, peer: String, Outcome { project, conversation, body }: Outcome) -> Result<()> {
    let mail = Mail::new(&project, (CONVENE, Host::Other), &peer, Kind::Report, shortened(&body, BODY_LIMIT - 100));
    tx.add_mail(&Mail { conversation_id: conversation, ..mail }, &[peer], &[]).map(drop)
}
