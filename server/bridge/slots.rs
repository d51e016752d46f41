//! Resource slots: a voluntary queue for things that only so many may use at once.

use super::{Bridge, Member, Origin, Reply, Settings, store::slots::Slot, tools::Nothing};
use crate::{
    backends,
    host::platform,
    model::{Env, Error, Result, mail::Host, now_ms},
    runtime::TurnHandle,
    store::Tx,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

const HOLD_MS: i64 = 6 * 3600 * 1000;
/// A place in the queue lapses unless its command keeps asking.
const QUEUE_MS: i64 = 10_000;

#[derive(Serialize, Deserialize)]
pub struct SlotRequest {
    pub verb: SlotVerb,
    pub env: Env,
}

#[derive(Clone, Serialize, Deserialize, clap::Subcommand)]
pub enum SlotVerb {
    /// Wait for a slot, and hold it until it is released or its owner ends
    Acquire {
        /// A name in `resource_slots`
        resource: String,
    },
    /// Give a slot back
    Release {
        /// A name in `resource_slots`
        resource: String,
    },
    /// Hold a slot for six hours from now
    Renew {
        /// A name in `resource_slots`
        resource: String,
    },
    /// Show who holds each slot, and who waits
    Status,
}

impl Bridge {
    /// For the command that runs as process `pid`. It never waits: a command that finds no slot free asks again.
    pub async fn slot(
        &self,
        SlotRequest { verb, env }: SlotRequest,
        pid: i32,
        turn: Option<Arc<TurnHandle>>,
    ) -> Result<Value> {
        let capacities = Settings::load(&self.home, turn.as_ref().map_or(&env, |live| live.env()), Host::Other, None)?
            .resource_slots;
        let (SlotVerb::Acquire { resource } | SlotVerb::Release { resource } | SlotVerb::Renew { resource }) =
            verb.clone()
        else {
            return Ok(json!({"capacities": capacities, "entries": self.store.write_unsynced(living).await?}));
        };
        let capacity = *capacities.get(&resource).ok_or_else(|| {
            Error::invalid(format!("There is no resource `{resource}`."))
                .hint(format!("Give it a capacity under [bridge.resource_slots] in {}.", self.home.config().display()))
        })?;
        let (id, pid, lasts_ms) = match turn {
            Some(live) => {
                (live.subagent.clone().unwrap_or(live.id.to_string()), live.warden().unwrap_or(pid), i64::MAX / 2)
            }
            None => {
                self.owner_of(&env, pid).map_or((format!("pid-{pid}"), pid, HOLD_MS), |(id, pid)| (id, pid, HOLD_MS))
            }
        };
        let change = move |tx: &Tx| {
            let mut queue = living(tx)?;
            queue.retain(|slot| slot.resource == resource);
            let own = queue.iter().find(|slot| slot.id == id).cloned();
            let is_ahead =
                |it: &&Slot| it.id != id && (it.held || own.as_ref().is_none_or(|own| it.ticket < own.ticket));
            let held = own.as_ref().is_some_and(|own| own.held) || queue.iter().filter(is_ahead).count() < capacity;
            match verb {
                SlotVerb::Release { .. } => {
                    own.iter().try_for_each(|slot| tx.remove_slot(slot))?;
                    return Ok(json!({"resource": resource, "released": own.is_some()}));
                }
                SlotVerb::Renew { .. } if own.as_ref().is_none_or(|own| !own.held) => {
                    return Err(Error::conflict(format!("You hold no slot of `{resource}`.")));
                }
                _ => {}
            }
            let (ticket, expires_at) =
                (own.as_ref().map_or(0, |own| own.ticket), now_ms() + if held { lasts_ms } else { QUEUE_MS });
            let expires_at = expires_at.min(jiff::Timestamp::MAX.as_millisecond());
            if held || own.is_none_or(|own| own.expires_at < now_ms() + QUEUE_MS / 2) {
                tx.save_slot(&Slot { resource: resource.clone(), id: id.clone(), pid, ticket, held, expires_at })?;
            }
            Ok(json!(tx.slots()?.into_iter().find(|slot| slot.resource == resource && slot.id == id)))
        };
        self.store.write(change).await
    }

    /// Whoever the environment names, else the session that ran the command, since its shell ends at once, else the shell.
    fn owner_of(&self, env: &Env, pid: i32) -> Option<(String, i32)> {
        let named_pid = env.get("AGENT_BRIDGE_SLOT_PID").and_then(|pid| pid.parse().ok());
        let host = backends::caller(env).map(|cli| Origin {
            agent: Host::of_backend(cli.program),
            session: None,
            is_headless: false,
        });
        let session = host.and_then(|host| self.session_behind(&host, pid)).filter(|_| named_pid.is_none());
        let pid =
            named_pid.or(session.as_ref().and_then(|it| it.host_pid)).or(platform::ancestors(pid).get(1).copied())?;
        let id = env.get("AGENT_BRIDGE_SLOT_OWNER").map(String::from).or(session.map(|it| it.peer.name));
        Some((id.unwrap_or(format!("pid-{pid}")), pid))
    }

    pub(super) async fn resource_slots(self: Arc<Self>, member: Member, _: Nothing) -> Result<Reply> {
        let slots = self.store.write_unsynced(living).await?;
        let of = |resource: &String, held| {
            slots.iter().filter(|it| it.resource == *resource && it.held == held).collect::<Vec<_>>()
        };
        let rows = member.settings.resource_slots.iter().map(|(resource, capacity)| {
            json!({"resource": resource, "capacity": capacity, "held": of(resource, true), "waiting": of(resource, false)})
        });
        Ok(rows.collect::<Value>().into())
    }
}

/// Removes the claims that have lapsed, or whose owner has ended.
fn living(tx: &Tx) -> Result<Vec<Slot>> {
    let (living, over): (Vec<_>, Vec<_>) =
        tx.slots()?.into_iter().partition(|it| it.expires_at > now_ms() && platform::is_running(it.pid));
    over.iter().try_for_each(|slot| tx.remove_slot(slot)).map(|()| living)
}
