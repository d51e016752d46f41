//! The page that lists a project's decisions, and the forms in which the owner writes or withdraws one.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    deliberations,
    deliberations::{OwnerDecision, model::Decision},
    http::{
        App,
        extract::Query,
        form::{self, Form},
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
pub struct DecisionsQuery {
    /// The id of the decision that the form is filled with.
    revise: Option<String>,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(DecisionsQuery { revise }): Query<DecisionsQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = Decisions::read(db, app.access.base(), &workspace.project.id)?;
        let revised =
            db.decisions(&workspace.project.id)?.into_iter().find(|decision| Some(&decision.id) == revise.as_ref());
        Ok(DecisionsPage { frame: Frame::read(&app, db, workspace, Subject::Decisions, &query)?, list, revised })
    };
    view::render(&store.read(read).await?).map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DecisionForm {
    topic: String,
    text: String,
    /// With `all`, the decision holds in every project.
    scope: String,
    #[serde(deserialize_with = "form::trimmed")]
    revises: Option<String>,
}

pub async fn submit(State(app): State<App>, workspace: Workspace, Form(form): Form<DecisionForm>) -> Result<Redirect> {
    let decision = OwnerDecision {
        id: format!("decision-{}", id::random_hex::<16>()),
        topic: form.topic,
        text: form.text,
        project: workspace.project.id.clone(),
        is_for_all_projects: form.scope == "all",
        revises: form.revises,
    };
    deliberations::decision::decide(&app.store, decision).await?;
    Ok(go_to(&app, &workspace.path("/decisions")))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WithdrawForm {
    decision: String,
}

pub async fn withdraw(
    State(app): State<App>,
    workspace: Workspace,
    Form(form): Form<WithdrawForm>,
) -> Result<Redirect> {
    deliberations::decision::withdraw(&app.store, form.decision, workspace.project.id.clone()).await?;
    Ok(go_to(&app, &workspace.path("/decisions")))
}
