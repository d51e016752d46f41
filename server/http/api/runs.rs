//! Calls that read, follow and cancel a run of any kind.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    model::{Error, ErrorKind, Result, id::RunId},
    runs::{self, Handled, Run, Workflow},
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<GetRun>().serve::<CancelRun>()
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct RunView<W: Workflow> {
    pub run: Run<W>,
    /// A link to the run's page, without the secret.
    pub url: String,
}

/// A run after a request to start it or to change it.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct HandledView<W: Workflow> {
    pub view: RunView<W>,
    /// This is false if the request repeated an earlier one, or had nothing to do.
    pub took_effect: bool,
}

/// A [`RunView`] whose kind only the client knows.
#[derive(Serialize, Deserialize)]
pub struct AnyRunView {
    run: Box<RawValue>,
    url: String,
}

impl<W: Workflow> RunView<W> {
    pub(super) fn of(app: &App, run: Run<W>) -> Self {
        Self { url: app.runs.url(&run), run }
    }
}

impl<W: Workflow> HandledView<W> {
    pub(super) fn of(app: &App, Handled { run, took_effect }: Handled<W>) -> Self {
        Self { view: RunView::of(app, run), took_effect }
    }
}

impl AnyRunView {
    pub fn typed<W: Workflow>(self) -> Result<RunView<W>> {
        Ok(RunView { run: serde_json::from_str(self.run.get()).map_err(Error::internal)?, url: self.url })
    }
}

/// Names a run by its kind, and by what a person typed for its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunName {
    kind: String,
    typed: String,
}

impl RunName {
    pub fn of<W: Workflow>(typed: &str) -> Self {
        Self { kind: W::KIND.name.to_owned(), typed: typed.to_owned() }
    }

    /// Looks the run up. A run that is sealed is kept from its own agents, and from any that they start.
    pub(in crate::http) async fn find(self, app: &App, sender: &Sender) -> Result<RunId> {
        let workflow = app.runs.workflow(&self.kind)?;
        let lineage: Vec<_> = sender.job.iter().flat_map(|turn| turn.lineage()).map(|turn| turn.id.clone()).collect();
        let find = move |db: &Db| {
            let id = workflow.find(db, &self.typed)?.id;
            match workflow.kind().sealed {
                Some(refusal) if runs::has_any_turn(db, &id, &lineage)? => {
                    Err(Error::new(ErrorKind::Forbidden, refusal))
                }
                _ => Ok(id),
            }
        };
        app.store.read(find).await
    }

    async fn view(&self, app: &App, id: RunId) -> Result<AnyRunView> {
        let workflow = app.runs.workflow(&self.kind)?;
        let url = format!("{}{}", app.access.origin(), runs::page_path(&self.kind, &id));
        Ok(AnyRunView { run: app.store.read(move |db| workflow.json(db, &id)).await?, url })
    }
}

/// Reads a run of a known kind, as [`RunName::find`] allows.
pub(in crate::http) async fn read<W: Workflow>(app: &App, sender: &Sender, typed: &str) -> Result<Run<W>> {
    let id = RunName::of::<W>(typed).find(app, sender).await?;
    app.store.read(move |db| Run::read(db, &id)).await
}

#[derive(Serialize, Deserialize)]
pub struct GetRun {
    pub run: RunName,
    /// If this is set, the call waits until the run's revision is another.
    pub seen: Option<i64>,
}

impl Call for GetRun {
    const ROUTE: Route = Route::Get("/runs/get");
    type Response = AnyRunView;

    async fn handle(self, app: App, sender: Sender) -> Result<AnyRunView> {
        let id = self.run.clone().find(&app, &sender).await?;
        if let Some(seen) = self.seen {
            app.runs.wait(id.clone(), move |run| run.revision != seen).await?;
        }
        self.run.view(&app, id).await
    }
}

/// Stops a run, and answers once its jobs have ended.
#[derive(Serialize, Deserialize)]
pub struct CancelRun {
    pub run: RunName,
}

impl Call for CancelRun {
    const ROUTE: Route = Route::Post("/runs/cancel");
    type Response = AnyRunView;

    async fn handle(self, app: App, sender: Sender) -> Result<AnyRunView> {
        let id = self.run.clone().find(&app, &sender).await?;
        app.runs.cancel(&id, sender.job).await?;
        self.run.view(&app, id).await
    }
}
