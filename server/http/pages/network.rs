//! The Network page, on which the owner pairs machines and follows transfers.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view::{self, NetworkBoard},
    },
    model::{Error, Result},
    network::{CODE_LIFETIME, Enabling},
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/network.html")]
struct NetworkPage {
    frame: Frame,
    board: NetworkBoard,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let board = NetworkBoard::read(&app, db, &workspace.project.id)?;
        Ok(NetworkPage { frame: Frame::read(&app, db, workspace, Subject::Network, &query)?, board })
    };
    view::render(&store.read(read).await?).map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NetworkForm {
    verb: String,
    /// The code, the machine or the transfer that the verb applies to.
    subject: String,
    /// This machine's name, for `enable`.
    #[serde(deserialize_with = "form::trimmed")]
    name: Option<String>,
}

pub async fn act(State(app): State<App>, workspace: Workspace, Form(form): Form<NetworkForm>) -> Result<Redirect> {
    let NetworkForm { verb, subject, name } = form;
    let network = &app.network;
    match &*verb {
        "enable" => network.enable(Enabling { name, ..Enabling::default() }).await?,
        "disable" => network.disable().await?,
        "pair" => drop(network.invite(CODE_LIFETIME).await?),
        "link" => drop(network.link(&subject).await?),
        "unlink" => drop(network.unlink(subject).await?),
        "cancel" => drop(network.cancel_transfer(subject, None).await?),
        _ => return Err(Error::invalid("The form asks for nothing.")),
    }
    Ok(go_to(&app, &workspace.path("/network")))
}
