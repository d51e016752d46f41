//! Answers the requests of a paired machine.

use super::{
    ADDRESS_LIMIT, Node,
    link::Link,
    wire::{self, Hello, Request},
};
use crate::{
    mail::model::MailNote,
    model::{ErrorKind, Result, checked::is_name, network::Machine, remote_turn::Control, text},
    network::{
        mail,
        model::{Note, Visitor},
        transfers,
    },
    store::Tx,
};
use iroh::endpoint::{RecvStream, SendStream};
use std::sync::Arc;

const VISITOR_LIMIT: usize = 200;

impl Node {
    pub(super) async fn answer(
        self: Arc<Self>,
        link: Arc<Link>,
        mut send: SendStream,
        mut receive: RecvStream,
    ) -> Result<()> {
        let request = match wire::read(&mut receive, wire::MESSAGE_LIMIT).await {
            Ok(request) => request,
            Err(error) => return wire::write(&mut send, &Err::<(), _>(error)).await,
        };
        match request {
            Request::Hello(hello) => wire::write(&mut send, &self.receive_hello(&link, hello).await).await,
            Request::Deliver(notes) => wire::write(&mut send, &self.receive_notes(&link, notes).await).await,
            Request::Validate(turn_request) => {
                wire::write(&mut send, &self.validate_guest(&link, &turn_request).await).await
            }
            Request::Run { turn_request, has_begun } => {
                self.run_guest(&link, &turn_request, has_begun, &mut send).await
            }
            Request::Control(turn, control) => {
                wire::write(&mut send, &self.control_guest(&link, turn, control).await).await
            }
            Request::Blob { transfer } => self.provide(&link, transfer, send, receive).await,
        }
    }

    /// Records the other machine's sessions, addresses and progress on transfers. Its addresses may change, but it
    /// keeps the name that it was paired under.
    async fn receive_hello(&self, link: &Link, Hello { machine, peers, received }: Hello) -> Result<()> {
        let valid = peers.into_iter().filter(|peer| is_name(&peer.name)).take(VISITOR_LIMIT);
        let peers: Vec<_> =
            valid.map(|it| Visitor { project: text::label(Some(&it.project), 80).unwrap_or_default(), ..it }).collect();
        let has_changed =
            link.health.send_if_modified(|health| std::mem::replace(&mut health.peers, peers) != health.peers);
        let id = link.pair.id.clone();
        let store = move |tx: &Tx| {
            let known = tx.pair(&id)?;
            let mut addresses: Vec<_> =
                machine.addresses.into_iter().filter(|it| !known.addresses.contains(it)).collect();
            if !addresses.is_empty() || machine.relay != known.relay {
                addresses.extend(known.addresses);
                addresses.truncate(ADDRESS_LIMIT);
                tx.save_pair(&Machine { addresses, relay: machine.relay, ..known })?;
            }
            for (transfer, bytes) in &received {
                transfers::advance(tx, &id, transfer, *bytes)?;
            }
            if has_changed { tx.note_network_change() } else { Ok(()) }
        };
        // A full disk is no reason to drop the link.
        let stored = self.parts.store.write_unsynced(store).await;
        stored.unwrap_or_else(|error| tracing::debug!("a greeting was lost: {error}"));
        Ok(())
    }

    /// Stores each note, and returns a result for each. A failure on this machine's side fails the whole request
    /// instead, so that the sender tries the notes again.
    async fn receive_notes(&self, link: &Link, notes: Vec<Note>) -> Result<Vec<Result<()>>> {
        let mut results = Vec::new();
        for note in notes {
            match self.receive_note(link, note).await {
                Err(error) if matches!(error.kind, ErrorKind::JournalFailure | ErrorKind::Internal) => {
                    return Err(error);
                }
                result => results.push(result),
            }
        }
        Ok(results)
    }

    async fn receive_note(&self, link: &Link, note: Note) -> Result<()> {
        let pair = link.pair.clone();
        let store = &self.parts.store;
        match note {
            Note::AboutMail(MailNote::Mail { recipient, mail }) => {
                store.write(move |tx| mail::receive(tx, &pair, &recipient, mail)).await
            }
            Note::AboutMail(MailNote::Read { id, reader, address }) => {
                store.write(move |tx| mail::note_read(tx, &pair, id, [reader, address])).await
            }
            Note::Offer { id, from, to, entries } => self.parts.receive_offer(pair, id, (from, to), entries).await,
            Note::Fetch { id, from, to, paths } => self.parts.receive_fetch(pair, id, (from, to), paths).await,
            Note::TransferEnded { id, state, error } => {
                store.write(move |tx| transfers::receive_end(tx, &pair, &id, state, error)).await
            }
            Note::Stop { turn } => self.control_guest(link, turn, Control::Stop).await.map(drop),
        }
    }
}
