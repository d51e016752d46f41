//! Handles the forms on a room's page, except for the message box, which is in `composer`.

use super::{go_to, spend::BudgetForm};
use crate::{
    http::{
        App,
        extract::InRoom,
        form::{self, Form},
    },
    model::Result,
    rooms::{Asked, Forking, OnDrift, model::Room},
};
use axum::{extract::State, response::Redirect};
use serde::Deserialize;

/// The buttons on an answer's card.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AnswerForm {
    /// The number of the answer.
    message: String,
    #[serde(deserialize_with = "form::checked")]
    fresh: bool,
    #[serde(deserialize_with = "form::trimmed")]
    hand_to: Option<String>,
}

pub async fn stop(State(app): State<App>, InRoom(room): InRoom, Form(form): Form<AnswerForm>) -> Result<Redirect> {
    let number = form::number("message", &form.message)?;
    app.rooms.cancel(room.clone(), |answer| answer.number == number, None).await?;
    Ok(go_to(&app, &format!("/rooms/{}#m-{number}", room.id)))
}

pub async fn retry(State(app): State<App>, InRoom(room): InRoom, Form(form): Form<AnswerForm>) -> Result<Redirect> {
    let number = form::number("message", &form.message)?;
    let caller = app.owner_in(&room.project);
    let asked = match form.hand_to {
        Some(successor) => app.rooms.hand_over(room.clone(), number, successor, OnDrift::GoOn, &caller).await?,
        None => app.rooms.retry(room.clone(), number, form.fresh, OnDrift::GoOn, &caller).await?,
    };
    Ok(follow(&app, &room, &asked))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AddParticipantForm {
    agent: String,
    #[serde(deserialize_with = "form::trimmed")]
    permission: Option<String>,
}

pub async fn add(
    State(app): State<App>,
    InRoom(room): InRoom,
    Form(form): Form<AddParticipantForm>,
) -> Result<Redirect> {
    let tier = form.permission.map(|tier| tier.parse()).transpose()?;
    app.rooms.add(room.clone(), form.agent, tier, &app.owner_in(&room.project)).await?;
    Ok(to_room(&app, &room))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ParticipantForm {
    participant: String,
    #[serde(deserialize_with = "form::trimmed")]
    model: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    permission: Option<String>,
    #[serde(deserialize_with = "form::checked")]
    remove: bool,
}

/// Removes a participant, or sets its model and its tier.
pub async fn change(
    State(app): State<App>,
    InRoom(room): InRoom,
    Form(form): Form<ParticipantForm>,
) -> Result<Redirect> {
    if form.remove {
        app.rooms.remove(room.clone(), form.participant).await?;
    } else {
        let tier = form.permission.map(|tier| tier.parse()).transpose()?;
        app.rooms.reconfigure(room.clone(), form.participant, form.model, tier, &app.owner_in(&room.project)).await?;
    }
    Ok(to_room(&app, &room))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RelayForm {
    intent: String,
}

/// Pauses or continues the replies between agents.
pub async fn relay(State(app): State<App>, InRoom(room): InRoom, Form(form): Form<RelayForm>) -> Result<Redirect> {
    if form.intent == "continue" {
        app.rooms.go_on(room.clone(), &app.owner_in(&room.project)).await?;
    } else {
        app.rooms.pause(room.clone()).await?;
    }
    Ok(to_room(&app, &room))
}

/// Each `shown_` field holds what the page showed in the field of that name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SettingsForm {
    title: String,
    shown_title: Option<String>,
    cap: String,
    shown_cap: Option<String>,
    #[serde(flatten)]
    budget: BudgetForm,
}

pub async fn settings(
    State(app): State<App>,
    InRoom(room): InRoom,
    Form(form): Form<SettingsForm>,
) -> Result<Redirect> {
    let back = to_room(&app, &room);
    let budget = form.budget.into_edit()?;
    let title = form::edited(form.title, form.shown_title);
    let reply_cap = match form::edited(form.cap, form.shown_cap) {
        Some(typed) => Some(usize::try_from(form::number("cap", &typed)?).unwrap_or(usize::MAX)),
        None => None,
    };
    app.rooms.amend(room.id.clone(), title, reply_cap, &app.owner_in(&room.project)).await?;
    app.store.write(move |tx| budget.save(tx, Some(&room.id))).await?;
    Ok(back)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ForkForm {
    /// The number of the last message to copy. The default is the latest.
    #[serde(deserialize_with = "form::trimmed")]
    message: Option<String>,
}

pub async fn fork(State(app): State<App>, InRoom(room): InRoom, Form(form): Form<ForkForm>) -> Result<Redirect> {
    let upto = form.message.map(|typed| form::number("message", &typed)).transpose()?;
    let caller = app.owner_in(&room.project);
    let fork = app.rooms.fork(room.clone(), Forking { upto, ..Forking::default() }, &caller).await?;
    Ok(follow(&app, &room, &fork.into()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ArchiveForm {
    #[serde(deserialize_with = "form::checked")]
    restore: bool,
}

pub async fn archive(State(app): State<App>, InRoom(room): InRoom, Form(form): Form<ArchiveForm>) -> Result<Redirect> {
    let next = if form.restore { to_room(&app, &room) } else { go_to(&app, &format!("/projects/{}", room.project)) };
    app.store.write(move |tx| tx.archive_room(&room.id, !form.restore)).await?;
    Ok(next)
}

pub async fn delete(State(app): State<App>, InRoom(room): InRoom) -> Result<Redirect> {
    let next = go_to(&app, &format!("/projects/{}", room.project));
    app.rooms.delete(room).await?;
    Ok(next)
}

fn to_room(app: &App, room: &Room) -> Redirect {
    go_to(app, &format!("/rooms/{}", room.id))
}

/// Redirects to where the conversation goes on: the new message, or the fork that was made instead.
pub(super) fn follow(app: &App, room: &Room, asked: &Asked) -> Redirect {
    match asked {
        Asked::Queued { message, .. } => go_to(app, &format!("/rooms/{}#m-{}", room.id, message.number)),
        Asked::Forked(fork) => go_to(app, &format!("/rooms/{}", fork.child.id)),
    }
}
