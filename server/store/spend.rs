//! Budgets, what launched turns have used, and which logins are on extra usage.

use super::{
    Db, Tx,
    sql::{json, optional_json},
};
use crate::model::{
    Result,
    budget::Budget,
    charge::Charge,
    id::TurnId,
    room::{EventKind, Message},
    spend::{Launch, Spend},
    turn::Usage,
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
                          progress ->> 'usage' AS usage, progress ->> 'list_price_usd' AS list_price_usd,
                          coalesce(progress -> '$.billing.source', receipt -> '$.billing.source') AS source
                   FROM turns JOIN projects ON projects.id = project WHERE started_ms >= ?";
        self.all(sql, [ms], |row| {
            let usage: Option<Usage> = optional_json(row, "usage")?;
            Ok(Launch {
                at_ms: row.get("started_ms")?,
                project: row.get("name")?,
                agent: row.get("agent")?,
                model: row.get("model")?,
                tokens: usage.as_ref().map(|usage| usage.tokens),
                charge: Charge {
                    source: json(row, "source")?,
                    cost_usd: usage.and_then(|usage| usage.cost_usd),
                    list_price_usd: row.get("list_price_usd")?,
                },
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
        let mut spend = self.tally(room)?.spend();
        for turn in self.owed(room)?.iter().filter_map(Message::turn).filter(|turn| turn.started_ms.is_some()) {
            spend.add(None, turn.charge(), turn.ending.is_some());
        }
        Ok(spend)
    }

    /// When the account's plan is expected to cover it again, if it is on extra usage now.
    pub fn extra_usage_until(&self, account: &str, now_ms: i64) -> Result<Option<i64>> {
        let sql = "SELECT until_ms FROM extra_usage WHERE account = ? AND until_ms > ?";
        self.first(sql, params![account, now_ms], |row| row.get(0))
    }

    /// The room that is waiting for this turn's answer.
    pub fn room_awaiting(&self, turn: &TurnId) -> Result<Option<String>> {
        self.first("SELECT room FROM messages WHERE turn = ? AND posted IS NULL", [turn], |row| row.get(0))
    }
}

impl Tx<'_> {
    pub fn note_extra_usage(&self, account: &str, seen_ms: i64, until_ms: i64) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO extra_usage (account, seen_ms, until_ms) VALUES (?, ?, ?)";
        self.run(sql, params![account, seen_ms, until_ms]).map(drop)
    }

    /// The plan covered a turn that began at `started_ms`, which outdates whatever was seen before then.
    pub fn clear_extra_usage(&self, account: &str, started_ms: i64) -> Result<()> {
        self.run("DELETE FROM extra_usage WHERE account = ? AND seen_ms <= ?", params![account, started_ms]).map(drop)
    }

    pub fn set_budget(&self, room: Option<&str>, budget: Budget) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO budgets (scope, turns, usd) VALUES (?, ?, ?)";
        self.run(sql, params![room.unwrap_or(DAY), budget.turns, budget.usd])?;
        room.map_or(Ok(()), |room| self.record_in_room(EventKind::SessionChanged, room, None).map(drop))
    }
}
