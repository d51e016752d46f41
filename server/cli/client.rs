//! Talks to the server over local IPC.

use crate::{
    host::{
        Home,
        platform::{self, ipc},
    },
    http::wire::{Failure, Status},
    model::{Error, ErrorKind, Result},
};
use serde::{Serialize, de::DeserializeOwned};
use std::{io, time::Duration};

pub struct Client {
    http: reqwest::Client,
    _address: ipc::Address,
}

impl Client {
    /// Finds a running server, and starts none.
    pub async fn connect(home: &Home) -> Result<Option<(Self, Status)>> {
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
        match tokio::time::timeout(Duration::from_secs(20), client.get("/status")).await {
            Ok(Ok(status)) => Ok(Some((client, status))),
            Ok(Err(error)) if error.kind == ErrorKind::Interrupted => Ok(None),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::new(ErrorKind::ServerUnavailable, "The server is running, but does not answer.")
                .hint(format!("See {}.", home.log().display()))),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        send(self.http.get(format!("http://convene{path}"))).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        send(self.http.post(format!("http://convene{path}")).json(body)).await
    }

    /// Returns once the server has agreed, and leaves the response open.
    pub async fn hold(&self, path: &str, body: &impl Serialize) -> Result<reqwest::Response> {
        let response = self.http.post(format!("http://convene{path}")).json(body).send().await.map_err(gone)?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(response.json::<Failure>().await.map_err(gone)?.error)
        }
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
    let response = request.send().await.map_err(gone)?;
    let (status, body) = (response.status(), response.bytes().await.map_err(gone)?);
    let unreadable = |cause| {
        Error::new(ErrorKind::ServerIncompatible, format!("The server's reply ({status}) cannot be read: {cause}"))
            .hint("Run `convene stop`, then try again.")
    };
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(unreadable);
    }
    Err(serde_json::from_slice::<Failure>(&body).map_or_else(unreadable, |failure| failure.error))
}

fn gone(_: reqwest::Error) -> Error {
    Error::new(ErrorKind::Interrupted, "The server went away before it answered.")
}

/// For one segment of a path, or one value in a query. No name is empty or all dots, so those stay unfound.
pub fn encode(name: &str) -> String {
    let name = if name.trim_matches('.').is_empty() { &format!("'{name}'") } else { name };
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}
