//! What has been decided in a project, and the form in which the owner writes a decision.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    deliberations::{OwnerDecision, model::Decision},
    http::{
        App,
        extract::{Fields, Query},
        view::{self, Decisions},
    },
    model::{Result, id},
    store::Db,
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/decisions.html")]
struct DecisionsPage {
    frame: Frame,
    list: Decisions,
    revised: Option<Decision>,
}

#[derive(Deserialize)]
pub struct Revising {
    revise: Option<String>,
}

pub async fn page(
    State(app): State<App>,
    place: Place,
    Query(query): Query<PageQuery>,
    Query(Revising { revise }): Query<Revising>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = Decisions::read(db, app.access.base(), &place.project.id)?;
        let revised = db.decisions(&place.project.id)?.into_iter().find(|it| Some(&it.id) == revise.as_ref());
        Ok(DecisionsPage { frame: Frame::read(&app, db, place, Subject::Decisions, &query)?, list, revised })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn submit(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let decision = OwnerDecision {
        id: format!("decision-{}", id::random_hex::<16>()),
        topic: form.text("topic"),
        text: form.text("text"),
        project: place.project.id.clone(),
        is_for_all_projects: form.text("scope") == "all",
        revises: form.get("revises"),
    };
    app.deliberations.decide(decision).await?;
    Ok(go_to(&app, &place.path("/decisions")))
}

pub async fn withdraw(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    app.deliberations.withdraw(form.text("decision"), place.project.id.clone()).await?;
    Ok(go_to(&app, &place.path("/decisions")))
}
