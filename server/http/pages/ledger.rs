//! Serves a vote's page and its exports, and handles the owner's commands on that page.

use super::{Frame, PageQuery, Subject, Workspace, download, go_to};
use crate::{
    councils::model::Council,
    deliberations::{VoteCommand, VotePaths, VoteWorkflow, entry::Action},
    host::off_thread,
    http::{
        App,
        access::Reader,
        extract::{InVote, Query},
        form::{self, Form},
        view::{self, Format, LedgerSnapshot, RunSnapshot},
    },
    model::{Error, Result},
    store::Db,
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect, Response},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/ledger.html")]
struct LedgerPage<'a> {
    frame: Frame,
    snapshot: &'a LedgerSnapshot,
    /// The noun, the path and the title of the council or the room that the vote came from.
    origin: Option<(&'static str, String, String)>,
    /// The HTML of the page's body, its hash chain and its side panel.
    parts: Vec<String>,
}

#[derive(Deserialize)]
pub struct Exporting {
    #[serde(default)]
    pub format: Format,
}

pub async fn page(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let snapshot = LedgerSnapshot::read(&app, &reader, db, &id)?;
        let vote = &snapshot.vote;
        let origin = if reader.is_owner() { origin_of(db, &vote.config) } else { None };
        let workspace = Workspace::near(db.project(&vote.project)?, &vote.config.cwd);
        Ok((
            Frame::read_as(&reader, db, workspace, Subject::of_run::<VoteWorkflow>(&vote.id), &query)?,
            origin,
            snapshot,
        ))
    };
    let (frame, origin, snapshot) = store.read(read).await?;
    off_thread(move || view::render(&LedgerPage { frame, origin, parts: snapshot.parts()?, snapshot: &snapshot }))
        .await
        .map(Html)
}

/// The noun, the path and the title of the council or the room that a vote came from.
fn origin_of(db: &Db, paths: &VotePaths) -> Option<(&'static str, String, String)> {
    if let Some(council) = paths.council.as_ref().and_then(|id| Council::find(db, id).ok()) {
        return Some(("council", council.path(), council.title));
    }
    let room = db.room(None, paths.room.as_ref()?).ok()?;
    Some(("room", format!("/rooms/{}", room.id), room.title))
}

pub async fn export(InVote(vote): InVote, Query(Exporting { format }): Query<Exporting>) -> Result<Response> {
    let name = format!("{}.{format}", vote.id);
    Ok(download(&name, format.media_type(), off_thread(move || format.render(&vote)).await?))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VoteCommandForm {
    command: String,
    /// How many entries the ledger had when the page was loaded.
    entries: String,
}

pub async fn command(
    State(app): State<App>,
    InVote(vote): InVote,
    Form(form): Form<VoteCommandForm>,
) -> Result<Redirect> {
    let action: Action = form.command.parse().map_err(|_| Error::invalid("That is no command of a vote."))?;
    // A form that is sent twice gives one command.
    let command_id = format!("atlas-{}-{action}", form::number("entries", &form.entries)?);
    VoteCommand { action, command_id: Some(command_id) }.send(&app.runs, &vote.id, app.owner_in(&vote.project)).await?;
    Ok(go_to(&app, &vote.path()))
}
