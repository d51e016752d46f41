//! The life of a transfer in the store: asking for one, being asked for one, and ending it. The node moves the bytes.

use super::{
    Network, Parts, mail,
    model::Note,
    transfer::{self, Contents, Direction, ENTRY_LIMIT, Entry, State, Totals, Transfer, TransferId},
};
use crate::{
    host::{off_thread, platform},
    mail::model::{CONVENE, Kind, Mail},
    model::{
        Error, ErrorKind, Result,
        checked::{first_fault, is_name},
        id::{self, MachineId},
        network::Machine,
        now_ms, text,
        transfer::Source,
    },
    runtime::project,
    store::{Db, Tx},
};
use std::path::{Path, PathBuf};

/// How many transfers with one machine can be unfinished at once.
const UNFINISHED_LIMIT: usize = 64;

impl Network {
    /// Queues a transfer of `paths` to the peer `to`, and returns its id. The files are read as they are sent.
    pub async fn send_files(&self, sender: &str, cwd: PathBuf, to: &str, paths: Vec<PathBuf>) -> Result<TransferId> {
        let transfer = self.draft(Direction::Send, sender, to).await?;
        let limit = self.settings()?.max_transfer_bytes;
        let sources = off_thread(move || project::gather_for_agent(&cwd, &paths, ENTRY_LIMIT)).await?;
        let Totals { files, bytes } = check_sources(&sources, limit)?;
        let transfer = Transfer { files, total_bytes: bytes, ..transfer };
        let id = transfer.id.clone();
        self.parts.store.write(move |tx| begin(tx, &transfer, Contents { sources, entries: Vec::new() })).await?;
        Ok(id)
    }

    /// Asks the peer `from` on another machine for `paths`, and returns the transfer's id.
    pub async fn fetch_files(&self, receiver: &str, from: &str, paths: Vec<PathBuf>) -> Result<TransferId> {
        let transfer = self.draft(Direction::Receive, receiver, from).await?;
        let store = move |tx: &Tx| {
            begin(tx, &transfer, Contents::default())?;
            let Transfer { id, pair, local, remote, .. } = transfer;
            tx.tell(&pair, &Note::Fetch { id: id.clone(), from: remote, to: local, paths }).map(|_| id)
        };
        self.parts.store.write(store).await
    }

    /// Cancels a transfer, and returns whether it was still active. If `by` names a session, that session must be the
    /// transfer's sender or receiver on this machine.
    pub async fn cancel_transfer(&self, id: String, by: Option<String>) -> Result<bool> {
        let cancel = move |tx: &Tx| {
            let transfer = tx
                .transfer(&id.to_lowercase().into())?
                .ok_or(Error::new(ErrorKind::NotFound, "There is no such transfer."))?;
            if by.is_some_and(|by| by != transfer.local) {
                return Err(Error::new(ErrorKind::Forbidden, "That transfer is not yours."));
            }
            finish(tx, &transfer.id, State::Cancelled, None)?;
            Ok(transfer.is_active())
        };
        self.parts.store.write(cancel).await
    }

    async fn draft(&self, direction: Direction, local: &str, address: &str) -> Result<Transfer> {
        let (_, pair) = self.resolve(address).await?;
        let (_, remote) = mail::parse(address)?;
        self.node()?;
        Ok(Transfer {
            is_ours: true,
            ..new_transfer(id::uuid().into(), &pair, direction, local.to_owned(), remote.to_owned())
        })
    }
}

impl Parts {
    /// Accepts another machine's offer of files for a peer here. The offer may be unprompted, or answer a fetch.
    pub(super) async fn receive_offer(
        &self,
        pair: Machine,
        id: TransferId,
        (from, to): (String, String),
        entries: Vec<Entry>,
    ) -> Result<()> {
        let limit = self.settings()?.max_transfer_bytes;
        let home = self.home.clone();
        let accept = move |tx: &Tx| {
            let mut transfer = match existing_transfer(tx, &pair, &id, Direction::Receive)? {
                Some(transfer) if transfer.status == State::Queued => transfer,
                Some(_) => return Ok(()),
                None => new_transfer(id, &pair, Direction::Receive, mail::addressee(tx, &to)?, from),
            };
            let sizes = entries.iter().map(|entry| (&*entry.name, entry.blob.as_ref().map(|blob| blob.size)));
            let totals = transfer::check(sizes, limit)?;
            transfer.files = totals.files;
            transfer.total_bytes = totals.bytes;
            // The files are on the disk twice while they are checked.
            let needed = transfer.total_bytes.saturating_mul(2);
            first_fault([
                (is_name(&transfer.remote), "Its sender is malformed."),
                (!home.inbox().join(&*transfer.id).exists(), "Its id is in use."),
                (
                    platform::free_space(home.path()).is_none_or(|free| free > needed),
                    &format!("It needs {} of free space, and there is less.", text::size(needed)),
                ),
            ])?;
            begin(tx, &Transfer { status: State::Running, ..transfer }, Contents { sources: Vec::new(), entries })
        };
        self.store.write(accept).await
    }

    /// Queues the files that another machine asks for. A relative path is in the folder of the session `from`.
    pub(super) async fn receive_fetch(
        &self,
        pair: Machine,
        id: TransferId,
        (from, to): (String, String),
        paths: Vec<PathBuf>,
    ) -> Result<()> {
        let settings = self.settings()?;
        let other = pair.clone();
        let key = id.clone();
        let name = from.clone();
        let lookup = move |db: &Db| {
            Ok((existing_transfer(db, &other, &key, Direction::Send)?, db.peer(&mail::addressee(db, &name)?)?))
        };
        let (None, peer) = self.store.read(lookup).await? else { return Ok(()) };
        first_fault([(is_name(&to) && paths.len() <= ENTRY_LIMIT, "The request is malformed.")])?;
        let gather = move || {
            let to_absolute = |path: &PathBuf| match &peer {
                _ if path.is_absolute() => Ok(path.clone()),
                Some(peer) => Ok(peer.cwd.join(path)),
                None => Err(Error::invalid("There is no such session, so each path must be whole.")),
            };
            let paths = paths.iter().map(to_absolute).collect::<Result<Vec<_>>>()?;
            for path in &paths {
                settings.fetch_roots.admit(path, "fetch_roots")?;
            }
            let sources = project::gather_for_agent(Path::new("/"), &paths, ENTRY_LIMIT)?;
            Ok((check_sources(&sources, settings.max_transfer_bytes)?, sources))
        };
        let (Totals { files, bytes: total_bytes }, sources) = off_thread(gather).await?;
        let transfer = Transfer { files, total_bytes, ..new_transfer(id, &pair, Direction::Send, from, to) };
        let store = move |tx: &Tx| match tx.transfer(&transfer.id)? {
            Some(_) => Ok(()),
            None => begin(tx, &transfer, Contents { sources, entries: Vec::new() }),
        };
        self.store.write(store).await
    }
}

/// Records the other machine's report that a transfer has ended. Only the receiver can report completion, and that
/// report overrides an earlier cancel here.
pub fn receive_end(tx: &Tx, pair: &Machine, id: &TransferId, state: State, error: Option<String>) -> Result<()> {
    let Some(transfer) = tx.transfer(id)?.filter(|it| it.pair == pair.id) else { return Ok(()) };
    let applies = match state {
        State::Completed => transfer.direction == Direction::Send && transfer.status != state,
        State::Failed | State::Cancelled => transfer.is_active(),
        State::Queued | State::Running => false,
    };
    let error = error.map(|error| format!("`{}`: {}", pair.name, text::head(&error, 600)));
    if applies { close(tx, transfer, state, error) } else { Ok(()) }
}

pub fn fail(tx: &Tx, id: &TransferId, error: &Error) -> Result<()> {
    finish(tx, id, State::Failed, Some(error.message.clone()))
}

/// Ends a transfer at both ends, unless it has ended already.
pub fn finish(tx: &Tx, id: &TransferId, state: State, error: Option<String>) -> Result<()> {
    let Some(transfer) = tx.transfer(id)?.filter(Transfer::is_active) else { return Ok(()) };
    tx.tell(&transfer.pair, &Note::TransferEnded { id: id.to_owned(), state, error: error.clone() })?;
    close(tx, transfer, state, error)
}

/// Stores a transfer's end, and mails the peer that asked for it. An arrival is not mailed here, since it is announced
/// with its files.
fn close(tx: &Tx, transfer: Transfer, status: State, error: Option<String>) -> Result<()> {
    let done_bytes = if status == State::Completed { transfer.total_bytes } else { transfer.done_bytes };
    let transfer = Transfer { status, error, done_bytes, ..transfer };
    let Transfer { id, host, remote, local, direction, error, .. } = &transfer;
    if transfer.is_ours && (*direction == Direction::Send || status != State::Completed) {
        let way = if *direction == Direction::Send { "to" } else { "from" };
        let why = error.clone().unwrap_or(format!("It had {}.", transfer.load()));
        let body = format!("Transfer {id} {way} {host}/{remote}: {status}. {why}");
        let mail = Mail { kind: Kind::Report, ..mail::notice(tx, (CONVENE, local), body)? };
        tx.add_mail(&mail, std::slice::from_ref(local), &[])?;
    }
    tx.save_transfer(&transfer)
}

/// Stores how many bytes have arrived. At each quarter, the peer that asked for the transfer gets a quiet message.
pub fn advance(tx: &Tx, pair: &MachineId, id: &TransferId, done_bytes: u64) -> Result<()> {
    let moved = |it: &Transfer| it.is_active() && it.pair == *pair && it.done_bytes != done_bytes;
    let Some(before) = tx.transfer(id)?.filter(moved) else { return Ok(()) };
    let now = Transfer { done_bytes, ..before.clone() };
    if now.is_ours && now.percent() / 25 > before.percent() / 25 {
        let mail =
            mail::notice(tx, (CONVENE, &now.local), format!("Transfer {id}: {}% of {}.", now.percent(), now.load()))?;
        let mail = Mail { kind: Kind::Progress, conversation_id: format!("files-progress-{id}"), ..mail };
        tx.add_mail(&mail, std::slice::from_ref(&now.local), &[])?;
    }
    tx.save_transfer(&now)
}

fn begin(tx: &Tx, transfer: &Transfer, contents: Contents) -> Result<()> {
    let others = tx.active_transfers()?.into_iter().filter(|it| it.pair == transfer.pair && it.id != transfer.id);
    first_fault([(others.count() < UNFINISHED_LIMIT, "64 transfers with that machine are unfinished.")])?;
    let names = contents
        .sources
        .iter()
        .map(|it| it.name.display().to_string())
        .chain(contents.entries.iter().map(|it| it.name.clone()));
    let title = names.take(1).collect();
    tx.save_transfer(&Transfer { title, ..transfer.clone() })?;
    tx.save_transfer_contents(&transfer.id, &contents)
}

/// Looks up a transfer by an id that another machine chose. The id names folders here, so it must be a UUID, and must
/// not belong to a transfer with another machine or in the other direction.
fn existing_transfer(db: &Db, pair: &Machine, id: &TransferId, direction: Direction) -> Result<Option<Transfer>> {
    let found = db.transfer(id)?;
    let is_same_transfer = found.iter().all(|it| it.pair == pair.id && it.direction == direction);
    first_fault([(id::is_uuid(id) && is_same_transfer, "Its id is malformed, or in use.")]).map(|()| found)
}

fn check_sources(sources: &[Source], limit: u64) -> Result<Totals> {
    if let Some(source) = sources.iter().find(|source| source.path.to_str().is_none()) {
        return Err(Error::invalid("Its name is not UTF-8.").in_file(&source.path));
    }
    transfer::check(
        sources.iter().map(|it| (it.name.to_str().unwrap_or_default(), it.stamp.map(|(size, _)| size))),
        limit,
    )
}

fn new_transfer(id: TransferId, pair: &Machine, direction: Direction, local: String, remote: String) -> Transfer {
    Transfer {
        id,
        pair: pair.id.clone(),
        host: pair.name.clone(),
        direction,
        local,
        remote,
        is_ours: false,
        status: State::Queued,
        title: String::new(),
        files: 0,
        total_bytes: 0,
        done_bytes: 0,
        error: None,
        created_at: now_ms(),
    }
}
