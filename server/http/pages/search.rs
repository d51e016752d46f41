//! The search page. The command palette fetches it too, and shows its results.

use super::{Frame, PageQuery, Subject, Workspace};
use crate::{
    http::{App, extract::Query, view},
    model::Result,
    store::search_query::Hit,
};
use askama::Template;
use axum::{extract::State, response::Html};
use serde::Deserialize;

const SHOWN: u32 = 40;

#[derive(Template)]
#[template(path = "pages/search.html")]
struct SearchPage {
    frame: Frame,
    typed: String,
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
pub struct SearchQuery {
    #[serde(default)]
    q: String,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(SearchQuery { q: typed }): Query<SearchQuery>,
) -> Result<Html<String>> {
    let hits = app.store.search(typed.clone(), SHOWN).await?;
    let store = app.store.clone();
    let frame = store.read(move |db| Frame::read(&app, db, workspace, Subject::Other, &query)).await?;
    view::render(&SearchPage { frame, typed, hits }).map(Html)
}
