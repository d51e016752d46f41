//! The Network page.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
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

#[derive(Template)]
#[template(path = "pages/network.html")]
struct NetworkPage {
    frame: Frame,
    board: NetworkBoard,
}

pub async fn page(State(app): State<App>, place: Place, Query(query): Query<PageQuery>) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let board = NetworkBoard::read(&app, db, &place.project.id)?;
        Ok(NetworkPage { frame: Frame::read(&app, db, place, Subject::Network, &query)?, board })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn act(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let (network, subject) = (&app.network, form.text("subject"));
    match &*form.text("verb") {
        "enable" => network.enable(Enabling { name: form.get("name"), ..Enabling::default() }).await?,
        "disable" => network.disable().await?,
        "pair" => drop(network.invite(CODE_LIFETIME).await?),
        "link" => drop(network.link(&subject).await?),
        "unlink" => drop(network.unlink(subject).await?),
        "cancel" => drop(network.cancel_transfer(subject, None).await?),
        _ => return Err(Error::invalid("The form asks for nothing.")),
    }
    Ok(go_to(&app, &place.path("/network")))
}
