//! Renders the body of the Network page: this machine, the machines that it is paired with, and the transfers.

use super::clock_time;
use crate::{
    http::App,
    model::{Error, Result, id::ProjectId, network},
    network::{
        Invitation, NetworkStatus,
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
    status: NetworkStatus,
    invitation: Option<Invitation>,
    /// This is set in a build that lacks the `network` feature.
    not_built: Option<Error>,
}

impl NetworkBoard {
    pub fn read(app: &App, db: &Db, project: &ProjectId) -> Result<Self> {
        let page = |name| format!("{}/projects/{project}/{name}", app.access.base());
        let status = app.network.status(db)?;
        let invitation = app.network.invitation();
        let not_built = network::must_be_built().err();
        Ok(Self { url: page("network"), peers_url: page("peers"), status, invitation, not_built })
    }

    fn is_stalled(&self, transfer: &Transfer) -> bool {
        transfer.is_active()
            && !self.status.paired.iter().any(|pair| pair.connected && pair.identity.machine.id == transfer.pair)
    }

    fn badge_class(transfer: &Transfer) -> &'static str {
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
