//! Gets a command a server that it can talk to: the running one, a newer one in its place, or a new one.

use super::{Output, client::Client};
use crate::{
    host::{self, Home, platform},
    http::api::{
        Failure,
        server::{ServerInfo, Stop, VisitFolder},
        version::Build,
    },
    model::{Error, ErrorKind, Result},
};
use std::{fs::File, io::Read, path::Path, process::Stdio};

const LOG_LIMIT: u64 = 4 << 20;

/// Returns a client for a command that works in the current folder, or in none.
pub async fn server(home: &Home) -> Result<Client> {
    match std::env::current_dir() {
        Ok(folder) => server_for(home, &folder).await,
        Err(_) => connect_or_launch(home).await,
    }
}

/// Returns a client for a command that works in `folder`. If a project has moved there, the server has followed it.
pub async fn server_for(home: &Home, folder: &Path) -> Result<Client> {
    let client = connect_or_launch(home).await?;
    visit(&client, folder).await;
    Ok(client)
}

/// Tells the server of a folder that this command works in.
pub async fn visit(client: &Client, folder: &Path) {
    if std::env::var_os(host::TURN_VARIABLE).is_none() && folder.to_str().is_some() {
        // The server logs a failure. It must not stop a command such as `jobs cancel`, which needs no project.
        let _ = client.call(&VisitFolder { folder: folder.to_owned() }).await;
    }
}

async fn connect_or_launch(home: &Home) -> Result<Client> {
    let own = Build::own();
    let in_turn = std::env::var_os(host::TURN_VARIABLE).is_some();
    match Client::connect(home).await? {
        Some((client, info)) if in_turn || !own.is_newer_than(&info.build) => return usable(client, &info, &own),
        // A server that a turn started would be that turn's descendant, and be ended with it.
        None if in_turn => {
            return Err(Error::new(
                ErrorKind::ServerUnavailable,
                "No server is running, and a turn may not start one.",
            ));
        }
        _ => {}
    }

    home.create()?;
    let starter_lock = home.starter_lock()?;
    starter_lock.lock().map_err(|cause| home.unusable(&cause))?;
    if let Some((client, info)) = Client::connect(home).await? {
        if !own.is_newer_than(&info.build) || client.call(&Stop { if_idle: true }).await.is_err() {
            return usable(client, &info, &own);
        }
        wait_for_exit(home)?;
    }
    let launched = launch(home);
    match Client::connect(home).await? {
        Some((client, info)) => {
            // The user's files have changed, which is worth a line on stderr even when stdout is for a program.
            for notice in &info.notices {
                Output { json: false }.warn(notice);
            }
            usable(client, &info, &own)
        }
        None => Err(launched.err().unwrap_or_else(|| {
            Error::new(ErrorKind::ServerUnavailable, "The server ended as it started.")
                .hint(format!("See {}.", home.log().display()))
        })),
    }
}

/// Returns a client of the running server, if there is one. It starts no server, and replaces none.
pub async fn running(home: &Home) -> Result<Option<Client>> {
    Client::connect(home).await?.map(|(client, info)| usable(client, &info, &Build::own())).transpose()
}

pub fn wait_for_exit(home: &Home) -> Result<()> {
    home.server_lock()?.lock_shared().map_err(|cause| home.unusable(&cause))
}

/// Refuses a server that speaks another version of the API.
fn usable(client: Client, info: &ServerInfo, own: &Build) -> Result<Client> {
    if info.build.protocol == own.protocol {
        return Ok(client);
    }
    let message = format!(
        "The running server is Convene {}, which this one ({}) cannot talk to.",
        info.build.version, own.version
    );
    Err(Error::new(ErrorKind::ServerIncompatible, message)
        .hint("Use the newer of the two, or run `convene stop` once its turns are done."))
}

/// Starts a server and waits until it closes its stdout, which it does once it listens or has printed why it cannot.
fn launch(home: &Home) -> Result<()> {
    let start = || -> std::io::Result<String> {
        if home.log().metadata().is_ok_and(|log| log.len() > LOG_LIMIT) {
            std::fs::rename(home.log(), home.log().with_extension("log.old"))?;
        }
        platform::keep_descriptors_private();
        let mut child = platform::own_binary()?
            .args(["serve", "--detached", "--json"])
            .env("CONVENE_HOME", home.path())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(home.log())?)
            .spawn()?;
        let mut printed = String::new();
        if let Some(mut stdout) = child.stdout.take() {
            stdout.read_to_string(&mut printed)?;
        }
        // An MCP front may outlive the server, which would stay a zombie if nothing waited for it.
        std::thread::spawn(move || child.wait());
        Ok(printed)
    };
    let printed = start().map_err(|cause| home.unusable(&cause))?;
    serde_json::from_str::<Failure>(&printed).map_or(Ok(()), |failure| Err(failure.error))
}
