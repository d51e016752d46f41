//! Creates or reopens a room, and adds agents to it.

use super::{Caller, Rooms, label, model::Room, participant, relay};
use crate::{
    host::{files, git},
    model::{
        Error, ErrorKind, Result, Tier,
        checked::is_plain_name,
        id::{self, RoomId},
        now_ms, text,
    },
    roster::Search,
    runtime::Agent,
    store::Tx,
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const LABEL_LIMIT: usize = 120;
const PARTICIPANT_LIMIT: usize = 16;

/// A request to make a room, or to add to one that exists.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// The name or the id of a room that exists, or a new name. Without one, a free name is made from the title.
    pub name: Option<String>,
    pub title: Option<String>,
    pub cwd: PathBuf,
    /// Whether to move a room that exists to `cwd`.
    pub relocate: bool,
    pub project_label: Option<String>,
    pub initiator_host: Option<String>,
    pub initiator_agent: Option<String>,
    pub mode: Option<String>,
    pub participants: Vec<String>,
    /// The tier of the participants that are named here. Without it, new ones are read-only.
    pub permission: Option<Tier>,
    pub search: Search,
    /// How many mentions between agents are answered for each message from a person.
    pub reply_cap: Option<usize>,
}

pub struct OpenedRoom {
    pub room: Room,
    pub is_new: bool,
}

impl Rooms {
    /// Creates a room, or updates the existing room of that name.
    pub async fn open(&self, opening: Opening, caller: &Caller) -> Result<OpenedRoom> {
        let cwd = files::existing_folder(&opening.cwd, "project folder")?;
        let project = git::project(&cwd);
        let name = opening.name.as_deref().map(check_name).transpose()?;
        if let Some(cap) = opening.reply_cap {
            relay::check_cap(cap, caller)?;
        }
        let title = label(opening.title.as_deref(), LABEL_LIMIT);
        let _queues_guard = self.queues.lock().await;

        let key = project.id.clone();
        let wanted = name.clone().unwrap_or_else(|| slug(title.as_deref()));
        let taken = self.store.read({
            let wanted = wanted.clone();
            let may_be_id = name.is_some();
            move |db| match db.room_named(&key, &wanted)? {
                None if may_be_id => Ok(db.room(None, &wanted).ok().filter(|room| *room.id == wanted)),
                named => Ok(named),
            }
        });
        let taken = taken.await?;
        let is_new = name.is_none() || taken.is_none();
        let mut room = match taken {
            Some(room) if !is_new => check_reopening(room, &opening)?,
            taken => Room {
                id: id::random_hex::<8>().into(),
                title: name.clone().unwrap_or_else(|| "Untitled room".into()),
                name: if taken.is_some() { format!("{wanted}-{}", id::random_hex::<3>()) } else { wanted },
                project: project.id.clone(),
                project_label: label(opening.project_label.as_deref(), LABEL_LIMIT).unwrap_or(project.name.clone()),
                cwd: cwd.clone(),
                initiator_host: label(opening.initiator_host.as_deref(), LABEL_LIMIT)
                    .unwrap_or(caller.initiator(None).host),
                initiator_agent: label(opening.initiator_agent.as_deref(), LABEL_LIMIT)
                    .unwrap_or(caller.author().name().into()),
                mode: opening.mode.unwrap_or("chat".into()),
                agents_dir: None,
                strict_agents_dir: false,
                archived: false,
                created_ms: now_ms(),
            },
        };
        room.title = title.unwrap_or(room.title);
        let changes_project = opening.relocate && room.project != project.id;
        if changes_project || (opening.relocate && room.cwd != cwd) {
            if caller.job.is_some() {
                return Err(Error::new(ErrorKind::Forbidden, "An agent cannot move a room to another folder."));
            }
            room.cwd = cwd;
        }
        caller.set_search(&mut room, opening.search)?;
        let admitted = self.admit(&room, &opening.participants, opening.permission, caller).await?;
        let store = move |tx: &Tx| {
            tx.note_project(&project)?;
            if changes_project {
                tx.move_room(&room, &project)?;
                room.project = project.id;
            }
            if is_new { tx.create_room(&room) } else { tx.update_room(&room) }?;
            tx.add_participants(&room.id, &admitted)?;
            if let Some(cap) = opening.reply_cap {
                tx.change_relay(&room.id, |relay| relay.set_cap(cap))?;
            }
            Ok(OpenedRoom { room, is_new })
        };
        self.store.write(store).await
    }

    /// Changes a room's title or its cap on replies. This works even if the room's folder is gone.
    pub async fn amend(&self, id: RoomId, title: Option<String>, cap: Option<usize>, caller: &Caller) -> Result<()> {
        if let Some(cap) = cap {
            relay::check_cap(cap, caller)?;
        }
        let _queues_guard = self.queues.lock().await;
        let amend = move |tx: &Tx| {
            let mut room = tx.room(None, &id)?;
            room.title = label(title.as_deref(), LABEL_LIMIT).unwrap_or(room.title);
            tx.update_room(&room)?;
            if let Some(cap) = cap {
                tx.change_relay(&id, |relay| relay.set_cap(cap))?;
            }
            Ok(())
        };
        self.store.write(amend).await
    }

    /// Adds an agent, or changes its tier.
    pub async fn add(&self, room: Room, agent: String, tier: Option<Tier>, caller: &Caller) -> Result<()> {
        let id = room.id.clone();
        let present = self.store.read(move |db| db.participants(&id)).await?;
        // A participant that has been asked has a session, which cannot be resumed at another tier.
        if let Some(known) = present.into_iter().find(|known| known.agent == agent && known.identity.is_some()) {
            return self.reconfigure(room, agent, known.model, tier, caller).await;
        }
        let _queues_guard = self.queues.lock().await;
        let admitted = self.admit(&room, &[agent], tier, caller).await?;
        self.store.write(move |tx| tx.add_participants(&room.id, &admitted)).await
    }

    /// Checks that each of `agents` may take part in the room, and returns each once with its tier: `tier`, or else the
    /// one that it has, or else read-only.
    pub(super) async fn admit(
        &self,
        room: &Room,
        agents: &[String],
        tier: Option<Tier>,
        caller: &Caller,
    ) -> Result<Vec<(String, Tier)>> {
        let roster = self.roster(room, &caller.env)?;
        let id = room.id.clone();
        let present = self.store.read(move |db| db.participants(&id)).await?;
        let mut admitted: Vec<(String, Tier)> = Vec::new();
        for agent in agents {
            let tier = tier.or(participant(&present, agent).ok().map(|known| known.tier)).unwrap_or(Tier::ReadOnly);
            if let Some(job) = &caller.job {
                job.may_grant(tier)?;
            }
            let usable = Agent::find(&roster, agent, &caller.env).and_then(|agent| agent.check(tier));
            let without =
                |error: Error| error.hint(format!("To go on without `{agent}`, untick it or mention the others."));
            usable.map_err(|error| if agents.len() > 1 { without(error) } else { error })?;
            if !admitted.iter().any(|(name, _)| name == agent) {
                admitted.push((agent.clone(), tier));
            }
        }
        let joining = admitted.iter().filter(|(agent, _)| participant(&present, agent).is_err()).count();
        if present.len() + joining > PARTICIPANT_LIMIT {
            return Err(Error::invalid(format!("A room holds at most {PARTICIPANT_LIMIT} agents.")));
        }
        Ok(admitted)
    }
}

/// Refuses to reopen a room with a different value for a field that was fixed when the room was created.
fn check_reopening(room: Room, opening: &Opening) -> Result<Room> {
    for (what, asked, has) in [
        ("project id", &opening.project_label, &room.project_label),
        ("initiator host", &opening.initiator_host, &room.initiator_host),
        ("initiator agent", &opening.initiator_agent, &room.initiator_agent),
        ("mode", &opening.mode, &room.mode),
    ] {
        if label(asked.as_deref(), LABEL_LIMIT).is_some_and(|asked| asked != *has) {
            let message = format!("The room `{}` exists, and its {what} is `{has}`.", room.name);
            return Err(Error::conflict(message).hint("Leave that flag out, or choose another name."));
        }
    }
    Ok(room)
}

fn check_name(name: &str) -> Result<String> {
    let lower = name.to_lowercase();
    let is_valid = lower.len() <= 64 && is_plain_name(&lower);
    if is_valid {
        return Ok(lower);
    }
    Err(Error::invalid(format!(
        "`{name}` cannot name a room: use up to 64 letters, digits, dots, hyphens and underscores."
    ))
    .hint(format!("Try `{}`, and put the full wording in --title.", slug(Some(name)))))
}

fn slug(title: Option<&str>) -> String {
    const LIMIT: usize = 40;
    let Some(mut slug) = title.and_then(|title| text::slug(title, LIMIT + 1)) else { return "room".to_owned() };
    if slug.len() > LIMIT {
        slug.truncate(slug.rfind('-').unwrap_or(LIMIT));
    }
    slug
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_ends_with_a_whole_word() {
        assert_eq!(slug(Some("Why do we lose an order event once a week?")), "why-do-we-lose-an-order-event-once-a");
        assert_eq!(slug(Some(&"a".repeat(50))), "a".repeat(40));
    }
}
