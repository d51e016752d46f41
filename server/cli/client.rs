//! Talks to the server over its Unix socket.

use crate::{
    host::{Home, platform},
    http::wire::{Failure, Status},
    model::{Error, ErrorKind, Result},
};
use serde::{Serialize, de::DeserializeOwned};
use std::{io, time::Duration};

pub struct Client {
    http: reqwest::Client,
    _address: platform::SocketAddress,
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
        let probe = platform::SocketAddress::of(&home.socket())
            .and_then(|address| std::os::unix::net::UnixStream::connect(&address.path).map(|_| address));
        let address = match probe {
            Ok(address) => address,
            Err(cause) if is_absent(&cause) => return Ok(None),
            Err(cause) => return Err(home.unusable(&cause)),
        };
        let http = reqwest::Client::builder().unix_socket(&*address.path).no_proxy().tls_certs_only([]).build();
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

    /// Waits at `path`. A signal to stop calls `cancel` and waits on, to learn how the work ended; a second one gives up.
    pub async fn wait<T: DeserializeOwned>(
        &self,
        path: &str,
        mut signals: platform::StopSignals,
        cancel: impl Future<Output = Result<serde_json::Value>>,
    ) -> Result<T> {
        let interrupt = async {
            signals.next().await;
            // If the server has gone, the wait reports it.
            let _ = cancel.await;
            signals.next().await;
            Error::new(ErrorKind::Cancelled, "The work was cancelled, and this command did not wait for it to end.")
        };
        tokio::select! {
            result = self.get(path) => result,
            error = interrupt => Err(error),
        }
    }
}

async fn send<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<T> {
    let gone = |_| Error::new(ErrorKind::Interrupted, "The server went away before it answered.");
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
