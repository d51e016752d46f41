//! Changing who is in a room: removing a participant, and giving it another model.

use super::{Caller, Rooms, participant, round::Round, store::messages::Draft};
use crate::{
    model::{Error, Result, room::Room},
    runtime::Agent,
    store::Tx,
};

impl Rooms {
    pub async fn remove(&self, room: Room, agent: String) -> Result<()> {
        let _in_order = self.lines.lock().await;
        let remove = move |tx: &Tx| {
            must_be_idle(tx, &room, &agent)?;
            tx.unseat(&room.id, &agent)?;
            tx.post(&room.id, &Draft::Notice { text: &format!("{agent} left the room.") }, None).map(drop)
        };
        self.store.write(remove).await
    }

    /// `None` goes back to its file's. It goes on in a fresh session, fed from the transcript.
    pub async fn set_model(&self, room: Room, agent: String, model: Option<String>, caller: &Caller) -> Result<()> {
        let (_in_order, id) = (self.lines.lock().await, room.id.clone());
        let seated = participant(&self.store.read(move |db| db.participants(&id)).await?, &agent)?.clone();
        if seated.model == model {
            return Ok(());
        }
        let found = Agent::find(&self.roster(&room, &caller.env)?, &agent, &caller.env)?;
        let setup = Round::new(room.clone(), caller).setup(&agent, seated.tier, model.clone(), caller);
        found.resolve(setup, &self.home)?.preview()?;
        let change = move |tx: &Tx| {
            must_be_idle(tx, &room, &agent)?;
            tx.set_model(&room.id, &agent, model.as_deref())?;
            let text = format!("{agent} now uses {}, in a fresh session.", model.as_deref().unwrap_or("its own model"));
            tx.post(&room.id, &Draft::Notice { text: &text }, None).map(drop)
        };
        self.store.write(change).await
    }
}

pub(super) fn must_be_idle(tx: &Tx, room: &Room, agent: &str) -> Result<()> {
    participant(&tx.participants(&room.id)?, agent)?;
    match tx.owed(&room.id)?.iter().any(|answer| answer.author() == agent) {
        true => Err(Error::conflict(format!("`{agent}` is still answering.")).hint("Wait for it, or stop it.")),
        false => Ok(()),
    }
}
