//! Swarms, with their tasks, workers and events.

use super::{
    Db, Tx,
    sql::{Json, json},
};
use crate::model::{
    Result, now_ms,
    room::EventKind,
    swarm::{Swarm, Task, Worker},
};
use rusqlite::params;
use serde_json::Value;

impl Db<'_> {
    pub fn swarm(&self, id: &str) -> Result<Option<Swarm>> {
        self.first("SELECT record FROM swarms WHERE id = ?", [id], |row| json(row, "record"))
    }

    /// In the order of its task file.
    pub fn swarm_tasks(&self, swarm: &str) -> Result<Vec<Task>> {
        self.all("SELECT record FROM swarm_tasks WHERE swarm = ? ORDER BY rowid", [swarm], |row| json(row, "record"))
    }

    pub fn swarm_task(&self, swarm: &str, id: &str) -> Result<Option<Task>> {
        self.first("SELECT record FROM swarm_tasks WHERE swarm = ? AND id = ?", [swarm, id], |row| json(row, "record"))
    }

    /// Whether or not that claim still stands.
    pub fn task_claimed_as(&self, swarm: &str, claim: &str) -> Result<Option<String>> {
        let sql = "SELECT record ->> 'task_id' FROM swarm_events WHERE swarm = ? AND record ->> 'claim_id' = ?";
        self.first(sql, [swarm, claim], |row| row.get(0))
    }

    pub fn swarm_workers(&self, swarm: &str) -> Result<Vec<Worker>> {
        self.all("SELECT record FROM swarm_workers WHERE swarm = ? ORDER BY id", [swarm], |row| json(row, "record"))
    }

    pub fn swarm_events(&self, swarm: &str, after: i64) -> Result<Vec<Value>> {
        let sql = "SELECT record FROM swarm_events WHERE swarm = ? AND seq > ? ORDER BY seq";
        self.all(sql, params![swarm, after], |row| json(row, "record"))
    }

    pub fn swarm_events_of_kind(&self, swarm: &str, kind: &str) -> Result<Vec<Value>> {
        let sql = "SELECT record FROM swarm_events WHERE swarm = ? AND record ->> 'event' = ? ORDER BY seq";
        self.all(sql, [swarm, kind], |row| json(row, "record"))
    }

    /// How many events it has.
    pub fn swarm_generation(&self, swarm: &str) -> Result<i64> {
        self.value("SELECT coalesce(max(seq), 0) FROM swarm_events WHERE swarm = ?", [swarm])
    }

    /// The digest of the request that had this id, and its response.
    pub fn swarm_response(&self, swarm: &str, message: &str) -> Result<Option<(String, Value)>> {
        let sql = "SELECT request, response FROM swarm_events WHERE swarm = ? AND message_id = ?";
        self.first(sql, [swarm, message], |row| Ok((row.get(0)?, json(row, "response")?)))
    }

    /// The next lease to run out after `ms`, and its swarm.
    pub fn next_lease_end(&self, ms: i64) -> Result<Option<(i64, String)>> {
        let sql = "SELECT uncertain_ms, swarm FROM swarm_tasks WHERE uncertain_ms > ? ORDER BY 1 LIMIT 1";
        self.first(sql, [ms], |row| row.try_into())
    }
}

impl Tx<'_> {
    pub fn save_swarm(&self, swarm: &Swarm) -> Result<()> {
        let sql = "INSERT INTO swarms (id, project, record, created_ms) VALUES (?, ?, ?3, ?) ON CONFLICT DO UPDATE SET record = ?3";
        self.run(sql, params![swarm.id, swarm.project, Json(swarm), now_ms()]).map(drop)
    }

    pub fn save_swarm_task(&self, swarm: &str, task: &Task) -> Result<()> {
        let sql = "INSERT INTO swarm_tasks (swarm, id, record, uncertain_ms) VALUES (?, ?, ?3, ?4)
                   ON CONFLICT DO UPDATE SET record = ?3, uncertain_ms = ?4";
        self.run(sql, params![swarm, &*task.task_id, Json(task), task.uncertain_ms()]).map(drop)
    }

    pub fn save_swarm_worker(&self, swarm: &str, worker: &Worker) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO swarm_workers (swarm, id, record) VALUES (?, ?, ?)";
        self.run(sql, params![swarm, &*worker.worker_id, Json(worker)]).map(drop)
    }

    pub fn add_swarm_event(
        &self,
        swarm: &str,
        (message, request): (&str, &str),
        mut event: Value,
        response: &Value,
    ) -> Result<()> {
        let seq = self.swarm_generation(swarm)? + 1;
        (event["seq"], event["at_ms"]) = (seq.into(), now_ms().into());
        let sql =
            "INSERT INTO swarm_events (swarm, seq, message_id, request, record, response) VALUES (?, ?, ?, ?, ?, ?)";
        self.run(sql, params![swarm, seq, message, request, Json(event), Json(response)])?;
        self.touch_swarm(swarm)
    }

    pub fn touch_swarm(&self, swarm: &str) -> Result<()> {
        self.record_about(EventKind::SwarmChanged, swarm)
    }
}
