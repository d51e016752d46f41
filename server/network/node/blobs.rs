//! Moves the bytes of transfers, with iroh-blobs. Each transfer has a blob store of its own, which is removed with it.

use super::{Node, link::Link, wire};
use crate::{
    host::{files, off_thread, outgoing_files},
    mail::model::{Kind, Mail},
    model::{
        Error, ErrorKind, Result,
        checked::{Digest, first_fault},
        network,
        transfer::Source,
    },
    network::{
        mail,
        model::Note,
        transfer::{Blob, Contents, Direction, Entry, State, Transfer, TransferId},
        transfers,
    },
    store::{Db, Tx},
};
use iroh::endpoint::{RecvStream, SendStream};
use iroh_blobs::{
    BlobFormat, Hash,
    api::{
        Store,
        blobs::{AddPathOptions, ImportMode},
        remote::GetProgressItem,
    },
    get, provider,
    store::fs::FsStore,
};
use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::watch;
use tokio_stream::StreamExt;

/// How many transfers move at once with each machine, in each direction.
const CONCURRENT_TRANSFERS: usize = 4;
/// How many attempts to fetch a file may fail while the link is up, before the transfer fails.
const MAX_FAILURES: u32 = 5;
/// How many files are listed in the mail that announces an arrival.
const FILES_ANNOUNCED: usize = 20;

/// The blob stores of the transfers that are being sent, by the transfer's id.
pub type OpenStores = watch::Sender<HashMap<TransferId, Store>>;

impl Node {
    /// Runs for as long as the node does, and starts a task for each transfer that is ready to move.
    pub(super) async fn drive_transfers(self: Arc<Self>) {
        let mut changes = self.parts.store.changes();
        let mut workers = HashMap::<TransferId, tokio::task::JoinHandle<()>>::new();
        let mut has_removed_leftovers = false;
        loop {
            changes.mark_unchanged();
            if let Ok(active) = self.parts.store.read(|db| db.active_transfers()).await {
                if !has_removed_leftovers {
                    has_removed_leftovers = true;
                    self.remove_leftover_stores(&active).await;
                }
                workers.retain(|_, worker| !worker.is_finished());
                for transfer in ready_to_move(&active) {
                    workers
                        .entry(transfer.id.clone())
                        .or_insert_with(|| self.tasks.spawn(self.clone().run_transfer(transfer.clone())));
                }
            }
            let _ =
                tokio::time::timeout(if workers.is_empty() { Duration::MAX } else { wire::TIMEOUT }, changes.changed())
                    .await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Serves one request for a blob, from that transfer's store alone. Nothing can be pushed.
    pub(super) async fn provide(
        &self,
        link: &Link,
        id: TransferId,
        send: SendStream,
        receive: RecvStream,
    ) -> Result<()> {
        let key = id.clone();
        let transfer = self.parts.store.read(move |db| db.transfer(&key)).await?;
        first_fault([(
            transfer.is_some_and(|it| it.pair == link.pair.id && it.is_active()),
            "It is no transfer of that machine's.",
        )])?;
        let mut sending_stores = self.sending_stores.subscribe();
        let opened =
            tokio::time::timeout(wire::TIMEOUT * 3, sending_stores.wait_for(|open| open.contains_key(&id))).await;
        let store = opened.map_err(wire::broken)?.map_err(Error::internal)?[&id].clone();
        let mut streams = provider::StreamPair::new(0, receive, send, provider::events::EventSender::DEFAULT);
        let iroh_blobs::protocol::Request::Get(request) = streams.read_request().await.map_err(wire::broken)? else {
            return Err(Error::invalid("Only a blob can be asked for."));
        };
        if provider::handle_get(streams, store, request).await.is_err() {
            let key = id.clone();
            let Contents { sources, .. } = self.parts.store.read(move |db| db.transfer_contents(&key)).await?;
            if let Err(error) = off_thread(move || sources.iter().try_for_each(must_be_unchanged)).await {
                self.parts.store.write(move |tx| transfers::fail(tx, &id, &error)).await?;
            }
        }
        Ok(())
    }

    /// Runs one transfer until it ends or the node stops. Its blob store is then closed, so that the next node can
    /// resume the transfer.
    async fn run_transfer(self: Arc<Self>, transfer: Transfer) {
        let folder = self.transfers_folder().join(&*transfer.id);
        let id = transfer.id.clone();
        let store = FsStore::load(&folder).await.map_err(|cause| io_error("open its store", &cause));
        let moving = async {
            let store = store.as_ref().map_err(Error::clone)?;
            let key = id.clone();
            let contents = self.parts.store.read(move |db| db.transfer_contents(&key)).await?;
            match transfer.direction {
                Direction::Send => self.offer(&transfer, contents, store).await,
                Direction::Receive => self.receive(&transfer, contents.entries, store, folder.join("files")).await,
            }
        };
        let key = id.clone();
        let ended =
            self.parts.store.wait_for(move |db: &Db| Ok(db.transfer(&key)?.filter(|it| !it.is_active()).map(drop)));
        let has_ended = tokio::select! {
            biased;
            () = self.stopping.cancelled() => false,
            ended = ended => ended.is_ok(),
            Err(error) = moving => {
                let key = id.clone();
                self.parts.store.write(move |tx| transfers::fail(tx, &key, &error)).await.is_ok()
            }
        };
        self.sending_stores.send_modify(|open| drop(open.remove(&id)));
        if let Ok(store) = store {
            let _ = store.shutdown().await;
        }
        if has_ended {
            let _ = tokio::fs::remove_dir_all(folder).await;
        }
    }

    /// Adds the files to the blob store, and offers them to the receiver. The store refers to the files where they are,
    /// and checks each piece as it is sent.
    async fn offer(
        &self,
        transfer: &Transfer,
        Contents { sources, mut entries }: Contents,
        store: &Store,
    ) -> Result<()> {
        if entries.is_empty() {
            for source in &sources {
                let blob = match source.stamp {
                    Some((size, _)) => Some(import(store, source, size).await?),
                    None => None,
                };
                entries.push(Entry { name: source.name.to_string_lossy().into_owned(), blob });
            }
            store.sync_db().await.map_err(|cause| io_error("save its store", &cause))?;
            let id = transfer.id.clone();
            let offer = move |tx: &Tx| {
                let Some(it) = tx.transfer(&id)?.filter(Transfer::is_active) else { return Ok(()) };
                tx.tell(
                    &it.pair,
                    &Note::Offer { id, from: it.local.clone(), to: it.remote.clone(), entries: entries.clone() },
                )?;
                tx.save_transfer_contents(&it.id, &Contents { sources, entries })?;
                tx.save_transfer(&Transfer { status: State::Running, ..it })
            };
            self.parts.store.write(offer).await?;
        }
        self.sending_stores.send_modify(|open| drop(open.insert(transfer.id.clone(), store.clone())));
        Ok(())
    }

    async fn receive(&self, transfer: &Transfer, entries: Vec<Entry>, store: &Store, staging: PathBuf) -> Result<()> {
        let folder = self.parts.home.inbox().join(&*transfer.id);
        // The folder exists already if a crash came between publishing the files and recording that.
        if !folder.exists() {
            let link = self.link(&transfer.pair).ok_or_else(network::is_off)?;
            let mut meter = ProgressMeter { node: self, transfer, before: 0, last_report: Instant::now() };
            for Entry { name, blob } in &entries {
                let Some(blob) = blob.as_ref().filter(|blob| blob.size > 0) else { continue };
                pull(&link, store, blob, &mut meter).await.map_err(|error| error.about(name))?;
                meter.before += blob.size;
            }
            meter.report(0).await;
            let _ = tokio::fs::remove_dir_all(&staging).await;
            for entry in &entries {
                write_entry(store, entry, staging.join(&entry.name)).await.map_err(|error| error.about(&entry.name))?;
            }
        }
        let id = transfer.id.clone();
        self.parts.store.write(move |tx| publish(tx, &id, &entries, (&staging, &folder))).await
    }

    fn transfers_folder(&self) -> PathBuf {
        self.parts.home.path().join("transfers")
    }

    async fn remove_leftover_stores(&self, active: &[Transfer]) {
        for entry in fs::read_dir(self.transfers_folder()).into_iter().flatten().flatten() {
            if active.iter().all(|transfer| entry.file_name() != *transfer.id) {
                let _ = tokio::fs::remove_dir_all(entry.path()).await;
            }
        }
    }
}

/// Stores a transfer's progress a few times a second.
struct ProgressMeter<'a> {
    node: &'a Node,
    transfer: &'a Transfer,
    /// The total size of the files that were fetched before the current one.
    before: u64,
    last_report: Instant,
}

impl ProgressMeter<'_> {
    async fn report(&mut self, bytes: u64) {
        let Transfer { pair, id, .. } = self.transfer.clone();
        let done = self.before + bytes;
        let _ = self.node.parts.store.write_unsynced(move |tx| transfers::advance(tx, &pair, &id, done)).await;
        self.last_report = Instant::now();
    }
}

/// The active transfers that may move now.
fn ready_to_move(active: &[Transfer]) -> impl Iterator<Item = &Transfer> {
    let mut counts = HashMap::new();
    let ready = active.iter().filter(|it| it.direction == Direction::Send || it.status == State::Running);
    ready.filter(move |it| {
        *counts.entry((&it.pair, it.direction == Direction::Send)).and_modify(|n| *n += 1).or_insert(1)
            <= CONCURRENT_TRANSFERS
    })
}

async fn import(store: &Store, source: &Source, size: u64) -> Result<Blob> {
    must_be_unchanged(source)?;
    let options = AddPathOptions { path: source.path.clone(), format: BlobFormat::Raw, mode: ImportMode::TryReference };
    let path = source.path.clone();
    let (added, sha256) =
        tokio::join!(store.add_path_with_opts(options).temp_tag(), off_thread(move || sha256_of(&path)));
    let sha256 = sha256?;
    let hash = added.map_err(|cause| io_error("read it", &cause).in_file(&source.path))?.hash();
    must_be_unchanged(source)?;
    Ok(Blob { size, sha256, blake3: hash.to_hex().parse().map_err(Error::internal)? })
}

/// Fetches the pieces of a blob that the store lacks, and waits out any break in the link.
async fn pull(link: &Link, store: &Store, blob: &Blob, meter: &mut ProgressMeter<'_>) -> Result<()> {
    let hash = hash_of(&blob.blake3)?;
    let mut failures = 0;
    loop {
        let local = store.remote().local(hash).await.map_err(|cause| io_error("read its store", &cause))?;
        if local.is_complete() {
            return Ok(());
        }
        let connection = link.connected().await?;
        let request = wire::Request::Blob { transfer: meter.transfer.id.clone() };
        let attempt = async {
            let (send, receive) = wire::open(&connection, &request).await?;
            let streams = get::StreamPair::new(0, receive, send);
            let mut events = std::pin::pin!(store.remote().execute_get(streams, local.missing()).stream());
            while let Some(item) = events.next().await {
                match item {
                    GetProgressItem::Progress(bytes) if bytes > blob.size => {
                        return Err(Error::invalid("It is larger than was offered."));
                    }
                    GetProgressItem::Progress(bytes) if meter.last_report.elapsed() > Duration::from_millis(300) => {
                        meter.report((local.local_bytes() + bytes).min(blob.size)).await;
                    }
                    GetProgressItem::Progress(_) => {}
                    GetProgressItem::Done(_) => return Ok(()),
                    GetProgressItem::Error(cause) => return Err(io_error("fetch it", &cause)),
                }
            }
            Err(wire::broken("the stream ended"))
        };
        let Err(error) = attempt.await else { return Ok(()) };
        tokio::time::sleep(Duration::from_millis(500)).await;
        failures += u32::from(connection.close_reason().is_none());
        if failures >= MAX_FAILURES || error.kind == ErrorKind::Validation {
            return Err(error);
        }
    }
}

/// Writes one file or folder at `path`, and checks a file against the size and digest that were offered.
async fn write_entry(store: &Store, entry: &Entry, path: PathBuf) -> Result<()> {
    let folder = if entry.blob.is_some() { path.parent().unwrap_or(&path) } else { &path };
    fs::create_dir_all(folder).map_err(|cause| Error::io("make", folder, &cause))?;
    let Some(blob) = entry.blob.clone() else { return Ok(()) };
    match blob.size {
        0 => fs::write(&path, "").map_err(|cause| Error::io("write", &path, &cause))?,
        _ => drop(store.export(hash_of(&blob.blake3)?, &path).await.map_err(|cause| io_error("write it", &cause))?),
    }
    off_thread(move || {
        let synced = fs::File::open(&path).and_then(|file| file.sync_all().and_then(|()| file.metadata()));
        let size = synced.map_err(|cause| Error::io("write", &path, &cause))?.len();
        first_fault([(
            size == blob.size && sha256_of(&path)? == blob.sha256,
            "It does not have the size and SHA-256 that were offered.",
        )])
    })
    .await
}

/// Moves the staged files into the inbox with one rename, and mails their recipient. It runs in the transaction so that
/// no cancel can come in between.
fn publish(tx: &Tx, id: &TransferId, entries: &[Entry], (staging, folder): (&Path, &Path)) -> Result<()> {
    let Some(transfer) = tx.transfer(id)?.filter(Transfer::is_active) else { return Ok(()) };
    let sums: Vec<String> =
        entries.iter().filter_map(|it| Some(format!("{}  {}\n", it.blob.as_ref()?.sha256, it.name))).collect();
    let list = folder.with_extension("sha256");
    files::write_private(&list, &sums.concat())?;
    if !folder.exists() {
        let renamed =
            fs::rename(staging, folder).and_then(|()| fs::File::open(folder.parent().unwrap_or(folder))?.sync_all());
        renamed.map_err(|cause| Error::io("write", folder, &cause))?;
    }
    let body = format!(
        "Transfer {id}: completed. {} arrived in {}. The SHA-256 of each is in {}:\n\n```\n{}```",
        transfer.load(),
        folder.display(),
        list.display(),
        sums[..sums.len().min(FILES_ANNOUNCED)].concat(),
    );
    let mail = mail::notice(tx, (&format!("{}/{}", transfer.host, transfer.remote), &transfer.local), body)?;
    let kind = if transfer.is_ours { Kind::Report } else { Kind::Message };
    tx.add_mail(&Mail { kind, ..mail }, &[transfer.local], &[])?;
    transfers::finish(tx, id, State::Completed, None)
}

fn must_be_unchanged(source: &Source) -> Result<()> {
    if outgoing_files::describe(&source.path, &source.name).is_ok_and(|now| now == *source) {
        return Ok(());
    }
    Err(Error::conflict(format!("{} changed while it was being sent.", source.name.display())))
}

fn sha256_of(path: &Path) -> Result<Digest> {
    files::digest(path).map_err(|cause| Error::io("read", path, &cause))?.0.parse().map_err(Error::internal)
}

fn hash_of(blake3: &Digest) -> Result<Hash> {
    blake3.parse().map_err(Error::internal)
}

fn io_error(action: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("Could not {action}: {cause:#}"))
}
