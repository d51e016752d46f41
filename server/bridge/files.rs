//! The tools for files and for paired machines. On this machine, `send_files` copies into the state folder at once.

use super::{Bridge, Member, Reply, tools::Nothing};
use crate::{
    host::{files, off_thread},
    model::{Error, Result, id, mail::Kind, network, text},
    runtime::project,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

const SIZE_LIMIT: u64 = 1 << 20;
const ENTRY_LIMIT: usize = 128;

#[derive(Deserialize, JsonSchema)]
pub struct Parcel {
    to: String,
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1)))]
    paths: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    /// host/peer
    from: String,
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1)))]
    paths: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct OneTransfer {
    #[schemars(extend("format" = "uuid"))]
    id: String,
}

impl Bridge {
    pub(super) async fn send_files(self: Arc<Self>, member: Member, Parcel { to, paths }: Parcel) -> Result<Reply> {
        if network::split(&to).is_some() {
            let id = self.network.send_files(&member.name, member.cwd, &to, paths).await?;
            let (address, _) = self.network.resolve(&to).await?;
            let (host, peer) = network::split(&address).unwrap_or_default();
            let status = self.store.clone().read(move |db| self.network.status(db)).await?;
            return Ok(json!({"id": id, "status": "queued", "note": status.prospect(host, peer)}).into());
        }
        if self.online(&to)?.peer.name == member.name {
            return Err(Error::invalid("That is you."));
        }
        let (cwd, folder) = (member.cwd.clone(), self.home.inbox().join(id::uuid()));
        let target = folder.clone();
        let names = off_thread(move || copy(&cwd, &paths, &target)).await?;
        let what = format!("{} in {}", text::count(names.len(), "file"), folder.display());
        let mail = member.mail(&to, Kind::Message, format!("I have put {what}:\n{}", names.join("\n")));
        let text = format!("Put {what}, and told {to} in message {}.", mail.id);
        self.store.write(move |tx| tx.add_mail(&mail, &[to], &[])).await.map(|_| text.into())
    }

    pub(super) async fn fetch_files(self: Arc<Self>, member: Member, Wanted { from, paths }: Wanted) -> Result<Reply> {
        Ok(json!({"id": self.network.fetch_files(&member.name, &from, paths).await?, "status": "queued"}).into())
    }

    pub(super) async fn cancel_transfer(
        self: Arc<Self>,
        member: Member,
        OneTransfer { id }: OneTransfer,
    ) -> Result<Reply> {
        let cancelled = self.network.cancel_transfer(id.clone(), Some(member.name)).await?;
        Ok(json!({"id": id, "cancelled": cancelled}).into())
    }

    pub(super) async fn network_status(self: Arc<Self>, _: Member, _: Nothing) -> Result<Reply> {
        self.store.clone().read(move |db| Ok(json!(self.network.status(db)?).into())).await
    }
}

/// Everything is read before anything is written. Returns the files' names.
fn copy(cwd: &Path, paths: &[PathBuf], folder: &Path) -> Result<Vec<String>> {
    let sources = project::gather_for_agent(cwd, paths, ENTRY_LIMIT)?;
    if sources.len() > ENTRY_LIMIT
        || sources.iter().filter_map(|it| it.stamp).map(|(size, _)| size).sum::<u64>() > SIZE_LIMIT
    {
        let error = Error::invalid(format!("Nothing was sent: that is over 1 MiB or {ENTRY_LIMIT} entries."));
        return Err(error.hint("Your peer is on this machine, so send the path instead."));
    }
    let contents = sources.iter().map(|it| it.stamp.map(|_| files::read(&it.path, SIZE_LIMIT as usize)).transpose());
    let contents = contents.collect::<Result<Vec<_>>>()?;
    fs::create_dir_all(folder).map_err(|cause| Error::io("make", folder, &cause))?;
    for (source, contents) in sources.iter().zip(contents) {
        let path = folder.join(&source.name);
        let written = contents.map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes));
        written.map_err(|cause| Error::io("write", &path, &cause)).inspect_err(|_| drop(fs::remove_dir_all(folder)))?;
    }
    Ok(sources.iter().filter(|it| it.stamp.is_some()).map(|it| it.name.display().to_string()).collect())
}
