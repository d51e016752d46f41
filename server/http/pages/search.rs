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

const SHOWN_AT_FIRST: u32 = 40;
const SHOWN_AT_MOST: u32 = 1000;

#[derive(Template)]
#[template(path = "pages/search.html")]
struct SearchPage {
    frame: Frame,
    typed: String,
    hits: Vec<Hit>,
    has_more: bool,
}

impl SearchPage {
    /// The address of the same search with more results, scrolled to the last of these, unless no more can be shown.
    fn more_url(&self) -> Option<String> {
        let shown = self.hits.len();
        if shown >= SHOWN_AT_MOST as usize {
            return None;
        }
        Some(format!("{}&limit={}#hit-{shown}", self.frame.url_with("/search", "q", &self.typed), shown * 5))
    }
}

#[derive(Deserialize)]
pub struct SearchQuery {
    #[serde(default)]
    q: String,
    limit: Option<u32>,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(SearchQuery { q: typed, limit }): Query<SearchQuery>,
) -> Result<Html<String>> {
    let limit = limit.unwrap_or(SHOWN_AT_FIRST).clamp(1, SHOWN_AT_MOST);
    let mut hits = app.store.search(typed.clone(), limit + 1).await?;
    let has_more = hits.len() > limit as usize;
    hits.truncate(limit as usize);
    let store = app.store.clone();
    let frame = store.read(move |db| Frame::read(&app, db, workspace, Subject::Other, &query)).await?;
    view::render(&SearchPage { frame, typed, hits, has_more }).map(Html)
}
