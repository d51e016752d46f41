//! Putting a room away: as a document, out of the rail, or for good.

use super::Rooms;
use crate::{
    host::attachments::{self, Uploads},
    model::{
        Error, Result,
        room::{Body, Message, Room},
        text,
    },
    store::Tx,
};
use std::collections::BTreeSet;

impl Rooms {
    /// Its forks keep their history and its attachments. What its turns cost stays in the accounts.
    pub async fn delete(&self, room: Room) -> Result<()> {
        let mut lines = self.lines.lock().await;
        let id = room.id.clone();
        let attached = Uploads::of(&self.home, &room.project);
        let delete = move |tx: &Tx| {
            if !tx.is_quiet(&room.id)? || tx.builds(&room.id)?.iter().any(|build| !build.job.has_ended) {
                return Err(Error::conflict("An agent is still at work here.").hint("Wait for it, or stop it."));
            }
            let mut files: BTreeSet<_> =
                tx.posted_after(&room.id, 0)?.iter().flat_map(|it| attached.named_in(it.text())).collect();
            files.extend(attached.uploaded_in(&room.id));
            tx.delete_room(&room.id)?;
            let folder = attached.folder().filter(|_| !files.is_empty());
            let kept = folder.map_or(Ok(Vec::new()), |folder| tx.texts_naming(&folder.to_string_lossy()))?;
            files.retain(|file| !kept.iter().any(|text| text.contains(&*file.to_string_lossy())));
            Ok(files)
        };
        let files = self.store.write(delete).await?;
        lines.forget_room(&id);
        files.iter().for_each(|file| attachments::remove(file));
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
