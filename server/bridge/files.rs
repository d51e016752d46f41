//! The tools that send and fetch files, and `network_status`.
//!
//! For a peer on this machine, `send_files` copies into the state folder at once. For one on a paired machine, it
//! starts a transfer.

use super::{Bridge, Member, Reply, tools::NoArgs};
use crate::{
    host::{files, off_thread},
    mail::model::Kind,
    model::{Error, Result, id, network, text},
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
pub struct SendFilesArgs {
    to: String,
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1)))]
    paths: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct FetchFilesArgs {
    /// host/peer
    from: String,
    #[schemars(length(min = 1, max = 4096), inner(length(min = 1)))]
    paths: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
pub struct CancelTransferArgs {
    #[schemars(extend("format" = "uuid"))]
    id: String,
}

impl Bridge {
    pub(super) async fn send_files(
        self: Arc<Self>,
        member: Member,
        SendFilesArgs { to, paths }: SendFilesArgs,
    ) -> Result<Reply> {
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
        let cwd = member.cwd.clone();
        let folder = self.home.inbox().join(id::uuid());
        let target = folder.clone();
        let names = off_thread(move || copy(&cwd, &paths, &target)).await?;
        let what = format!("{} in {}", text::count(names.len(), "file"), folder.display());
        let mail = member.mail(&to, Kind::Message, format!("I have put {what}:\n{}", names.join("\n")));
        let text = format!("Put {what}, and told {to} in message {}.", mail.id);
        self.store.write(move |tx| tx.add_mail(&mail, &[to], &[])).await?;
        Ok(text.into())
    }

    pub(super) async fn fetch_files(
        self: Arc<Self>,
        member: Member,
        FetchFilesArgs { from, paths }: FetchFilesArgs,
    ) -> Result<Reply> {
        Ok(json!({"id": self.network.fetch_files(&member.name, &from, paths).await?, "status": "queued"}).into())
    }

    pub(super) async fn cancel_transfer(
        self: Arc<Self>,
        member: Member,
        CancelTransferArgs { id }: CancelTransferArgs,
    ) -> Result<Reply> {
        let cancelled = self.network.cancel_transfer(id.clone(), Some(member.name)).await?;
        Ok(json!({"id": id, "cancelled": cancelled}).into())
    }

    pub(super) async fn network_status(self: Arc<Self>, _: Member, _: NoArgs) -> Result<Reply> {
        self.store.clone().read(move |db| Ok(json!(self.network.status(db)?).into())).await
    }
}

/// Copies files into `folder`, and returns their names. Everything is read before anything is written.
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
        let written = match contents {
            Some(bytes) => fs::write(&path, bytes),
            None => fs::create_dir(&path),
        };
        if let Err(cause) = written {
            let _ = fs::remove_dir_all(folder);
            return Err(Error::io("write", &path, &cause));
        }
    }
    Ok(sources.iter().filter(|it| it.stamp.is_some()).map(|it| it.name.display().to_string()).collect())
}
