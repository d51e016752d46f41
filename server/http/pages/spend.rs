//! What has been spent, and the daily budget.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Result, budget::Budget},
    runtime::Account,
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};

#[derive(Template)]
#[template(path = "pages/spend.html")]
struct SpendPage {
    frame: Frame,
    account: Account,
}

pub async fn page(State(app): State<App>, place: Place, Query(query): Query<PageQuery>) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        Ok(SpendPage { frame: Frame::read(&app, db, place, Subject::Other, &query)?, account: Account::read(db, 30)? })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn set_budget(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let budget = budget_in(&form)?;
    app.store.write(move |tx| tx.set_budget(None, budget)).await?;
    Ok(go_to(&app, &place.path("/spend")))
}

pub(super) fn budget_in(form: &Fields) -> Result<Budget> {
    Budget::default().with(Some(&form.text("turns")), Some(&form.text("usd")))
}
