//! Pairs two machines by a code.
//!
//! The code holds the inviting machine's public key and a secret. The key lets the joining machine authenticate the
//! inviter, and the secret proves to the inviter that the joiner was given the code.

use super::{Node, lock, wire};
use crate::{
    model::{
        Error, ErrorKind, Result,
        checked::{first_fault, is_name},
        id,
        network::{self, Machine},
        now_ms,
    },
    network::{Invitation, model::PAIR_LIMIT},
    store::Db,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use iroh::endpoint::Connection;
use serde::{Deserialize, Serialize};
use std::{net::SocketAddr, sync::Arc, time::Duration};
use subtle::ConstantTimeEq;
use tokio::time::timeout;

/// How many bytes a machine that is not paired may send.
const REQUEST_LIMIT: usize = 4 << 10;

/// The secret of an unused code. It is never stored, so a code stops working when its server stops.
pub struct Secret {
    text: String,
    invitation: Invitation,
}

/// The contents of a code: the inviting machine and the secret. The joining machine sends the secret back in the same
/// form, with its own details as `machine`.
#[derive(Serialize, Deserialize)]
struct Proof {
    machine: Machine,
    secret: String,
}

impl Node {
    pub fn invite(&self, lifetime: Duration) -> Invitation {
        let text = id::random_hex::<32>();
        let proof = serde_json::json!(Proof { machine: self.machine(), secret: text.clone() });
        let code = BASE64_URL_SAFE_NO_PAD.encode(proof.to_string());
        let invitation = Invitation { code, expires_at: now_ms() + lifetime.as_millis() as i64 };
        let mut open = lock(&self.invitations);
        open.retain(Secret::is_current);
        open.push(Secret { text, invitation: invitation.clone() });
        invitation
    }

    pub fn invitation(&self) -> Option<Invitation> {
        lock(&self.invitations).iter().rfind(|it| it.is_current()).map(|it| it.invitation.clone())
    }

    /// Pairs with the machine that made `code`.
    pub async fn join(self: &Arc<Self>, code: &str) -> Result<Machine> {
        // A terminal or a chat may have wrapped the code over several lines.
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(code.split_whitespace().collect::<String>()).ok();
        let malformed =
            Error::invalid("That is not a pairing code.").hint("Copy all that `convene network pair` prints.");
        let Proof { machine, secret } = decoded.and_then(|json| serde_json::from_slice(&json).ok()).ok_or(malformed)?;
        let own = self.machine();
        let other = machine.clone();
        first_fault([(machine.id != own.id, "That code is this machine's own. Use it on the other one.")])?;
        self.parts.store.read(move |db| check_can_pair(db, &other)).await?;
        let ask = async {
            let connection =
                self.endpoint.connect(self.address_of(&machine)?, wire::PAIRING).await.map_err(wire::broken)?;
            let answer = wire::call::<()>(&connection, &Proof { machine: own, secret }).await;
            connection.close(0u32.into(), b"done");
            answer
        };
        let Ok(Ok(answer)) = timeout(wire::TIMEOUT, ask).await else {
            let tried: Vec<_> = machine.addresses.iter().map(SocketAddr::to_string).collect();
            let error = network::unreachable(format!("{} does not answer at {}.", machine.name, tried.join(" or ")));
            return Err(error.hint("Let UDP through to that port, or make the code here and use it there."));
        };
        answer.map_err(|error| error.about(&machine.name))?;
        self.add_pair(machine.clone()).await?;
        if let Some(link) = self.link(&machine.id) {
            let _ = timeout(wire::TIMEOUT, link.health.subscribe().wait_for(|it| it.connected_at.is_some())).await;
        }
        Ok(machine)
    }

    pub(super) async fn answer_pairing(
        self: &Arc<Self>,
        connection: &Connection,
        seen_at: Option<SocketAddr>,
    ) -> Result<()> {
        let (mut send, mut receive) = connection.accept_bi().await.map_err(wire::broken)?;
        let Proof { mut machine, secret } = wire::read(&mut receive, REQUEST_LIMIT).await?;
        machine.id = connection.remote_id().to_string().into();
        machine.addresses.retain(|address| Some(*address) != seen_at);
        machine.addresses.splice(..0, seen_at);
        let is_match = |it: &mut Secret| it.is_current() && it.text.as_bytes().ct_eq(secret.as_bytes()).into();
        let used = lock(&self.invitations).extract_if(.., is_match).next();
        let answer = match used {
            Some(used) => {
                let added = self.add_pair(machine).await;
                if added.is_err() {
                    lock(&self.invitations).push(used);
                }
                added
            }
            None => Err(Error::new(ErrorKind::Forbidden, "The code is wrong, has been used, or has expired.")
                .hint("Make another with `convene network pair`.")),
        };
        wire::write(&mut send, &answer).await?;
        connection.closed().await;
        Ok(())
    }

    async fn add_pair(self: &Arc<Self>, machine: Machine) -> Result<()> {
        self.parts.store.write(move |tx| check_can_pair(tx, &machine).and_then(|()| tx.save_pair(&machine))).await?;
        self.refresh_links().await
    }
}

impl Secret {
    fn is_current(&self) -> bool {
        now_ms() < self.invitation.expires_at
    }
}

fn check_can_pair(db: &Db, machine: &Machine) -> Result<()> {
    let others: Vec<Machine> = db.pairs()?.into_iter().filter(|pair| pair.id != machine.id).collect();
    first_fault([
        // An allowlist accepts names and ids. An id has 64 characters, so a shorter name cannot be taken for one.
        (is_name(&machine.name) && machine.name.len() < 64, "The machine's name is malformed, or too long."),
        (others.len() < PAIR_LIMIT, "A machine can have at most 16 pairs."),
    ])?;
    if others.iter().any(|pair| pair.name.eq_ignore_ascii_case(&machine.name)) {
        let error = Error::conflict(format!("Another machine named {} is paired already.", machine.name));
        return Err(error.hint("Unlink that one, or rename the new one with `convene network enable --name`."));
    }
    Ok(())
}
