//! Files that are attached to a room's messages: uploading one, taking it back, and deleting those that were never
//! sent.

use super::{Rooms, model::Room};
use crate::{
    host::{
        Home,
        attachments::{self, Attachments, Uploads},
        off_thread,
    },
    model::{Env, Error, Result, id::RoomId},
    runtime::project,
    store::{Db, Tx},
};
use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// How long an upload is kept if no message names it. A draft lasts as long as its tab, and nothing tells the server
/// that a tab has closed.
const UNSENT_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

impl Rooms {
    /// Stores an upload, and returns the line that names it in a message.
    pub async fn attach(&self, room: Room, name: String, bytes: Vec<u8>, env: Env) -> Result<String> {
        let attachments = Uploads::of(&self.home, &room.project);
        off_thread(move || {
            project::check_upload(&bytes, &room.cwd, &env)?;
            attachments.store(&room.id, &name, &bytes)
        })
        .await
    }

    /// Deletes the file that `line` names, unless a message has been sent with it.
    pub async fn detach(&self, room: &Room, line: &str) -> Result<()> {
        let files = Uploads::of(&self.home, &room.project).named_in(line);
        // Running as a write keeps this from overtaking a message that is being stored.
        let remove = move |tx: &Tx| {
            let texts = tx.texts_naming(attachments::MARK)?;
            remove_unnamed(&files, &texts);
            Ok(())
        };
        self.store.write(remove).await
    }

    /// Fails if a draft names a file that is gone, as when another tab has removed it.
    pub fn check_attached(&self, room: &Room, lines: &[String]) -> Result<()> {
        let attachments = Uploads::of(&self.home, &room.project);
        match lines.iter().find(|line| attachments.named_in(line).is_empty()) {
            Some(line) => {
                let name = line.rsplit('/').next().unwrap_or_default();
                Err(Error::invalid(format!("`{name}` is no longer stored.")).hint("Remove it, and attach it again."))
            }
            None => Ok(()),
        }
    }

    /// Deletes the old uploads of every project that were never sent.
    pub(super) async fn delete_unsent_uploads(&self) -> Result<()> {
        let home = self.home.clone();
        let forget = move |db: &Db| {
            let old = attachments::uploaded_before(&home, SystemTime::now() - UNSENT_LIFETIME);
            let texts = if old.is_empty() { Vec::new() } else { db.texts_naming(attachments::MARK)? };
            remove_unnamed(&old, &texts);
            Ok(())
        };
        self.store.read(forget).await
    }
}

/// The attachments that the owner has sent in a room.
pub(super) fn sent_in(db: &Db, home: &Home, room: &RoomId) -> Result<Attachments> {
    let messages = db.owners_texts_with(room, attachments::MARK)?;
    Ok(Uploads::of(home, &db.room(None, room)?.project).sent_with(&messages))
}

/// Deletes the files that none of `texts` names. A file is matched by the name of its upload folder rather than by its
/// full path, since the state folder may have moved since the message was sent.
fn remove_unnamed(files: &[PathBuf], texts: &[String]) {
    for file in files {
        let folder = file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        if !texts.iter().any(|text| text.contains(&*folder)) {
            attachments::remove(file);
        }
    }
}
