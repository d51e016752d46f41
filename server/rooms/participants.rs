//! Removes a participant from a room, or gives it another model or tier.

use super::{Caller, Rooms, model::Room, participant, round::Round, store::messages::Draft};
use crate::{
    model::{Error, Result, Tier},
    runtime::Agent,
    store::Tx,
};

impl Rooms {
    pub async fn remove(&self, room: Room, agent: String) -> Result<()> {
        let _queues_guard = self.queues.lock().await;
        let remove = move |tx: &Tx| {
            must_be_idle(tx, &room, &agent)?;
            tx.remove_participant(&room.id, &agent)?;
            tx.post(&room.id, &Draft::Notice { text: &format!("{agent} left the room.") }, None).map(drop)
        };
        self.store.write(remove).await
    }

    /// Sets a participant's model, or with `None` restores the one in its agent file, and sets its tier if one is given.
    /// The participant continues in a new vendor session, which is given the transcript.
    pub async fn reconfigure(
        &self,
        room: Room,
        agent: String,
        model: Option<String>,
        tier: Option<Tier>,
        caller: &Caller,
    ) -> Result<()> {
        let _queues_guard = self.queues.lock().await;
        let id = room.id.clone();
        let current = participant(&self.store.read(move |db| db.participants(&id)).await?, &agent)?.clone();
        let tier = tier.unwrap_or(current.tier);
        let mut changes = Vec::new();
        if model != current.model {
            changes.push(format!("uses {}", model.as_deref().unwrap_or("its own model")));
        }
        if tier != current.tier {
            changes.push(format!("works at {tier}"));
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.admit(&room, std::slice::from_ref(&agent), Some(tier), caller).await?;
        let found = Agent::find(&self.roster(&room, &caller.env)?, &agent, &caller.env)?;
        let setup = Round::new(room.clone(), caller).setup(&agent, tier, model.clone(), caller);
        found.resolve(setup, &self.home)?.preview()?;
        let change = move |tx: &Tx| {
            must_be_idle(tx, &room, &agent)?;
            tx.add_participant(&room.id, &agent, tier)?;
            // This also ends the session, whichever of the two has changed.
            tx.set_model(&room.id, &agent, model.as_deref())?;
            let text = format!("{agent} now {}, in a fresh session.", changes.join(" and "));
            tx.post(&room.id, &Draft::Notice { text: &text }, None).map(drop)
        };
        self.store.write(change).await
    }
}

pub(super) fn must_be_idle(tx: &Tx, room: &Room, agent: &str) -> Result<()> {
    participant(&tx.participants(&room.id)?, agent)?;
    if tx.pending_answers(&room.id)?.iter().any(|answer| answer.author() == agent) {
        return Err(Error::conflict(format!("`{agent}` is still answering.")).hint("Wait for it, or stop it."));
    }
    Ok(())
}
