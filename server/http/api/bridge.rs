//! Calls for the bridge, made by MCP fronts (`convene mcp`), hooks, `convene slot` and `convene reindex`.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    backends::hosts::Hook,
    bridge::{Hello, Member, Origin, Pending, Reindexed, Reply, SlotRequest, SlotResponse, tools},
    host::platform,
    http::{App, extract::Body, routing::post},
    model::{Env, Error, ErrorKind, Result},
};
use axum::{Router, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{convert::Infallible, process::Stdio};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// A front posts a [`Hello`] here, and its session is online for as long as it keeps the response open.
///
/// This is not a [`Call`], because the response's head says that the front is attached, and its body comes much later.
pub const ATTACH_PATH: &str = "/bridge/attach";

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(ATTACH_PATH, post(attach))
        .serve::<ListTools>()
        .serve::<CallTool>()
        .serve::<AwaitReply>()
        .serve::<ConfirmMail>()
        .serve::<RunHook>()
        .serve::<SlotRequest>()
        .serve::<RebuildIndexes>()
}

/// Why the server detached a front. It is the body of the response to an attach; a server that crashes sends none.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum DetachReason {
    Stopping,
    /// A newer front has attached for the same session.
    Replaced,
}

async fn attach(State(app): State<App>, sender: Sender, Body(hello): Body<Hello>) -> Result<axum::body::Body> {
    sender.must_be_owner("join the bridge as a session")?;
    let session = app.bridge.attach(hello, sender.pid).await?;
    let (body_writer, body) = mpsc::channel::<Result<String, Infallible>>(1);
    tokio::spawn(async move {
        let reason = tokio::select! {
            biased;
            () = app.life.stopping.cancelled() => DetachReason::Stopping,
            () = session.gone.cancelled() => DetachReason::Replaced,
            () = body_writer.closed() => {
                if let Err(error) = app.bridge.detach(&session).await {
                    tracing::error!("could not detach: {error}");
                }
                return;
            }
        };
        let _ = body_writer.send(Ok(json!(reason).to_string())).await;
    });
    Ok(axum::body::Body::from_stream(ReceiverStream::new(body)))
}

/// Lists the MCP tools of the turn that asks. Only a subagent's turn has any.
#[derive(Serialize, Deserialize)]
pub struct ListTools;

impl Call for ListTools {
    const ROUTE: Route = Route::Get("/bridge/tools");
    type Response = Vec<Value>;

    async fn handle(self, app: App, sender: Sender) -> Result<Vec<Value>> {
        let member = app.bridge.member("", None, sender.job.filter(|turn| turn.subagent.is_some())).await?;
        Ok(member.map(|member| tools::list(Some(&member), member.env())).unwrap_or_default())
    }
}

/// Runs an MCP tool. If the front is not attached, nothing is done and the response is `None`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallTool {
    pub front: String,
    pub name: String,
    pub arguments: Value,
    /// The host's session, if the call names it.
    pub session: Option<String>,
    /// This is set when one of the host's own subagents calls: to its parent session's id, or to "" if that is unknown.
    pub nested_in: Option<String>,
}

impl Call for CallTool {
    const ROUTE: Route = Route::Post("/bridge/tools/call");
    type Response = Option<Reply>;

    async fn handle(self, app: App, sender: Sender) -> Result<Option<Reply>> {
        let member = app.bridge.member(&self.front, self.nested_in.as_deref(), sender.job).await?;
        let Some(member) = member else { return Ok(None) };
        app.bridge.learn_session(&member, self.session).await?;
        let mut reply = app.bridge.call(member.clone(), &self.name, self.arguments).await?;
        if let Some(page) = reply.page.take()
            && open_in_browser(&app, &member, &page)
        {
            reply.text += " The user's browser has been asked to open it.";
        }
        Ok(Some(reply))
    }
}

/// Waits for the reply that a tool left pending. If the front is not attached, the response is `None`.
#[derive(Serialize, Deserialize)]
pub struct AwaitReply {
    pub front: String,
    /// See [`CallTool::nested_in`].
    pub nested_in: Option<String>,
    pub pending: Pending,
}

impl Call for AwaitReply {
    const ROUTE: Route = Route::Get("/bridge/tools/wait");
    type Response = Option<Reply>;

    async fn handle(self, app: App, sender: Sender) -> Result<Option<Reply>> {
        let member = app.bridge.member(&self.front, self.nested_in.as_deref(), sender.job).await?;
        let Some(member) = member else { return Ok(None) };
        until_stopping(&app, app.bridge.wait(member, self.pending)).await.map(Some)
    }
}

/// Says that the mail in a [`Reply`] has reached the host, so that it is not offered again.
#[derive(Serialize, Deserialize)]
pub struct ConfirmMail {
    pub front: String,
    pub offered: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Confirmation {
    Recorded,
    FrontNotAttached,
}

impl Call for ConfirmMail {
    const ROUTE: Route = Route::Post("/bridge/mail/confirm");
    type Response = Confirmation;

    async fn handle(self, app: App, sender: Sender) -> Result<Confirmation> {
        let Some(member) = app.bridge.member(&self.front, None, sender.job).await? else {
            return Ok(Confirmation::FrontNotAttached);
        };
        app.bridge.confirm(member, self.offered).await?;
        Ok(Confirmation::Recorded)
    }
}

/// Reports one of a host's hook events, and takes the mail that the hook can carry.
#[derive(Serialize, Deserialize)]
pub struct RunHook {
    pub origin: Origin,
    pub hook: Hook,
}

#[derive(Serialize, Deserialize)]
pub struct HookReply {
    /// The front of the hook's session, in whose name the hook confirms the mail.
    pub front: String,
    pub reply: Reply,
}

impl Call for RunHook {
    const ROUTE: Route = Route::Post("/bridge/hooks/run");
    type Response = HookReply;

    async fn handle(self, app: App, sender: Sender) -> Result<HookReply> {
        sender.must_be_owner("take a session's mail")?;
        let (front, reply) = app.bridge.command_hook(&self.origin, sender.pid, self.hook).await?;
        Ok(HookReply { front, reply })
    }
}

/// Waits until an idle session has mail that is worth waking it for. The response is the text to wake it with, if any.
#[derive(Serialize, Deserialize)]
pub struct WaitToWake {
    pub origin: Origin,
}

impl Call for WaitToWake {
    const ROUTE: Route = Route::Get("/bridge/hooks/wait");
    type Response = Option<String>;

    async fn handle(self, app: App, sender: Sender) -> Result<Option<String>> {
        sender.must_be_owner("wait for a session's mail")?;
        let text = until_stopping(&app, app.bridge.wait_to_wake(&self.origin, sender.pid)).await?;
        Ok(text.map(String::from))
    }
}

impl Call for SlotRequest {
    const ROUTE: Route = Route::Post("/bridge/slots");
    type Response = SlotResponse;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        app.bridge.slot(self, sender.pid, sender.job).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct RebuildIndexes {
    pub env: Env,
}

impl Call for RebuildIndexes {
    const ROUTE: Route = Route::Post("/bridge/reindex");
    type Response = Reindexed;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("rebuild the index")?;
        app.bridge.reindex(self.env).await
    }
}

async fn until_stopping<T>(app: &App, wait: impl Future<Output = Result<T>>) -> Result<T> {
    let stopped = Error::new(ErrorKind::ServerUnavailable, "The server was stopped during this wait.");
    app.life.stopping.run_until_cancelled(wait).await.unwrap_or(Err(stopped))
}

/// Returns whether a browser was started. The server hands it the one-time link, so the agent never sees that.
fn open_in_browser(app: &App, member: &Member, page: &str) -> bool {
    let Some(mut command) = platform::browser_command(member.env()) else { return false };
    command.env_clear().envs(member.env().iter()).arg(app.access.ticket_to(page));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    app.life.pin();
    tokio::process::Command::from(command).spawn().is_ok()
}
