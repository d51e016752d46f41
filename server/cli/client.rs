//! Sends the calls of `http::api` to the server, over its local socket.

use crate::{
    bridge::Hello,
    host::{
        Home,
        platform::{self, ipc},
    },
    http::api::{
        Call, Failure, Route,
        bridge::{ATTACH_PATH, DetachReason},
        server::{GetStatus, ServerInfo},
    },
    model::{Error, ErrorKind, Result},
};
use serde::de::DeserializeOwned;
use std::{io, time::Duration};

/// The socket decides where a request goes, so the name in this URL means nothing.
const ORIGIN: &str = "http://convene";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Client {
    http: reqwest::Client,
    _address: ipc::Address,
}

/// An MCP front's open response, which keeps its session on the bridge.
pub struct Attachment(reqwest::Response);

impl Client {
    /// Finds a running server, and starts none.
    pub async fn connect(home: &Home) -> Result<Option<(Self, ServerInfo)>> {
        let is_absent = |cause: &io::Error| {
            matches!(
                cause.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused | io::ErrorKind::NotADirectory
            )
        };
        let address = match knock(home) {
            Ok(address) => address,
            Err(cause) if is_absent(&cause) => return Ok(None),
            Err(cause) => return Err(home.unusable(&cause)),
        };
        let http = address.http_client().no_proxy().tls_certs_only([]).build();
        let client = Self { http: http.map_err(Error::internal)?, _address: address };
        match tokio::time::timeout(CONNECT_TIMEOUT, client.call(&GetStatus)).await {
            Ok(Ok(server)) => Ok(Some((client, server))),
            Ok(Err(error)) if error.kind == ErrorKind::Interrupted => Ok(None),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::new(ErrorKind::ServerUnavailable, "The server is running, but does not answer.")
                .hint(format!("See {}.", home.log().display()))),
        }
    }

    /// Sends a request and reads its response. The error's kind is `Interrupted` if the server went away meanwhile.
    pub fn call<C: Call>(&self, request: &C) -> impl Future<Output = Result<C::Response>> + use<C> {
        let mut builder = match C::ROUTE {
            Route::Get(path) => self.http.get(format!("{ORIGIN}{path}")),
            Route::Post(path) => self.http.post(format!("{ORIGIN}{path}")),
        };
        if size_of::<C>() > 0 {
            builder = builder.json(request);
        }
        send(builder)
    }

    /// Puts a front's session on the bridge, and returns once the server has agreed.
    pub async fn attach(&self, hello: &Hello) -> Result<Attachment> {
        let response =
            self.http.post(format!("{ORIGIN}{ATTACH_PATH}")).json(hello).send().await.map_err(server_gone)?;
        if response.status().is_success() {
            Ok(Attachment(response))
        } else {
            Err(response.json::<Failure>().await.map_err(server_gone)?.error)
        }
    }
}

impl Attachment {
    /// Waits until the server detaches the front. There is no reason if the server crashed.
    pub async fn detached(self) -> Option<DetachReason> {
        self.0.json().await.ok()
    }
}

/// Succeeds if a server is listening.
pub fn knock(home: &Home) -> io::Result<ipc::Address> {
    let address = ipc::Address::of(&home.socket())?;
    address.connect()?;
    Ok(address)
}

/// Waits for `work`. A signal to stop runs `cancel` instead, which learns how the work ended; a second one gives up.
pub async fn cancellable<T>(
    mut signals: platform::StopSignals,
    work: impl Future<Output = Result<T>>,
    cancel: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        result = work => return result,
        () = signals.next() => {}
    }
    tokio::select! {
        result = cancel => result,
        () = signals.next() => Err(Error::new(ErrorKind::Cancelled, "This command did not wait for the turn to end.")),
    }
}

async fn send<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T> {
    let response = request.send().await.map_err(server_gone)?;
    let code = response.status();
    let body = response.bytes().await.map_err(server_gone)?;
    let unreadable = |cause| {
        Error::new(ErrorKind::ServerIncompatible, format!("The server's reply ({code}) cannot be read: {cause}"))
            .hint("Run `convene stop`, then try again.")
    };
    if code.is_success() {
        return serde_json::from_slice(&body).map_err(unreadable);
    }
    Err(serde_json::from_slice::<Failure>(&body).map_or_else(unreadable, |failure| failure.error))
}

fn server_gone(_: reqwest::Error) -> Error {
    Error::new(ErrorKind::Interrupted, "The server went away before it answered.")
}
