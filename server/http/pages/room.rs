//! Serves a room's page, its exports, and the plain text of a message or of a turn's raw output.

use super::{
    Frame, PageQuery, Subject, Workspace,
    choices::{Choice, Choices},
    download, go_to,
};
use crate::{
    host::{git, off_thread},
    http::{
        App,
        access::Reader,
        extract::{InRoom, Query},
        view::{self, Exchange, ParticipantList, RecipientChips, RelayBar, RoomSnapshot, SettingsFields},
    },
    model::{Error, Result, id, text},
    rooms::{keep, model::Room, record::History},
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect, Response},
};
use serde::Deserialize;

/// How many messages a page shows, with their answers. Older ones are fetched on demand.
const PAGE_SIZE: u32 = 20;

#[derive(Template)]
#[template(path = "pages/room.html")]
struct RoomPage<'a> {
    frame: Frame,
    snapshot: &'a RoomSnapshot,
    branch: Option<String>,
    exchanges: Vec<Exchange<'a>>,
    /// The `before` of the page that comes before this one.
    earlier: Option<i64>,
    is_latest: bool,
    participant_list: ParticipantList<'a>,
    chips: RecipientChips<'a>,
    relay: RelayBar<'a>,
    settings: SettingsFields<'a>,
    candidates: Choices,
    message_id: String,
    refused: Option<Refused>,
}

/// A message that was not sent, back in the composer with the reason.
pub struct Refused {
    pub text: String,
    pub error: Error,
}

impl RoomPage<'_> {
    /// Returns the groups of the list of agents to add, without the empty ones.
    fn groups(&self) -> Vec<(&'static str, Vec<&Choice>)> {
        let Choices { own, bundled, .. } = &self.candidates;
        let is_here = |choice: &&Choice| self.snapshot.context.names.contains(&choice.name);
        let groups = [
            ("Yours", own.iter().filter(|choice| !is_here(choice)).collect::<Vec<_>>()),
            ("Bundled", bundled.iter().filter(|choice| !is_here(choice)).collect()),
            ("Already here", own.iter().chain(bundled).filter(is_here).collect()),
        ];
        groups.into_iter().filter(|(_, choices)| !choices.is_empty()).collect()
    }

    fn ask_label(&self) -> String {
        match self.snapshot.context.names.len() {
            0 => "Send".into(),
            agents => format!("Ask {}", text::count(agents, "agent")),
        }
    }
}

pub async fn page(
    State(app): State<App>,
    reader: Reader,
    InRoom(room): InRoom,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    render(app, reader, room, query, None).await
}

pub async fn render(
    app: App,
    reader: Reader,
    room: Room,
    query: PageQuery,
    refused: Option<Refused>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let shared = app.clone();
    let read = move |db: &Db| {
        let workspace = Workspace::near(db.project(&room.project)?, &room.cwd);
        let frame = Frame::read_as(&reader, db, workspace, Subject::Room(room.id.clone()), &query)?;
        let around = query.at.map(|number| db.page_end_after(&room.id, number, PAGE_SIZE / 2)).transpose()?;
        let before = query.before.or(around.flatten());
        let messages = db.page(&room.id, before.unwrap_or(i64::MAX), PAGE_SIZE)?;
        Ok((frame, before.is_none(), messages, RoomSnapshot::read(&shared, &reader, db, room)?))
    };
    let (frame, is_latest, messages, snapshot) = store.read(read).await?;

    let page = off_thread(move || {
        let snapshot = &snapshot;
        let env = app.env_of(&snapshot.room.project);
        // The history stays readable even when the room's folder has gone.
        let candidates = app.rooms.roster(&snapshot.room, &env).map(|roster| Choices::of(&roster, &env, &app.home));
        view::render(&RoomPage {
            frame,
            snapshot,
            branch: git::branch(&snapshot.room.cwd),
            exchanges: Exchange::group(snapshot, &messages),
            earlier: messages.first().map(|first| first.number).filter(|number| *number > 1),
            is_latest,
            participant_list: ParticipantList { snapshot },
            chips: RecipientChips { snapshot },
            relay: RelayBar { snapshot },
            settings: SettingsFields { snapshot },
            candidates: candidates.unwrap_or_default(),
            message_id: id::random_hex::<12>(),
            refused,
        })
    });
    page.await.map(Html)
}

/// Serves one message, as it was written.
pub async fn message(
    State(app): State<App>,
    InRoom(room): InRoom,
    Path((_, number)): Path<(String, i64)>,
) -> Result<String> {
    app.store.read(move |db| Ok(db.message(&room.id, number)?.text().to_owned())).await
}

#[derive(Deserialize)]
pub struct ExportQuery {
    format: Option<String>,
}

pub async fn export(
    State(app): State<App>,
    reader: Reader,
    InRoom(room): InRoom,
    Query(query): Query<ExportQuery>,
) -> Result<Response> {
    reader.may_read(&Subject::Room(room.id.clone()))?;
    let origin = app.access.origin();
    let read = move |db: &Db| match query.format.as_deref() {
        None | Some("md") => Ok(download(
            &format!("{}.md", room.name),
            "text/markdown",
            keep::markdown(&room, db.posted_after(&room.id, 0)?),
        )),
        // Only the owner gets the JSON, which holds paths and the vendors' session ids.
        Some("json") if reader.is_owner() => {
            let history = serde_json::to_string(&History::read(db, &room, &origin, 0)?).map_err(Error::internal)?;
            Ok(download(&format!("{}.json", room.name), "application/json", history))
        }
        Some(_) => Err(Error::invalid("A room is exported as `md`, or by its owner as `json`.")),
    };
    app.store.read(read).await
}

#[derive(Deserialize)]
pub struct BuildQuery {
    message: i64,
}

/// Redirects to the form that starts an implementation from one message.
pub async fn build(
    State(app): State<App>,
    InRoom(room): InRoom,
    Query(BuildQuery { message }): Query<BuildQuery>,
) -> Redirect {
    go_to(&app, &format!("/projects/{}/build?room={}&message={message}", room.project, room.id))
}

/// Serves what the vendor's CLI printed during a turn.
pub async fn raw_output(State(app): State<App>, Path(id): Path<String>) -> Result<String> {
    let output = app.store.read(move |db| db.raw_output(&db.turn(&id)?.id)).await?;
    Ok(if output.is_empty() { "No output was kept for this turn.".into() } else { output })
}
