//! Sends this machine's turns to the paired machine that is to run them, and follows their progress.

use super::{
    Node,
    link::Link,
    wire::{self, Request},
};
use crate::{
    model::{
        Error, ErrorKind, Result,
        id::TurnId,
        network,
        remote_turn::{Control, RemoteTurnRequest, Update},
        turn::{Ending, Receipt},
    },
    network::model::Note,
    runtime::remote::{News, Reply, Uplink},
};
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};
use tokio::{sync::mpsc, time::timeout};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

impl Uplink for Node {
    fn validate<'a>(&'a self, host: &'a str, turn_request: &'a RemoteTurnRequest) -> Reply<'a, Receipt> {
        Box::pin(async move {
            let link = self.link_to(host).await?;
            let request = Request::Validate(turn_request.clone().into());
            let down = || {
                let why = link.health.borrow().error.clone().unwrap_or_default();
                network::unreachable(format!("The link to {host} is down, so nothing was started. {why}").trim_end())
            };
            // A server that has just started may not be connected yet.
            timeout(wire::TIMEOUT, link.connected()).await.map_err(|_| down())??;
            timeout(wire::TIMEOUT * 3, retry(&link, &request)).await.map_err(|_| down())?
        })
    }

    fn follow<'a>(
        &'a self,
        host: &'a str,
        turn_request: &'a RemoteTurnRequest,
        news: mpsc::Sender<News>,
    ) -> Reply<'a, Ending> {
        Box::pin(async move {
            let link = self.link_to(host).await?;
            // This stop is held back, and is sent if the turn ends here before it has ended there, even by a crash.
            let pair = link.pair.id.clone();
            let stop = Note::Stop { turn: turn_request.turn.clone() };
            let held = self.parts.store.write(move |tx| tx.tell(&pair, &stop)).await?;
            let mut has_begun = false;
            let ending = loop {
                match follow_once(&link, turn_request, &mut has_begun, &news).await? {
                    Some(ending) => break ending,
                    None => drop(
                        news.send(News::Delay(format!("the link to {host} is down; the turn goes on there"))).await,
                    ),
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            };
            if let Some(seq) = held {
                let _ = self.parts.store.write_unsynced(move |tx| tx.remove_note(seq)).await;
            }
            Ok(Ending { failure: ending.failure.map(|error| error.about(host)), ..ending })
        })
    }

    fn control<'a>(&'a self, host: &'a str, turn: &'a TurnId, control: Control) -> Reply<'a, bool> {
        Box::pin(async move {
            let link = self.link_to(host).await?;
            // Steering that was sent twice would reach the agent twice.
            let is_repeatable = !matches!(control, Control::Steer(_));
            let request = Request::Control(turn.clone(), control);
            if is_repeatable {
                retry(&link, &request).await
            } else if link.is_up() {
                wire::call(&link.connected().await?, &request).await?
            } else {
                Ok(false)
            }
        })
    }
}

impl Node {
    async fn link_to(&self, host: &str) -> Result<Arc<Link>> {
        let name = host.to_owned();
        self.link(&self.parts.store.read(move |db| db.pair(&name)).await?.id).ok_or_else(network::is_off)
    }
}

/// Sends a request that is safe to repeat, until a connection lasts long enough for the answer.
async fn retry<T: DeserializeOwned>(link: &Link, request: &Request) -> Result<T> {
    loop {
        match wire::call::<T>(&link.connected().await?, request).await {
            Err(error) if error.kind == ErrorKind::HostUnreachable => tokio::time::sleep(RETRY_PAUSE).await,
            answer => return answer?.map_err(|error| error.about(&link.pair.name)),
        }
    }
}

/// Starts or rejoins the turn, and passes on its updates. Returns its ending, or nothing if the link breaks first.
async fn follow_once(
    link: &Link,
    turn_request: &RemoteTurnRequest,
    has_begun: &mut bool,
    news: &mpsc::Sender<News>,
) -> Result<Option<Ending>> {
    let connection = link.connected().await?;
    let listen = async {
        let request = Request::Run { turn_request: turn_request.clone().into(), has_begun: *has_begun };
        let (_send, mut receive) = wire::open(&connection, &request).await?;
        loop {
            let mut update = match wire::read::<Result<Box<Update>>>(&mut receive, wire::MESSAGE_LIMIT).await? {
                Ok(update) => update,
                Err(refusal) => return Ok::<_, Error>(Ending::failed(refusal)),
            };
            *has_begun |= update.progress.details.contains_key("remote");
            let ending = update.ending.take();
            news.send(News::Update(update)).await.map_err(Error::internal)?;
            if let Some(ending) = ending {
                return Ok(ending);
            }
        }
    };
    match listen.await {
        Err(error) if error.kind == ErrorKind::HostUnreachable => Ok(None),
        result => result.map(Some),
    }
}
