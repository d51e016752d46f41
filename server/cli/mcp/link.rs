//! Keeps an MCP front connected to the server, sends its tool calls, and connects again when the server has gone.

use crate::{
    bridge::{Hello, Pending, Reply, tools},
    cli::{
        client::{Attachment, Client},
        starter,
    },
    host::{Home, TURN_VARIABLE},
    http::api::{
        bridge::{AwaitReply, CallTool, ConfirmMail, Confirmation, DetachReason, ListTools},
        server::GetStatus,
    },
    model::{Error, ErrorKind, Result},
};
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

/// How often in a row a call looks for its server again.
const ATTEMPTS: u32 = 5;

pub struct ServerLink {
    home: Home,
    hello: Hello,
    client: Mutex<Option<Arc<Client>>>,
    /// Mail that the host has, and that the server has not been told of.
    delivered: Mutex<Vec<String>>,
    /// The owner stopped the server, so only a call of the model's may start one.
    was_stopped: AtomicBool,
    /// The server took this front off the bridge.
    was_replaced: AtomicBool,
}

impl ServerLink {
    pub fn new(home: Home, hello: Hello) -> Arc<Self> {
        Arc::new(Self {
            home,
            hello,
            client: Mutex::default(),
            delivered: Mutex::default(),
            was_stopped: false.into(),
            was_replaced: false.into(),
        })
    }

    /// Attaches to the bridge in the background, and keeps trying until that succeeds.
    pub fn attach_soon(self: &Arc<Self>) {
        let link = self.clone();
        let mut pause = Duration::from_millis(100);
        tokio::spawn(async move {
            while !link.is_in_turn() {
                pause = match link.client(false, true).await {
                    Ok(_) => return link.confirm().await,
                    Err(_) if link.was_stopped.load(Ordering::Relaxed) => Duration::from_secs(1),
                    Err(_) => (pause * 2).min(Duration::from_secs(30)),
                };
                tokio::time::sleep(pause).await;
            }
        });
    }

    /// Lists the tools. A session's tools are known without the server. A turn has tools only if it is a subagent.
    pub async fn tools(self: &Arc<Self>) -> Vec<Value> {
        if !self.is_in_turn() {
            return tools::list(None, &self.hello.env);
        }
        async { self.client(false, true).await?.call(&ListTools).await }.await.unwrap_or_default()
    }

    /// Runs a tool and waits for its reply. Once the call is cancelled, `stops_job` says whether a job that it waits for is to be stopped too.
    pub async fn call(
        self: &Arc<Self>,
        call: &CallTool,
        cancelled: &CancellationToken,
        stops_job: impl FnOnce() -> bool,
    ) -> Result<Reply> {
        let mut reply = self.request(call, None).await?;
        let Some(pending) = reply.pending.take() else { return Ok(reply) };
        if let Some(reply) = cancelled.run_until_cancelled(self.request(call, Some(&pending))).await {
            return reply;
        }
        if let Pending::Answer { job } = pending
            && stops_job()
        {
            let arguments = json!({"job": job});
            let cancel = CallTool { name: "cancel_subagent".into(), arguments, session: None, ..call.clone() };
            self.request(&cancel, None).await?;
        }
        Err(Error::new(ErrorKind::Cancelled, "The call was cancelled."))
    }

    /// Writes a response that holds mail, and confirms that mail. No later call gets ahead of the confirmation, so none
    /// sees the mail as unread.
    pub async fn deliver<E>(
        self: Arc<Self>,
        mail: Vec<String>,
        write: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let mut delivered = self.delivered.lock().await;
        write.await?;
        delivered.extend(mail);
        drop(delivered);
        tokio::spawn(async move { self.confirm().await });
        Ok(())
    }

    /// Tells the server which mail the host has. What cannot be confirmed now is kept for the next server.
    pub async fn confirm(&self) {
        let mut delivered = self.delivered.lock().await;
        let Some(client) = self.client.lock().await.clone() else { return };
        if delivered.is_empty() {
            return;
        }
        let request = ConfirmMail { front: self.hello.front.clone(), offered: delivered.clone() };
        if let Ok(Confirmation::Recorded) = client.call(&request).await {
            delivered.clear();
        }
    }

    /// Makes the call, or waits for what it left `pending`, with the next server if this one has gone.
    async fn request(self: &Arc<Self>, call: &CallTool, pending: Option<&Pending>) -> Result<Reply> {
        let may_start = pending.is_none() && call.name != "hook_event";
        let is_repeatable = pending.is_some() || tools::is_repeatable(&call.name, &call.arguments);
        for attempt in 0..ATTEMPTS {
            // The front of a host's subagent has been taken off the bridge, and speaks for its session.
            let is_guest = attempt == 0 && call.nested_in.is_some() && self.was_replaced.load(Ordering::Relaxed);
            let client = match self.client(may_start, !is_guest).await {
                // A server that is dying still takes connections for a moment, and keeps the next from starting.
                Err(error) if matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Conflict) => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
                client => client?,
            };
            self.confirm().await;
            // Only an answer shows that the server is alive. A call that is sent to a dead one cannot be told from one
            // that a crash cut off.
            if !is_repeatable && client.call(&GetStatus).await.is_err() {
                self.forget(&client).await;
                continue;
            }
            match self.send(&client, call, pending).await {
                Ok(Some(reply)) => return Ok(reply),
                Err(error) if error.kind != ErrorKind::Interrupted => return Err(error),
                Err(error) if !is_repeatable => {
                    self.forget(&client).await;
                    return Err(
                        error.hint("It may have acted. See `peers`, or repeat a `send` with the same `message_id`.")
                    );
                }
                _ => self.forget(&client).await,
            }
        }
        Err(Error::new(ErrorKind::ServerUnavailable, "The server does not keep this session attached.")
            .hint(format!("See {}.", self.home.log().display())))
    }

    /// Sends one request. The response is `None` if the server does not know this front.
    async fn send(&self, client: &Client, call: &CallTool, pending: Option<&Pending>) -> Result<Option<Reply>> {
        let Some(pending) = pending else { return client.call(call).await };
        let wait =
            AwaitReply { front: call.front.clone(), nested_in: call.nested_in.clone(), pending: pending.clone() };
        client.call(&wait).await
    }

    /// Returns the connection, and makes one if there is none. With `may_start`, that starts even a server that the owner
    /// stopped. With `attaches`, it puts a session's front on the bridge.
    async fn client(self: &Arc<Self>, may_start: bool, attaches: bool) -> Result<Arc<Client>> {
        let mut current = self.client.lock().await;
        if let Some(client) = &*current {
            return Ok(client.clone());
        }
        let client = Arc::new(if may_start || !self.was_stopped.load(Ordering::Relaxed) {
            starter::server(&self.home).await?
        } else {
            let stopped = || Error::new(ErrorKind::ServerUnavailable, "The server has been stopped.");
            starter::running(&self.home).await?.ok_or_else(stopped)?
        });
        let attaches = attaches && !self.is_in_turn();
        let attachment = if attaches { Some(client.attach(&self.hello).await?) } else { None };
        // This is cleared before the watch begins, because a server that is stopping says so at once.
        self.was_stopped.store(false, Ordering::Relaxed);
        if let Some(attachment) = attachment {
            self.watch(client.clone(), attachment);
        }
        Ok(current.insert(client).clone())
    }

    /// Waits in the background until the server detaches this front, and then attaches again unless it was replaced.
    fn watch(self: &Arc<Self>, client: Arc<Client>, attachment: Attachment) {
        let link = self.clone();
        tokio::spawn(async move {
            let reason = attachment.detached().await;
            link.was_stopped.store(reason == Some(DetachReason::Stopping), Ordering::Relaxed);
            link.was_replaced.store(reason == Some(DetachReason::Replaced), Ordering::Relaxed);
            link.forget(&client).await;
            if reason != Some(DetachReason::Replaced) {
                link.attach_soon();
            }
        });
    }

    /// Drops the connection `lost`, unless another has already taken its place.
    async fn forget(&self, lost: &Arc<Client>) {
        self.client.lock().await.take_if(|current| Arc::ptr_eq(current, lost));
    }

    fn is_in_turn(&self) -> bool {
        self.hello.env.get(TURN_VARIABLE).is_some()
    }

    pub fn front_id(&self) -> String {
        self.hello.front.clone()
    }
}
