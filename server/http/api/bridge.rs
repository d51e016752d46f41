//! The bridge, for MCP fronts and hooks.

use crate::{
    bridge::{Hello, Member, Origin, Pending, Reply, SlotRequest, tools},
    host::platform,
    http::{
        App,
        extract::{Body, Query, Sender},
        wire::{Farewell, HookCall, ToolCall},
    },
    model::{Env, Error, ErrorKind, Result},
};
use axum::{
    Json,
    extract::{Path, State},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::{convert::Infallible, process::Stdio};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// A wait is a GET, so that it ends when its client hangs up.
#[derive(Deserialize)]
pub struct Awaited {
    json: String,
}

/// Says that one of a host's own subagents is calling.
#[derive(Deserialize)]
pub struct Nesting {
    /// The id of its session, or nothing where the front does not know it.
    nested_in: Option<String>,
}

/// The session is online for as long as the front keeps this response open. Its body is a [`Farewell`], if any.
pub async fn attach(State(app): State<App>, sender: Sender, Body(hello): Body<Hello>) -> Result<axum::body::Body> {
    sender.must_be_owner("join the bridge as a session")?;
    let session = app.bridge.attach(hello, sender.pid).await?;
    let (last_word, body) = mpsc::channel::<Result<String, Infallible>>(1);
    tokio::spawn(async move {
        let farewell = tokio::select! {
            biased;
            () = app.life.stopping.cancelled() => Farewell::Stopping,
            () = session.gone.cancelled() => Farewell::Replaced,
            () = last_word.closed() => {
                return app.bridge.detach(&session).await.unwrap_or_else(|error| tracing::error!("could not detach: {error}"));
            }
        };
        let _ = last_word.send(Ok(json!(farewell).to_string())).await;
    });
    Ok(axum::body::Body::from_stream(ReceiverStream::new(body)))
}

/// Those of the turn that asks.
pub async fn list(State(app): State<App>, sender: Sender) -> Result<Json<Vec<Value>>> {
    let member = app.bridge.member("", None, sender.job.filter(|turn| turn.subagent.is_some())).await?;
    Ok(Json(member.map(|member| tools::list(Some(&member))).unwrap_or_default()))
}

/// This and the next two give `null`, and do nothing, if the front is not attached.
pub async fn call(
    State(app): State<App>,
    sender: Sender,
    Path(front): Path<String>,
    Query(nesting): Query<Nesting>,
    Body(call): Body<ToolCall>,
) -> Result<Json<Option<Reply>>> {
    let member = app.bridge.member(&front, nesting.nested_in.as_deref(), sender.job).await?;
    let Some(member) = member else { return Ok(Json(None)) };
    app.bridge.learn_session(&member, call.session).await?;
    let mut reply = app.bridge.call(member.clone(), &call.name, call.arguments).await?;
    if reply.page.take().is_some_and(|page| open_in_browser(&app, &member, &page)) {
        reply.text += " The user's browser has been asked to open it.";
    }
    Ok(Json(Some(reply)))
}

pub async fn wait(
    State(app): State<App>,
    sender: Sender,
    Path(front): Path<String>,
    Query(nesting): Query<Nesting>,
    Query(awaited): Query<Awaited>,
) -> Result<Json<Option<Reply>>> {
    let member = app.bridge.member(&front, nesting.nested_in.as_deref(), sender.job).await?;
    let Some(member) = member else { return Ok(Json(None)) };
    until_stopping(&app, app.bridge.wait(member, awaited.read::<Pending>()?)).await.map(Some).map(Json)
}

pub async fn confirm(
    State(app): State<App>,
    sender: Sender,
    Path(front): Path<String>,
    Body(ids): Body<Vec<String>>,
) -> Result<Json<Option<bool>>> {
    let Some(member) = app.bridge.member(&front, None, sender.job).await? else { return Ok(Json(None)) };
    app.bridge.confirm(member, ids).await.map(|()| Json(Some(true)))
}

pub async fn hook(State(app): State<App>, sender: Sender, Body(call): Body<HookCall>) -> Result<Json<(String, Reply)>> {
    sender.must_be_owner("take a session's mail")?;
    app.bridge.command_hook(&call.origin, sender.pid, call.hook).await.map(Json)
}

pub async fn wake(
    State(app): State<App>,
    sender: Sender,
    Query(awaited): Query<Awaited>,
) -> Result<Json<Option<&'static str>>> {
    sender.must_be_owner("wait for a session's mail")?;
    until_stopping(&app, app.bridge.wait_to_wake(&awaited.read::<Origin>()?, sender.pid)).await.map(Json)
}

pub async fn slot(State(app): State<App>, sender: Sender, Body(request): Body<SlotRequest>) -> Result<Json<Value>> {
    app.bridge.slot(request, sender.pid, sender.job).await.map(Json)
}

pub async fn reindex(State(app): State<App>, sender: Sender, Body(env): Body<Env>) -> Result<Json<Value>> {
    sender.must_be_owner("rebuild the index")?;
    app.bridge.reindex(env).await.map(Json)
}

async fn until_stopping<T>(app: &App, wait: impl Future<Output = Result<T>>) -> Result<T> {
    let stopped = Error::new(ErrorKind::ServerUnavailable, "The server was stopped during this wait.");
    app.life.stopping.run_until_cancelled(wait).await.unwrap_or(Err(stopped))
}

/// The ticket goes from here to the browser, so the agent never sees it.
fn open_in_browser(app: &App, member: &Member, page: &str) -> bool {
    let Some(mut command) = platform::browser_command(member.env()) else { return false };
    command.env_clear().envs(member.env().iter()).arg(app.access.ticket_to(page));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    app.life.pin();
    tokio::process::Command::from(command).spawn().is_ok()
}

impl Awaited {
    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(crate::http::extract::malformed)
    }
}
