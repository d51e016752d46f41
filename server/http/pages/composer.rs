//! What a room's composer sends, and asks for while a message is typed.

use super::{PageQuery, Place, forms::follow, go_to, room};
use crate::{
    host::git,
    http::{
        App,
        extract::{Fields, InRoom, Query},
        status_of,
    },
    model::{Error, Result, denied::Access, id, room::Room},
    rooms::{Asked, Note, Question},
    runtime::project,
};
use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::{HeaderMap, header},
    response::{IntoResponse, Redirect, Response},
};
use serde::{Deserialize, Serialize};

const COMMANDS: [(&str, &str); 8] = [
    ("post", "add this as context, and call nobody"),
    ("round-robin", "answer one after another"),
    ("debate", "the first two argue for and against"),
    ("merge", "make one answer of the latest ones"),
    ("council", "take this room to a council"),
    ("vote", "put this room's options to a vote"),
    ("fork", "copy this room"),
    ("rename", "give this room a new title"),
];
const OFFERED: usize = 8;

pub async fn send(State(app): State<App>, InRoom(room): InRoom, headers: HeaderMap, form: Fields) -> Result<Response> {
    match carry_out(&app, &room, &form).await {
        Ok(next) => Ok(next.into_response()),
        Err(error) if headers.get(header::ACCEPT).is_some_and(|accept| accept == "application/json") => Err(error),
        // Without a script to keep it there, the text has to come back in the page.
        Err(error) => {
            let (status, reader) = (status_of(&error), app.access.owner.clone());
            let refused = Some(room::Refused { text: form.text("message"), error });
            Ok((status, room::render(app, reader, room, PageQuery::default(), refused).await?).into_response())
        }
    }
}

async fn carry_out(app: &App, room: &Room, form: &Fields) -> Result<Redirect> {
    let (typed, button, attached) = (form.text("message"), form.text("intent"), form.all("attachment"));
    app.rooms.check_attached(room, &attached)?;
    let (intent, rest) = command_in(&typed).filter(|_| button != "post").unwrap_or((&button, &typed));
    let text = if attached.is_empty() { rest.to_owned() } else { format!("{rest}\n\n{}", attached.join("\n")) };
    // A message that has been edited, or is sent with another button, is a new one even under the id that it had.
    let action = if intent.is_empty() { "ask" } else { intent };
    let message_id = form.get("message_id").map(|key| id::sha256_json(serde_json::json!([key, action, text])));
    let caller = app.owner_in(&room.project);
    let asked = match intent {
        "council" | "vote" | "fork" if !text.trim().is_empty() => {
            return Err(Error::invalid(format!("`/{intent}` takes no text. Post yours first, with `/post`.")));
        }
        "council" | "vote" => {
            let id = room.project.clone();
            let place = Place::near(app.store.read(move |db| db.project(&id)).await?, &room.cwd);
            let below = if intent == "vote" { "/deliberations" } else { "/councils" };
            return Ok(go_to(app, &place.path_with(below, &[("room", &room.id)])));
        }
        "rename" if rest.trim().is_empty() || !attached.is_empty() => {
            return Err(Error::invalid("`/rename` takes a title, and nothing else."));
        }
        "rename" => {
            app.rooms.amend(room.id.clone(), Some(text), None, &caller).await?;
            return Ok(go_to(app, &format!("/rooms/{}", room.id)));
        }
        "fork" => app.rooms.fork(room.clone(), Default::default(), &caller).await?.into(),
        "post" => {
            let message = app.rooms.post(room.clone(), Note { text, message_id, ..Note::default() }, &caller).await?;
            Asked::Queued { message, answers: Vec::new() }
        }
        _ => {
            let (otherwise, format) = (form.all("to"), intent.parse().ok());
            app.rooms
                .ask(room.clone(), Question { text, message_id, otherwise, format, ..Question::default() }, &caller)
                .await?
        }
    };
    Ok(follow(app, room, &asked))
}

/// Any other message that begins with a slash, as a path does, is only a message.
fn command_in(typed: &str) -> Option<(&str, &str)> {
    let line = typed.strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    COMMANDS.iter().any(|(name, _)| *name == word).then(|| (word, rest.trim_start()))
}

#[derive(Serialize)]
pub struct Preview {
    mentioned: Vec<String>,
    command: Option<String>,
}

/// So that the composer can say what it is about to spend. It changes nothing.
pub async fn preview(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Json<Preview>> {
    let typed = form.text("message");
    let mentioned = app.rooms.mentioned(&room, &typed, &app.env_of(&room.project)).await?;
    Ok(Json(Preview { mentioned, command: command_in(&typed).map(|(command, _)| command.to_owned()) }))
}

#[derive(Deserialize)]
pub struct Named {
    name: String,
}

/// Gives the line for the message.
pub async fn attach(
    State(app): State<App>,
    InRoom(room): InRoom,
    Query(Named { name }): Query<Named>,
    bytes: Result<Bytes, BytesRejection>,
) -> Result<Json<String>> {
    let bytes = bytes.map_err(|_| Error::invalid("That file did not arrive whole. The limit is 25 MB."))?;
    let env = app.env_of(&room.project);
    app.rooms.attach(room, name, bytes.into(), env).await.map(Json)
}

/// Takes back a file that has not been sent.
pub async fn detach(State(app): State<App>, InRoom(room): InRoom, form: Fields) -> Result<Json<()>> {
    app.rooms.detach(&room, &form.text("attachment")).await.map(Json)
}

#[derive(Serialize)]
pub struct Completion {
    insert: String,
    detail: &'static str,
}

/// For `/` and the start of a command, or `@` and part of an agent's or a file's name.
pub async fn complete(
    State(app): State<App>,
    InRoom(room): InRoom,
    Query(Named { name }): Query<Named>,
) -> Result<Json<Vec<Completion>>> {
    let (name, env) = (name.to_lowercase(), app.env_of(&room.project));
    if let Some(start) = name.strip_prefix('/') {
        let commands = COMMANDS.into_iter().filter(|(command, _)| command.starts_with(start));
        return Ok(Json(
            commands.map(|(command, detail)| Completion { insert: format!("/{command}"), detail }).collect(),
        ));
    }
    let (part, id) = (name.trim_start_matches('@'), room.id.clone());
    let present: Vec<String> =
        app.store.read(move |db| db.participants(&id)).await?.into_iter().map(|it| it.agent).collect();
    let others =
        app.rooms.roster(&room, &env)?.names().into_iter().filter(|other| !present.contains(other) && !part.is_empty());
    let agents = present.iter().map(|agent| (agent.clone(), "in this room")).chain([("all".into(), "everyone here")]);
    let agents = agents
        .chain(others.map(|agent| (agent, "joins the room")))
        .filter(|(it, _)| it.to_lowercase().starts_with(part));
    let agents: Vec<_> = agents.map(|(agent, detail)| Completion { insert: format!("@{agent}"), detail }).collect();

    let mut files = if part.is_empty() { Vec::new() } else { git::files(&room.cwd, &env).await };
    files.retain(|file| file.to_lowercase().contains(part));
    let denied = project::denied_paths(&room.cwd, &env)?;
    files.retain(|file| denied.denial(Access::Read, &room.cwd.join(file)).is_none());
    files.sort_by_key(String::len);
    let files = files.into_iter().map(|file| Completion { insert: format!("`{file}`"), detail: "file" });
    Ok(Json(agents.into_iter().chain(files).take(OFFERED).collect()))
}
