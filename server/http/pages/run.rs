//! The standard page of a run, and its form. Every kind of run that has no page of its own gets this one.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        access::Reader,
        extract::Query,
        form::{self, Form},
        routing::{get, post},
        view::{self, GenericRunSnapshot},
    },
    model::Result,
    runs::AnyWorkflow,
    store::Db,
};
use askama::Template;
use axum::{
    Extension, Router,
    extract::{Path, State},
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/run.html")]
struct RunPage {
    frame: Frame,
    snapshot: GenericRunSnapshot,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunForm {
    /// One of the workflow's commands, as JSON.
    command: String,
    #[serde(deserialize_with = "form::checked")]
    cancel: bool,
}

pub fn routes(app: &App) -> Router<App> {
    let mut routes = Router::new();
    for workflow in app.runs.workflows().iter().filter(|workflow| !view::has_own_page(workflow.kind().name)) {
        let path = format!("/{}s/{{run}}", workflow.kind().name);
        let own = Router::new().route(&path, get(page)).route(&format!("{path}/commands"), post(submit));
        routes = routes.merge(own.route_layer(Extension(*workflow)));
    }
    routes
}

async fn page(
    State(app): State<App>,
    Extension(workflow): Extension<&'static dyn AnyWorkflow>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let snapshot = GenericRunSnapshot::read(&app, &reader, db, workflow.kind().name, &id)?;
        let run = &snapshot.overview.run;
        let project = db.project(&run.project)?;
        let workspace = Workspace { folder: project.root.clone(), project };
        let subject = Subject::Run { kind: run.kind.clone(), id: run.id.to_string() };
        Ok(RunPage { frame: Frame::read_as(&reader, db, workspace, subject, &query)?, snapshot })
    };
    let page = store.read(read).await?;
    off_thread(move || view::render(&page)).await.map(Html)
}

async fn submit(
    State(app): State<App>,
    Extension(workflow): Extension<&'static dyn AnyWorkflow>,
    Path(id): Path<String>,
    Form(form): Form<RunForm>,
) -> Result<Redirect> {
    let run = app.store.read(move |db| workflow.find(db, &id)).await?;
    if form.cancel {
        app.runs.cancel(&run.id, None).await?;
    } else {
        workflow.command(app.runs.clone(), run.id.clone(), form.command, app.owner_in(&run.project)).await?;
    }
    Ok(go_to(&app, &run.path()))
}
