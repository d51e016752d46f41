//! The life of a transfer in the store: asking for one, being asked, and ending it. The node moves the bytes.

use super::{Network, Parts, post};
use crate::{
    host::{off_thread, platform},
    model::{
        Error, ErrorKind, Result,
        checked::first_fault,
        id,
        mail::{CONVENE, Kind, Mail, is_name},
        network::{Machine, Note},
        now_ms, text,
        transfer::{self, Contents, Direction, ENTRY_LIMIT, Entry, Source, State, Transfer},
    },
    runtime::project,
    store::{Db, Tx},
};
use std::path::{Path, PathBuf};

/// With one machine.
const UNFINISHED_LIMIT: usize = 64;

impl Network {
    /// Gives its id. The files are read as they are sent.
    pub async fn send_files(&self, sender: &str, cwd: PathBuf, to: &str, paths: Vec<PathBuf>) -> Result<String> {
        let (mut transfer, limit) =
            (self.draft(Direction::Send, sender, to).await?, self.settings()?.max_transfer_bytes);
        let sources = off_thread(move || project::gather_for_agent(&cwd, &paths, ENTRY_LIMIT)).await?;
        (transfer.files, transfer.total_bytes) = weigh(&sources, limit)?;
        let store =
            move |tx: &Tx| begin(tx, &transfer, Contents { sources, entries: Vec::new() }).map(|()| transfer.id);
        self.parts.store.write(store).await
    }

    pub async fn fetch_files(&self, receiver: &str, from: &str, paths: Vec<PathBuf>) -> Result<String> {
        let transfer = self.draft(Direction::Receive, receiver, from).await?;
        let store = move |tx: &Tx| {
            begin(tx, &transfer, Contents::default())?;
            let Transfer { id, pair, local, remote, .. } = transfer;
            tx.tell(&pair, &Note::Fetch { id: id.clone(), from: remote, to: local, paths }).map(|_| id)
        };
        self.parts.store.write(store).await
    }

    /// Says whether it was still going. A session, `by`, may cancel only one that it is an end of.
    pub async fn cancel_transfer(&self, id: String, by: Option<String>) -> Result<bool> {
        let cancel = move |tx: &Tx| {
            let transfer = tx
                .transfer(&id.to_lowercase())?
                .ok_or(Error::new(ErrorKind::NotFound, "There is no such transfer."))?;
            if by.is_some_and(|by| by != transfer.local) {
                return Err(Error::new(ErrorKind::Forbidden, "That transfer is not yours."));
            }
            finish(tx, &transfer.id, State::Cancelled, None).map(|()| transfer.is_active())
        };
        self.parts.store.write(cancel).await
    }

    async fn draft(&self, direction: Direction, local: &str, address: &str) -> Result<Transfer> {
        let ((_, pair), (_, remote)) = (self.resolve(address).await?, post::parse(address)?);
        self.node()?;
        Ok(Transfer { is_ours: true, ..blank(id::uuid(), &pair, direction, local.to_owned(), remote.to_owned()) })
    }
}

impl Parts {
    /// Another machine has files for a peer here, unasked or in answer to a fetch.
    pub(super) async fn take_offer(
        &self,
        pair: Machine,
        id: String,
        (from, to): (String, String),
        entries: Vec<Entry>,
    ) -> Result<()> {
        let (limit, home) = (self.settings()?.max_transfer_bytes, self.home.clone());
        let take = move |tx: &Tx| {
            let mut transfer = match known(tx, &pair, &id, Direction::Receive)? {
                Some(transfer) if transfer.status == State::Queued => transfer,
                Some(_) => return Ok(()),
                None => blank(id, &pair, Direction::Receive, post::addressee(tx, &to)?, from),
            };
            let sizes = entries.iter().map(|entry| (&*entry.name, entry.blob.as_ref().map(|blob| blob.size)));
            (transfer.files, transfer.total_bytes) = transfer::check(sizes, limit)?;
            // It is on the disk twice while it is checked.
            let needed = transfer.total_bytes.saturating_mul(2);
            first_fault([
                (is_name(&transfer.remote), "Its sender is malformed."),
                (!home.inbox().join(&transfer.id).exists(), "Its id is in use."),
                (
                    platform::free_space(home.path()).is_none_or(|free| free > needed),
                    &format!("It needs {} of free space, and there is less.", text::size(needed)),
                ),
            ])?;
            begin(tx, &Transfer { status: State::Running, ..transfer }, Contents { sources: Vec::new(), entries })
        };
        self.store.write(take).await
    }

    /// Another machine asks for files. A relative path is in the folder of the session `from`.
    pub(super) async fn take_fetch(
        &self,
        pair: Machine,
        id: String,
        (from, to): (String, String),
        paths: Vec<PathBuf>,
    ) -> Result<()> {
        let (settings, (other, key, name)) = (self.settings()?, (pair.clone(), id.clone(), from.clone()));
        let look =
            move |db: &Db| Ok((known(db, &other, &key, Direction::Send)?, db.peer(&post::addressee(db, &name)?)?));
        let (None, peer) = self.store.read(look).await? else { return Ok(()) };
        first_fault([(is_name(&to) && paths.len() <= ENTRY_LIMIT, "The request is malformed.")])?;
        let gather = move || {
            let whole = |path: &PathBuf| match &peer {
                _ if path.is_absolute() => Ok(path.clone()),
                Some(peer) => Ok(peer.cwd.join(path)),
                None => Err(Error::invalid("There is no such session, so each path must be whole.")),
            };
            let paths = paths.iter().map(whole).collect::<Result<Vec<_>>>()?;
            paths.iter().try_for_each(|path| settings.fetch_roots.admit(path, "fetch_roots").map(drop))?;
            let sources = project::gather_for_agent(Path::new("/"), &paths, ENTRY_LIMIT)?;
            weigh(&sources, settings.max_transfer_bytes).map(|weight| (weight, sources))
        };
        let ((files, total_bytes), sources) = off_thread(gather).await?;
        let transfer = Transfer { files, total_bytes, ..blank(id, &pair, Direction::Send, from, to) };
        let store = move |tx: &Tx| match tx.transfer(&transfer.id)? {
            Some(_) => Ok(()),
            None => begin(tx, &transfer, Contents { sources, entries: Vec::new() }),
        };
        self.store.write(store).await
    }
}

/// The other end says how it ended. Only a receiver knows that it is complete, and that stands even after a cancel.
pub fn take_end(tx: &Tx, pair: &Machine, id: &str, state: State, error: Option<String>) -> Result<()> {
    let Some(transfer) = tx.transfer(id)?.filter(|it| it.pair == pair.id) else { return Ok(()) };
    let applies = match state {
        State::Completed => transfer.direction == Direction::Send && transfer.status != state,
        State::Failed | State::Cancelled => transfer.is_active(),
        State::Queued | State::Running => false,
    };
    let error = error.map(|error| format!("`{}`: {}", pair.name, text::head(&error, 600)));
    if applies { close(tx, transfer, state, error) } else { Ok(()) }
}

pub fn fail(tx: &Tx, id: &str, error: &Error) -> Result<()> {
    finish(tx, id, State::Failed, Some(error.message.clone()))
}

/// Ends it at both ends, unless it has ended.
pub fn finish(tx: &Tx, id: &str, state: State, error: Option<String>) -> Result<()> {
    let Some(transfer) = tx.transfer(id)?.filter(Transfer::is_active) else { return Ok(()) };
    tx.tell(&transfer.pair, &Note::TransferEnded { id: id.to_owned(), state, error: error.clone() })?;
    close(tx, transfer, state, error)
}

/// Whoever asked for it is told, except of an arrival, which is announced with its files.
fn close(tx: &Tx, transfer: Transfer, status: State, error: Option<String>) -> Result<()> {
    let done_bytes = if status == State::Completed { transfer.total_bytes } else { transfer.done_bytes };
    let transfer = Transfer { status, error, done_bytes, ..transfer };
    let Transfer { id, host, remote, local, direction, error, .. } = &transfer;
    if transfer.is_ours && (*direction == Direction::Send || status != State::Completed) {
        let way = if *direction == Direction::Send { "to" } else { "from" };
        let why = error.clone().unwrap_or(format!("It had {}.", transfer.load()));
        let body = format!("Transfer {id} {way} {host}/{remote}: {status}. {why}");
        let mail = Mail { kind: Kind::Report, ..post::notice(tx, (CONVENE, local), body)? };
        tx.add_mail(&mail, std::slice::from_ref(local), &[])?;
    }
    tx.save_transfer(&transfer)
}

/// Each quarter is also a quiet message for whoever asked.
pub fn advance(tx: &Tx, pair: &str, id: &str, done_bytes: u64) -> Result<()> {
    let moved = |it: &Transfer| it.is_active() && it.pair == pair && it.done_bytes != done_bytes;
    let Some(before) = tx.transfer(id)?.filter(moved) else { return Ok(()) };
    let now = Transfer { done_bytes, ..before.clone() };
    if now.is_ours && now.percent() / 25 > before.percent() / 25 {
        let mail =
            post::notice(tx, (CONVENE, &now.local), format!("Transfer {id}: {}% of {}.", now.percent(), now.load()))?;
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
    tx.save_transfer(&Transfer { title, ..transfer.clone() })
        .and_then(|()| tx.save_transfer_contents(&transfer.id, &contents))
}

/// An id that another machine chose names folders here, so it must be a plain one, and nobody else's.
fn known(db: &Db, pair: &Machine, id: &str, direction: Direction) -> Result<Option<Transfer>> {
    let found = db.transfer(id)?;
    let is_its = found.iter().all(|it| it.pair == pair.id && it.direction == direction);
    first_fault([(id::is_uuid(id) && is_its, "Its id is malformed, or in use.")]).map(|()| found)
}

fn weigh(sources: &[Source], limit: u64) -> Result<(usize, u64)> {
    if let Some(source) = sources.iter().find(|source| source.path.to_str().is_none()) {
        return Err(Error::invalid("Its name is not UTF-8.").in_file(&source.path));
    }
    transfer::check(
        sources.iter().map(|it| (it.name.to_str().unwrap_or_default(), it.stamp.map(|(size, _)| size))),
        limit,
    )
}

fn blank(id: String, pair: &Machine, direction: Direction, local: String, remote: String) -> Transfer {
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
