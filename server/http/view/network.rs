//! This machine, its pairs and its transfers.

use super::clock_time;
use crate::{
    http::App,
    model::{Error, Result, network},
    network::{
        Invitation, Status,
        transfer::{Direction, State, Transfer},
    },
    store::Db,
};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/network.html")]
pub struct NetworkBoard {
    url: String,
    peers_url: String,
    status: Status,
    invitation: Option<Invitation>,
    /// Set in a build that has no network.
    lack: Option<Error>,
}

impl NetworkBoard {
    pub fn read(app: &App, db: &Db, project: &str) -> Result<Self> {
        let page = |name| format!("{}/projects/{project}/{name}", app.access.base());
        let (status, invitation, lack) =
            (app.network.status(db)?, app.network.invitation(), network::must_be_built().err());
        Ok(Self { url: page("network"), peers_url: page("peers"), status, invitation, lack })
    }

    fn is_stalled(&self, transfer: &Transfer) -> bool {
        transfer.is_active()
            && !self.status.paired.iter().any(|it| it.connected && it.identity.machine.id == transfer.pair)
    }

    fn look(transfer: &Transfer) -> &'static str {
        match transfer.status {
            State::Queued | State::Running => "busy",
            State::Completed => "good",
            State::Cancelled => "",
            State::Failed => "warn",
        }
    }

    fn route(Transfer { local, host, remote, direction, .. }: &Transfer) -> String {
        match direction {
            Direction::Send => format!("{local} → {host}/{remote}"),
            Direction::Receive => format!("{host}/{remote} → {local}"),
        }
    }

    fn time(ms: &i64) -> String {
        clock_time(*ms)
    }
}
