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

/// For a command that works in the current folder, or in none.
pub async fn server(home: &Home) -> Result<Client> {
    match std::env::current_dir() {
        Ok(folder) => server_for(home, &folder).await,
        Err(_) => connect_or_launch(home).await,
    }
}

/// If a project has moved to `folder`, the server has followed it by the time that this returns.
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
        Some((client, status)) if in_turn || !own.is_newer_than(&status.build) => return usable(client, &status, &own),
        // It would be that turn's descendant, and be ended with it.
        None if in_turn => {
            return Err(Error::new(
                ErrorKind::ServerUnavailable,
                "No server is running, and a turn may not start one.",
            ));
        }
        _ => {}
    }

    home.create()?;
    let starting = home.starter_lock()?;
    starting.lock().map_err(|cause| home.unusable(&cause))?;
    if let Some((client, status)) = Client::connect(home).await? {
        if !own.is_newer_than(&status.build) || client.call(&Stop { if_idle: true }).await.is_err() {
            return usable(client, &status, &own);
        }
        wait_for_exit(home)?;
    }
    let launched = launch(home);
    match Client::connect(home).await? {
        Some((client, status)) => {
            // The user's files have changed, which is worth a line on stderr even when stdout is for a program.
            for notice in &status.notices {
                Output { json: false }.note(&format!("warning: {notice}"));
            }
            usable(client, &status, &own)
        }
        None => Err(launched.err().unwrap_or_else(|| {
            Error::new(ErrorKind::ServerUnavailable, "The server ended as it started.")
                .hint(format!("See {}.", home.log().display()))
        })),
    }
}

/// Starts none, and replaces none.
pub async fn running(home: &Home) -> Result<Option<Client>> {
    Client::connect(home).await?.map(|(client, status)| usable(client, &status, &Build::own())).transpose()
}

pub fn wait_for_exit(home: &Home) -> Result<()> {
    home.server_lock()?.lock_shared().map_err(|cause| home.unusable(&cause))
}

fn usable(client: Client, status: &ServerInfo, own: &Build) -> Result<Client> {
    if status.build.protocol == own.protocol {
        return Ok(client);
    }
    let message = format!(
        "The running server is Convene {}, which this one ({}) cannot talk to.",
        status.build.version, own.version
    );
    Err(Error::new(ErrorKind::ServerIncompatible, message)
        .hint("Use the newer of the two, or run `convene stop` once its turns are done."))
}

/// Returns when the new server is listening. It says so by closing its stdout, after writing there why not.
fn launch(home: &Home) -> Result<()> {
    let start = || -> std::io::Result<String> {
        if home.log().metadata().is_ok_and(|log| log.len() > LOG_LIMIT) {
            std::fs::rename(home.log(), home.log().with_extension("log.old"))?;
        }
        platform::keep_descriptors_private();
        let mut server = platform::own_binary()?
            .args(["serve", "--detached", "--json"])
            .env("CONVENE_HOME", home.path())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::options().create(true).append(true).open(home.log())?)
            .spawn()?;
        let mut said = String::new();
        server.stdout.take().map(|mut stdout| stdout.read_to_string(&mut said)).transpose()?;
        // An MCP front may outlive it, and would leave it a zombie.
        std::thread::spawn(move || server.wait());
        Ok(said)
    };
    let said = start().map_err(|cause| home.unusable(&cause))?;
    serde_json::from_str::<Failure>(&said).map_or(Ok(()), |failure| Err(failure.error))
}
