//! Budgets, and what launched turns have used.

use super::{Db, Tx, sql::optional_json};
use crate::model::{
    Result,
    budget::Budget,
    id::TurnId,
    room::{EventKind, Message},
    spend::{Launch, Spend},
};
use rusqlite::params;

const DAY: &str = "day";

impl Db<'_> {
    /// Of a room, or else of each day.
    pub fn budget(&self, room: Option<&str>) -> Result<Budget> {
        let read = |row: &rusqlite::Row| Ok(Budget { turns: row.get(0)?, usd: row.get(1)? });
        Ok(self
            .first("SELECT turns, usd FROM budgets WHERE scope = ?", [room.unwrap_or(DAY)], read)?
            .unwrap_or_default())
    }

    pub fn launches_since(&self, ms: i64) -> Result<Vec<Launch>> {
        let sql = "SELECT started_ms, name, receipt ->> 'agent' AS agent, ending IS NOT NULL AS has_ended,
                          coalesce(progress ->> 'served_model', receipt ->> 'backend' || ', model unverified') AS model,
                          progress ->> 'usage' AS usage
                   FROM turns JOIN projects ON projects.id = project WHERE started_ms >= ?";
        self.all(sql, [ms], |row| {
            Ok(Launch {
                at_ms: row.get("started_ms")?,
                project: row.get("name")?,
                agent: row.get("agent")?,
                model: row.get("model")?,
                usage: optional_json(row, "usage")?,
                has_ended: row.get("has_ended")?,
            })
        })
    }

    /// The turns and their cost, and nothing else: every launch under a daily budget asks, and an index holds those.
    pub fn spent_since(&self, ms: i64) -> Result<Spend> {
        let sql = "SELECT count(*), sum(progress ->> '$.usage.cost_usd') FROM turns WHERE started_ms >= ?";
        let (turns, cost_usd): (u32, _) = self.first(sql, [ms], |row| row.try_into())?.unwrap_or_default();
        Ok(Spend { turns: turns as usize, cost_usd, ..Spend::default() })
    }

    /// Live turns included.
    pub fn spent_in(&self, room: &str) -> Result<Spend> {
        let (tally, mut spend) = (self.tally(room)?, Spend::of(self.owed(room)?.iter().filter_map(Message::turn)));
        spend.turns += tally.turns as usize;
        spend.unpriced_turns += tally.unpriced_turns as usize;
        spend.cost_usd = spend.cost_usd.into_iter().chain(tally.cost_usd).reduce(|a, b| a + b);
        Ok(Spend { tokens: None, ..spend })
    }

    /// The room that is waiting for this turn's answer.
    pub fn room_awaiting(&self, turn: &TurnId) -> Result<Option<String>> {
        self.first("SELECT room FROM messages WHERE turn = ? AND posted IS NULL", [turn], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn set_budget(&self, room: Option<&str>, budget: Budget) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO budgets (scope, turns, usd) VALUES (?, ?, ?)";
        self.run(sql, params![room.unwrap_or(DAY), budget.turns, budget.usd])?;
        room.map_or(Ok(()), |room| self.record_in_room(EventKind::SessionChanged, room, None).map(drop))
    }
}
