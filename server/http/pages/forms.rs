//! The forms on a room's page, but for its composer.

use super::{go_to, spend::BudgetEdit};
use crate::{
    http::{
        App,
        extract::{Fields, InRoom},
    },
    model::{Result, room::Room},
    rooms::{Asked, Forking},
};
use axum::{extract::State, response::Redirect};

pub async fn stop(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let number = form.number("message")?;
    app.rooms.cancel(room.clone(), |answer| answer.number == number, None).await?;
    Ok(go_to(&app, &format!("/rooms/{}#m-{number}", room.id)))
}

pub async fn retry(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let (number, fresh) = (form.number("message")?, form.get("fresh").is_some());
    let caller = app.owner_in(&room.project);
    let asked = match form.get("hand_to") {
        Some(successor) => app.rooms.hand_over(room.clone(), number, successor, &caller).await?,
        None => app.rooms.retry(room.clone(), number, fresh, &caller).await?,
    };
    Ok(follow(&app, &room, &asked))
}

pub async fn add(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let tier = form.get("permission").map(|tier| tier.parse()).transpose()?;
    app.rooms.add(room.clone(), form.text("agent"), tier, &app.owner_in(&room.project)).await?;
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}

pub async fn change(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let (agent, back) = (form.text("participant"), go_to(&app, &format!("/rooms/{}", room.id)));
    match form.get("remove") {
        Some(_) => app.rooms.remove(room, agent).await?,
        None => app.rooms.set_model(room.clone(), agent, form.get("model"), &app.owner_in(&room.project)).await?,
    }
    Ok(back)
}

pub async fn relay(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let back = go_to(&app, &format!("/rooms/{}", room.id));
    match &*form.text("intent") {
        "continue" => drop(app.rooms.go_on(room.clone(), &app.owner_in(&room.project)).await?),
        _ => app.rooms.pause(room).await?,
    }
    Ok(back)
}

pub async fn settings(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let back = go_to(&app, &format!("/rooms/{}", room.id));
    let budget = BudgetEdit::read(&form)?;
    let reply_cap = match form.edited("cap") {
        Some(_) => Some(usize::try_from(form.number("cap")?).unwrap_or(usize::MAX)),
        None => None,
    };
    app.rooms.amend(room.id.clone(), form.edited("title"), reply_cap, &app.owner_in(&room.project)).await?;
    app.store.write(move |tx| budget.save(tx, Some(&room.id))).await.map(|()| back)
}

pub async fn fork(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let upto = form.get("message").map(|_| form.number("message")).transpose()?;
    let fork =
        app.rooms.fork(room.clone(), Forking { upto, ..Forking::default() }, &app.owner_in(&room.project)).await?;
    Ok(follow(&app, &room, &fork.into()))
}

pub async fn archive(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Redirect> {
    let archived = form.get("restore").is_none();
    let next = if archived { format!("/projects/{}", room.project) } else { format!("/rooms/{}", room.id) };
    app.store.write(move |tx| tx.archive_room(&room.id, archived)).await.map(|()| go_to(&app, &next))
}

pub async fn delete(State(app): State<App>, InRoom(room): InRoom) -> Result<Redirect> {
    let next = go_to(&app, &format!("/projects/{}", room.project));
    app.rooms.delete(room).await.map(|()| next)
}

/// To where the conversation goes on.
pub(super) fn follow(app: &App, room: &Room, asked: &Asked) -> Redirect {
    match asked {
        Asked::Queued { message, .. } => go_to(app, &format!("/rooms/{}#m-{}", room.id, message.number)),
        Asked::Forked(fork) => go_to(app, &format!("/rooms/{}", fork.child.id)),
    }
}
