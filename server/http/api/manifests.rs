//! Calls for `convene manifest`.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    manifests::{Manifest, model::Run},
    model::Result,
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<Manifest>().serve::<WatchManifest>().serve::<CancelManifest>()
}

#[derive(Serialize, Deserialize)]
pub struct ManifestStarted {
    pub run: Run,
    /// A link to the run's page, without the secret.
    pub url: String,
    pub warnings: Vec<String>,
}

impl Call for Manifest {
    const ROUTE: Route = Route::Post("/manifests/start");
    type Response = ManifestStarted;

    async fn handle(self, app: App, sender: Sender) -> Result<ManifestStarted> {
        let (run, warnings) = app.jobs.run_manifest(self, sender.job).await?;
        let url = format!("{}/manifests/{}", app.access.origin(), run.id);
        Ok(ManifestStarted { run, url, warnings })
    }
}

/// Waits until the run has ended, or more of its jobs have than the client has `seen`.
#[derive(Serialize, Deserialize)]
pub struct WatchManifest {
    pub id: String,
    pub seen: usize,
}

impl Call for WatchManifest {
    const ROUTE: Route = Route::Get("/manifests/watch");
    type Response = Run;

    async fn handle(self, app: App, _: Sender) -> Result<Run> {
        app.jobs.watch_manifest(self.id, self.seen).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct CancelManifest {
    pub id: String,
}

impl Call for CancelManifest {
    const ROUTE: Route = Route::Post("/manifests/cancel");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        if let Some(agent) = &sender.job {
            agent.must_be_unconfined("stop a manifest")?;
        }
        app.jobs.stop_manifest(&self.id);
        Ok(())
    }
}
