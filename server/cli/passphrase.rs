//! `convene passphrase`: reads a passphrase for the atlas from the terminal or stdin, and has the server store it.

use super::{Output, starter};
use crate::{
    host::{Home, files},
    http::api::server::SetPassphrase,
    model::{Error, Result},
};
use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

/// Set a passphrase that unlocks the atlas from a bookmark or an editor's pane
///
/// It is asked for twice on a terminal, and is otherwise the first line of stdin. Whoever knows it can do all that you
/// can in the atlas.
#[derive(clap::Args)]
pub struct Passphrase {
    /// Remove it
    #[arg(long)]
    clear: bool,
}

impl Passphrase {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let passphrase = if self.clear { None } else { Some(ask()?) };
        starter::server(home).await?.call(&SetPassphrase { passphrase }).await?;
        let summary = if self.clear {
            "There is no passphrase now. Pages that it has opened stay open until `convene stop`."
        } else {
            "The passphrase is set. A plain link now asks for it, whenever the server is running."
        };
        output.show(&serde_json::json!({"passphrase_set": !self.clear}), || summary.into());
        Ok(ExitCode::SUCCESS)
    }
}

fn ask() -> Result<String> {
    if !io::stdin().is_terminal() {
        return Ok(files::read_input("-".as_ref(), 1 << 20)?.lines().next().unwrap_or_default().to_owned());
    }
    let read =
        |prompt| rpassword::prompt_password(prompt).map_err(|cause| Error::io("read", "the terminal".as_ref(), &cause));
    let passphrase = read("New passphrase: ")?;
    if passphrase == read("Again: ")? {
        Ok(passphrase)
    } else {
        Err(Error::invalid("The two differ, so nothing was changed."))
    }
}
