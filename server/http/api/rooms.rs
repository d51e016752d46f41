//! Rooms, for the `chat` commands and for scripts that hold an owner link.

use crate::{
    host::{files, git},
    http::{
        App,
        extract::{Exact, InRoom, Query, Scope, Sender},
        wire::{Cancelled, Messages, Opened, Recovered, RoomList, Sent, Target, WithEnv},
    },
    model::{
        Env, Error, Result,
        checked::first_fault,
        room::{EventKind, HUMAN, Message, Room},
    },
    rooms::{
        self, Asked, Forking, Note, Opening, Question, Until,
        record::{History, RoomRecord},
    },
    store::Db,
};
use axum::{Json, extract::State};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Reading {
    #[serde(default)]
    after: i64,
    participant: Option<String>,
}

#[derive(Deserialize)]
pub struct Waiting {
    under: i64,
    #[serde(default)]
    quiet: bool,
    at_least: Option<usize>,
    /// Wait for the answers that these led to as well.
    #[serde(default)]
    led_to: bool,
}

pub async fn list(State(app): State<App>, Query(scope): Query<Scope>) -> Result<Json<RoomList>> {
    let origin = app.access.origin();
    let rooms = app.store.read(move |db| {
        db.rooms(scope.project(db)?.as_deref(), u32::MAX)?
            .iter()
            .map(|found| RoomRecord::read(db, &found.room, &origin))
            .collect()
    });
    Ok(Json(RoomList { rooms: rooms.await? }))
}

pub async fn open(
    State(app): State<App>,
    sender: Sender,
    Exact(body): Exact<WithEnv<Opening>>,
) -> Result<Json<Opened>> {
    first_fault([(body.request.cwd.is_absolute(), "`cwd` must be an absolute path.")])?;
    let project = git::project(&files::existing_folder(&body.request.cwd, "project folder")?);
    let (room, is_new) = app.rooms.open(body.request, &sender.caller(&app, &project.id, body.env)).await?;
    let origin = app.access.origin();
    let room = app.store.read(move |db| RoomRecord::read(db, &room, &origin)).await?;
    Ok(Json(Opened { status: if is_new { "created" } else { "opened" }.into(), room }))
}

pub async fn show(
    State(app): State<App>,
    InRoom(room): InRoom,
    Query(reading): Query<Reading>,
) -> Result<Json<History>> {
    let origin = app.access.origin();
    app.store.read(move |db| History::read(db, &room, &origin, reading.after)).await.map(Json)
}

pub async fn post(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(note): Exact<Note>,
) -> Result<Json<Sent>> {
    let (session_id, caller) = (room.name.clone(), sender.caller(&app, &room.project, Env::default()));
    let message = app.rooms.post(room, note, &caller).await?;
    Ok(Json(Sent::Posted { session_id, message: (&message).into() }))
}

pub async fn ask(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(body): Exact<WithEnv<Question>>,
) -> Result<Json<Sent>> {
    let asked = app.rooms.ask(room.clone(), body.request, &sender.caller(&app, &room.project, body.env)).await?;
    Ok(sent(&app, room, asked))
}

pub async fn retry(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(body): Exact<WithEnv<Target>>,
) -> Result<Json<Sent>> {
    body.request.only(&["participant", "fresh", "hand_to"])?;
    let (id, agent) = (room.id.clone(), named(body.request.participant)?);
    let last = app.store.read(move |db| {
        rooms::participant(&db.participants(&id)?, &agent)?;
        db.last_answer(&id, &agent)?.ok_or(Error::conflict(format!("`{agent}` has no finished turn to repeat.")))
    });
    let caller = sender.caller(&app, &room.project, body.env);
    let asked = match body.request.hand_to {
        Some(successor) => app.rooms.hand_over(room.clone(), last.await?.number, successor, &caller).await?,
        None => app.rooms.retry(room.clone(), last.await?.number, body.request.fresh, &caller).await?,
    };
    Ok(sent(&app, room, asked))
}

pub async fn pause(
    State(app): State<App>,
    InRoom(room): InRoom,
    Exact(target): Exact<Target>,
) -> Result<Json<RoomRecord>> {
    target.only(&[])?;
    app.rooms.pause(room.clone()).await?;
    let origin = app.access.origin();
    app.store.read(move |db| RoomRecord::read(db, &room, &origin)).await.map(Json)
}

pub async fn go_on(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(body): Exact<WithEnv<Target>>,
) -> Result<Json<Sent>> {
    sender.must_be_owner("tell a room to continue")?;
    body.request.only(&[])?;
    let asked = app.rooms.go_on(room.clone(), &sender.caller(&app, &room.project, body.env)).await?;
    Ok(asked.map_or(Json(Sent::Idle { session_id: room.name.clone() }), |asked| sent(&app, room, asked)))
}

pub async fn wait(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Query(waiting): Query<Waiting>,
) -> Result<Json<Messages>> {
    // An agent's own turn may be what keeps the room from being quiet.
    let quiet = waiting.quiet && sender.job.is_none();
    let until = match (quiet, waiting.led_to) {
        (true, _) => Until::Quiet,
        (_, true) => Until::AllPosted,
        _ => Until::Posted(waiting.at_least.unwrap_or(usize::MAX)),
    };
    let answers = app.rooms.wait(room.clone(), waiting.under, until).await?;
    let read = move |db: &Db| {
        Ok(Messages { held: db.relay(&room.id)?.hold(), ..messages(db.room_cursor(&room.id)?, room, &answers) })
    };
    app.store.read(read).await.map(Json)
}

pub async fn inbox(
    State(app): State<App>,
    InRoom(room): InRoom,
    Query(reading): Query<Reading>,
) -> Result<Json<Messages>> {
    let reader = reading.participant.unwrap_or(HUMAN.into());
    let (found, cursor) = app.rooms.inbox(room.clone(), reader, reading.after).await?;
    Ok(Json(messages(cursor, room, &found)))
}

pub async fn cancel(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(target): Exact<Target>,
) -> Result<Json<Cancelled>> {
    target.only(&["participant", "under"])?;
    if let Some(agent) = target.participant.clone() {
        let id = room.id.clone();
        app.store.read(move |db| rooms::participant(&db.participants(&id)?, &agent).map(drop)).await?;
    }
    let (id, under) = (room.id.clone(), target.under);
    let led_to = app.store.read(move |db| under.map(|number| db.answers_since(&id, number)).transpose()).await?;
    let is_target = |answer: &Message| {
        target.participant.as_ref().is_none_or(|agent| agent == answer.author())
            && led_to.as_ref().is_none_or(|answers| answers.iter().any(|it| it.number == answer.number))
    };
    let session_id = room.name.clone();
    let cancelled = app.rooms.cancel(room, is_target, sender.job.as_deref()).await?;
    Ok(Json(Cancelled {
        status: if cancelled.is_empty() { "idle" } else { "cancelled" }.into(),
        session_id,
        cancelled,
    }))
}

pub async fn fork(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(body): Exact<Forking>,
) -> Result<Json<Sent>> {
    let caller = sender.caller(&app, &room.project, Env::default());
    let fork = app.rooms.fork(room.clone(), body, &caller).await?;
    Ok(sent(&app, room, fork.into()))
}

pub async fn recover(
    State(app): State<App>,
    InRoom(room): InRoom,
    sender: Sender,
    Exact(target): Exact<Target>,
) -> Result<Json<Recovered>> {
    sender.must_be_owner("vouch for an interrupted turn")?;
    target.only(&["participant"])?;
    let (session_id, participant) = (room.name.clone(), named(target.participant)?);
    let (message, is_news) = app.rooms.recover(room, participant.clone()).await?;
    Ok(Json(Recovered {
        status: if is_news { "recovered" } else { "already_recovered" }.into(),
        session_id,
        participant,
        recovery_kind: "human_attested_indeterminate".into(),
        message: (&message).into(),
    }))
}

fn named(participant: Option<String>) -> Result<String> {
    participant.ok_or(Error::invalid("`participant` is missing."))
}

fn messages(cursor: i64, room: Room, messages: &[Message]) -> Messages {
    Messages { session_id: room.name, cursor, messages: messages.iter().map(Into::into).collect(), held: None }
}

fn sent(app: &App, room: Room, asked: Asked) -> Json<Sent> {
    Json(match asked {
        Asked::Queued { message, answers } if answers.is_empty() => {
            Sent::Posted { session_id: room.name, message: (&message).into() }
        }
        Asked::Queued { message, answers } => Sent::Queued {
            session_id: room.name,
            room_id: room.id,
            message: (&message).into(),
            answers: answers.iter().map(Into::into).collect(),
        },
        Asked::Forked(fork) => Sent::Forked {
            event: serde_json::json!({"event": EventKind::ForkCreated, "cursor": fork.cursor}),
            url: format!("{}/rooms/{}", app.access.origin(), fork.child.id),
            session_id: fork.child.name,
            parent_session_id: room.name,
            reason: fork.reason,
            prompt_preserved: fork.prompt_preserved,
        },
    })
}
