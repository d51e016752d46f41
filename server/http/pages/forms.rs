//! The forms on a room's page.

use super::{PageQuery, go_to, room, spend};
use crate::{
    http::{
        App,
        extract::{Fields, InRoom},
        status_of,
    },
    model::{Result, room::Room},
    rooms::{Asked, Note, Opening, Question},
};
use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
};

pub async fn send(State(app): State<App>, InRoom(room): InRoom, headers: HeaderMap, form: Fields) -> Result<Response> {
    let (text, message_id, caller) = (form.text("message"), form.get("message_id"), app.owner_in(&room.project));
    let sent = if form.text("intent") == "post" {
        let note = Note { text, message_id, ..Note::default() };
        app.rooms.post(room.clone(), note, &caller).await.map(|message| Asked::Queued { message, answers: Vec::new() })
    } else {
        let (otherwise, format) = (form.all("to"), form.text("intent").parse().ok());
        app.rooms
            .ask(room.clone(), Question { text, message_id, otherwise, format, ..Question::default() }, &caller)
            .await
    };
    match sent {
        Ok(asked) => Ok(follow(&app, &room, &asked).into_response()),
        Err(error) if headers.get(header::ACCEPT).is_some_and(|accept| accept == "application/json") => Err(error),
        // Without a script to keep it there, the text has to come back in the page.
        Err(error) => {
            let (status, refused) = (status_of(&error), room::Refused { text: form.text("message"), error });
            Ok((
                status,
                room::render(app.clone(), app.access.owner.clone(), room, PageQuery::default(), Some(refused)).await?,
            )
                .into_response())
        }
    }
}

/// Whom the text mentions, so that the composer can say what it is about to spend. It changes nothing.
pub async fn preview(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Json<Vec<String>>> {
    app.rooms.mentioned(&room, &form.text("message"), &app.env_of(&room.project)).await.map(Json)
}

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
    let (budget, back) = (spend::budget_in(&form)?, go_to(&app, &format!("/rooms/{}", room.id)));
    let reply_cap = Some(usize::try_from(form.number("cap")?).unwrap_or(usize::MAX));
    let opening =
        Opening { name: Some(room.name), title: form.get("title"), cwd: room.cwd, reply_cap, ..Opening::default() };
    app.rooms.open(opening, &app.owner_in(&room.project)).await?;
    app.store.write(move |tx| tx.set_budget(Some(&room.id), budget)).await.map(|()| back)
}

pub async fn fork(State(app): State<App>, InRoom(room): InRoom) -> Result<Redirect> {
    let fork = app.rooms.fork(room.clone(), None, None, None, &app.owner_in(&room.project)).await?;
    Ok(follow(&app, &room, &fork.into()))
}

/// To where the conversation goes on.
fn follow(app: &App, room: &Room, asked: &Asked) -> Redirect {
    match asked {
        Asked::Queued { message, .. } => go_to(app, &format!("/rooms/{}#m-{}", room.id, message.number)),
        Asked::Forked(fork) => go_to(app, &format!("/rooms/{}", fork.child.id)),
    }
}
