//! The call with which the owner takes up a job's session in the vendor's own terminal interface.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    jobs::Opening,
    model::{Env, Result, id::TurnId},
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<OpenJob>()
}

/// Asks for the command that opens the session. The caller runs it.
#[derive(Serialize, Deserialize)]
pub struct OpenJob {
    pub id: TurnId,
    pub env: Env,
}

impl Call for OpenJob {
    const ROUTE: Route = Route::Post("/jobs/open");
    type Response = Opening;

    async fn handle(self, app: App, sender: Sender) -> Result<Opening> {
        sender.must_be_owner("open a job's session")?;
        app.jobs.open(&app.jobs.get(self.id.to_string()).await?, self.env).await
    }
}
