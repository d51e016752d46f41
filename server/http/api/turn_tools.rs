//! The call by which a running turn uses one of the tools that Convene gave it.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    model::{Error, ErrorKind, Result, turn_tool::TurnTool},
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<CallTurnTool>()
}

/// It names no turn, since the server knows that by the sender's process id.
#[derive(Serialize, Deserialize)]
pub struct CallTurnTool {
    pub tool: TurnTool,
    pub arguments: Value,
}

impl Call for CallTurnTool {
    // A check that nobody waits for any more is to be stopped, so this is a call that the server abandons.
    const ROUTE: Route = Route::Get("/turn/tool");
    /// What the agent is told.
    type Response = String;

    async fn handle(self, app: App, sender: Sender) -> Result<String> {
        let turn = sender.job.ok_or(Error::new(ErrorKind::Forbidden, "Only a running turn has these tools."))?;
        app.runtime.call_turn_tool(turn, self.tool, self.arguments).await
    }
}
