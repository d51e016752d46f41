//! Deletes a room, and exports one as Markdown.

use super::{
    Rooms,
    model::{Body, Message, Room},
};
use crate::{
    host::attachments::{self, Uploads},
    model::{Error, Result, text},
    store::Tx,
};
use std::collections::BTreeSet;

impl Rooms {
    /// Deletes a room. Its forks keep their history and its attachments, and what its turns cost stays in the spend
    /// report.
    pub async fn delete(&self, room: Room) -> Result<()> {
        let mut queues = self.queues.lock().await;
        let id = room.id.clone();
        let attached = Uploads::of(&self.home, &room.project);
        let delete = move |tx: &Tx| {
            if !tx.is_quiet(&room.id)? || tx.has_running_build(&room.id)? {
                return Err(Error::conflict("An agent is still at work here.").hint("Wait for it, or stop it."));
            }
            let mut files: BTreeSet<_> =
                tx.posted_after(&room.id, 0)?.iter().flat_map(|it| attached.named_in(it.text())).collect();
            files.extend(attached.uploaded_in(&room.id));
            tx.delete_room(&room.id)?;
            if !files.is_empty()
                && let Some(folder) = attached.folder()
            {
                let kept = tx.texts_naming(&folder.to_string_lossy())?;
                files.retain(|file| !kept.iter().any(|text| text.contains(&*file.to_string_lossy())));
            }
            Ok(files)
        };
        let files = self.store.write(delete).await?;
        queues.forget_room(&id);
        for file in &files {
            attachments::remove(file);
        }
        Ok(())
    }
}

pub fn markdown(room: &Room, mut messages: Vec<Message>) -> String {
    messages.sort_by_key(|message| message.number);
    let entry = |message: &Message| match &message.body {
        Body::Notice { text, .. } => format!("*{text}*\n"),
        Body::Note { to: Some(to), .. } => {
            format!("## {} to {to}\n\n{}", message.author(), text::quoted(message.text()))
        }
        Body::Note { .. } => format!("## {}\n\n{}", message.author(), text::quoted(message.text())),
        Body::Answer { turn, .. } => {
            let failure = turn.failure().map(|failure| format!("\n*{}*\n", failure.message)).unwrap_or_default();
            format!("## {}\n\n{}{failure}", message.author(), text::quoted(message.text()))
        }
    };
    let parts = [format!("# {}\n", room.title)].into_iter().chain(messages.iter().map(entry));
    attachments::without_paths(&parts.collect::<Vec<_>>().join("\n"))
}
