//! The Peers page, which shows the bridge's sessions and mail, and the form in which the owner writes to one.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view::{self, Peers},
    },
    mail::model::OWNER,
    model::Result,
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/peers.html")]
struct PeersPage {
    frame: Frame,
    peers: Peers,
    to: String,
}

#[derive(Deserialize)]
pub struct PeersQuery {
    /// The id of any message in the one thread to show.
    thread: Option<String>,
    to: Option<String>,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(focus): Query<PeersQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let peers = Peers::read(&app, db, &workspace.project.id, focus.thread.as_deref(), query.before)?;
        let other = peers.thread.as_ref().map(|mail| if mail.from == OWNER { &mail.to } else { &mail.from }.clone());
        // The stream sends the latest mail, so a page of older mail does not follow it.
        let subject = if peers.is_latest {
            Subject::Peers(peers.thread.as_ref().map(|mail| mail.id.to_string()).unwrap_or_default())
        } else {
            Subject::Other
        };
        Ok(PeersPage {
            frame: Frame::read(&app, db, workspace, subject, &query)?,
            peers,
            to: focus.to.or(other).unwrap_or_default(),
        })
    };
    let page = store.read(read).await?;
    off_thread(move || view::render(&page)).await.map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MailForm {
    #[serde(deserialize_with = "form::trimmed")]
    to: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    reply_to: Option<String>,
    message: String,
}

pub async fn send(State(app): State<App>, workspace: Workspace, Form(form): Form<MailForm>) -> Result<Redirect> {
    let to = form.to.unwrap_or_default();
    let reply_to = form.reply_to;
    app.bridge.send_as_owner(workspace.project.id.clone(), to.clone(), form.message, reply_to.clone()).await?;
    // A follow-up is for the same session, in the same thread.
    let mut query = vec![("to", to.as_str())];
    query.extend(reply_to.as_deref().map(|id| ("thread", id)));
    Ok(go_to(&app, &workspace.path_with("/peers", &query)))
}
