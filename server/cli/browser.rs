//! Shows a page of the atlas where the user asked for it.

use super::{Output, client::Client};
use crate::{
    host::{
        self,
        platform::{self, ipc},
    },
    http::api::server::OpenAtlas,
    model::{Env, Error, ErrorKind, Result},
};
use serde::Serialize;
use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Browser {
    /// The system's browser if there is a display, else a link
    #[default]
    Auto,
    /// Print the link, for the calling app to open in its own pane
    Builtin,
    /// Convene's pane in the editor that this terminal belongs to, or else that editor's opener
    Ide,
    /// The system's browser, or $BROWSER
    System,
    /// Print the link
    Link,
}

/// A way to show a page: a program to run, an editor's pane, or neither, in which case the link is only printed.
pub struct Opener {
    command: Option<Command>,
    /// The socket of Convene's extension, in the editor that this terminal belongs to.
    pane: Option<ipc::Connection>,
    must_open: bool,
}

#[derive(Serialize)]
pub struct OpenedPage {
    pub url: String,
    pub opened: bool,
}

impl Browser {
    /// Finds the way to show a page. Call this first, so that it fails before a server is started for nothing.
    pub fn opener(self) -> Result<Opener> {
        let env = host::own_env();
        let pane = match env.path("CONVENE_IDE") {
            Some(path) if self == Self::Ide => ipc::Address::of(&path).and_then(|address| address.connect()).ok(),
            _ => None,
        };
        let command = match self {
            Self::Ide if pane.is_some() => None,
            Self::Builtin | Self::Link => None,
            Self::Auto => platform::browser_command(&env),
            Self::System => Some(
                platform::browser_command(&env).ok_or(unavailable("There is no display, and BROWSER is not set."))?,
            ),
            // VS Code and its forks offer their own opener to their terminals as BROWSER.
            Self::Ide => {
                let is_offered = env.get("TERM_PROGRAM") == Some("vscode") && env.get("BROWSER").is_some();
                let command = if is_offered { platform::browser_command(&env) } else { None };
                Some(command.ok_or(unavailable("This terminal's editor offers no way to open a link."))?)
            }
        };
        Ok(Opener { command, pane, must_open: self != Self::Auto })
    }
}

impl Opener {
    pub fn launches(&self) -> bool {
        self.command.is_some() || self.pane.is_some()
    }

    /// Shows `page`, which is a path in the atlas. Without one, the project's page is shown.
    pub async fn show(self, client: &Client, cwd: PathBuf, page: Option<String>) -> Result<OpenedPage> {
        self.show_with(client, cwd, page, host::own_env()).await
    }

    /// Shows a page whose turns will run with `env`, instead of with the environment of this process.
    pub async fn show_with(self, client: &Client, cwd: PathBuf, page: Option<String>, env: Env) -> Result<OpenedPage> {
        let links = client.call(&OpenAtlas { cwd, page, env }).await?;
        if let Some(mut pane) = self.pane {
            pane.write_all(links.ticket_url.as_bytes())
                .map_err(|_| unavailable("The editor's pane did not take the link."))?;
            return Ok(OpenedPage { url: links.url, opened: true });
        }
        let Some(mut command) = self.command else { return Ok(OpenedPage { url: links.url, opened: false }) };
        command.arg(links.ticket_url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let program = command.get_program().display().to_string();
        // An opener exits at once. A browser that is started directly does not, and that is success too.
        let opened = match tokio::process::Command::from(command).spawn() {
            Ok(mut child) => {
                let exit = tokio::time::timeout(Duration::from_secs(1), child.wait()).await;
                exit.map_or(true, |status| status.is_ok_and(|status| status.success()))
            }
            Err(_) => false,
        };
        if !opened && self.must_open {
            return Err(unavailable(&format!("`{program}` could not open the atlas.")));
        }
        Ok(OpenedPage { url: links.url, opened })
    }
}

impl OpenedPage {
    pub fn print(&self, output: &Output) {
        output.note(self.explanation());
        output.show(self, || self.url.clone());
    }

    fn explanation(&self) -> &'static str {
        if self.opened {
            "The atlas is open. Its link, which you should keep to yourself:"
        } else {
            "Open the atlas with this link, and keep it to yourself:"
        }
    }
}

/// A link to `page` that may be printed on stderr. Only a terminal gets the one that signs a browser in, since anything
/// else may be a log.
pub async fn link_for_stderr(client: &Client, cwd: PathBuf, page: String, plain_url: &str) -> String {
    if io::stderr().is_terminal()
        && let Ok(links) = client.call(&OpenAtlas { cwd, page: Some(page), env: host::own_env() }).await
    {
        return links.url;
    }
    format!("{plain_url} (`convene open` signs a browser in).")
}

fn unavailable(why: &str) -> Error {
    Error::new(ErrorKind::BrowserUnavailable, why)
        .hint("`convene open --browser link` prints a link to paste into a browser or an editor's pane.")
}
