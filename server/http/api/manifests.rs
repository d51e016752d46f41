//! The call that starts a run of a manifest.

use super::{Call, CallRouter, Route, Sender, runs::RunView};
use crate::{
    http::App,
    manifests::{Manifest, ManifestWorkflow},
    model::Result,
    runtime::Caller,
};
use axum::Router;

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<Manifest>()
}

impl Call for Manifest {
    const ROUTE: Route = Route::Post("/manifests/start");
    type Response = RunView<ManifestWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let caller = Caller { env: self.env.clone(), job: sender.job, peer: None };
        Ok(RunView::of(&app, self.start(&app.runs, caller).await?))
    }
}
