//! The SQL of swarms, and of their tasks, workers and events.

use super::model::{Swarm, SwarmId, Task, Worker};
use crate::{
    model::{Result, event::EventKind, now_ms},
    store::{
        Db, Tx,
        sql::{Json, json},
    },
};
use rusqlite::params;
use serde_json::Value;

impl Db<'_> {
    pub(super) fn swarm(&self, id: &str) -> Result<Option<Swarm>> {
        self.first("SELECT record FROM swarms WHERE id = ?", [id], |row| json(row, "record"))
    }

    /// A swarm's tasks, in the order of its task file.
    pub fn swarm_tasks(&self, swarm: &str) -> Result<Vec<Task>> {
        self.all("SELECT record FROM swarm_tasks WHERE swarm = ? ORDER BY rowid", [swarm], |row| json(row, "record"))
    }

    pub(super) fn swarm_task(&self, swarm: &SwarmId, id: &str) -> Result<Option<Task>> {
        self.first("SELECT record FROM swarm_tasks WHERE swarm = ? AND id = ?", params![swarm, id], |row| {
            json(row, "record")
        })
    }

    /// The id of the task that a claim was for, whether or not that claim still stands.
    pub(super) fn task_claimed_as(&self, swarm: &SwarmId, claim: &str) -> Result<Option<String>> {
        let sql = "SELECT task FROM swarm_events WHERE swarm = ? AND claim = ?";
        self.first(sql, params![swarm, claim], |row| row.get(0))
    }

    pub fn swarm_workers(&self, swarm: &str) -> Result<Vec<Worker>> {
        self.all("SELECT record FROM swarm_workers WHERE swarm = ? ORDER BY id", [swarm], |row| json(row, "record"))
    }

    pub fn swarm_events(&self, swarm: &str, after: i64) -> Result<Vec<Value>> {
        let sql = "SELECT record FROM swarm_events WHERE swarm = ? AND seq > ? ORDER BY seq";
        self.all(sql, params![swarm, after], |row| json(row, "record"))
    }

    pub(super) fn swarm_event_count(&self, swarm: &SwarmId, kind: &str) -> Result<u32> {
        self.value("SELECT count(*) FROM swarm_events WHERE swarm = ? AND kind = ?", params![swarm, kind])
    }

    pub(super) fn swarm_has_artifact(&self, swarm: &SwarmId, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM swarm_events WHERE swarm = ? AND artifact = ?)";
        self.value(sql, params![swarm, id])
    }

    /// A worker's latest `limit` messages, oldest first, and how many it has in all.
    pub(super) fn swarm_messages_to(&self, swarm: &SwarmId, worker: &str, limit: u32) -> Result<(Vec<Value>, u32)> {
        let theirs = "FROM swarm_events WHERE swarm = ? AND recipient = ?";
        let sql = format!("SELECT record FROM (SELECT seq, record {theirs} ORDER BY seq DESC LIMIT ?) ORDER BY seq");
        let latest = self.all(&sql, params![swarm, worker, limit], |row| json(row, "record"))?;
        Ok((latest, self.value(&format!("SELECT count(*) {theirs}"), params![swarm, worker])?))
    }

    /// How many events a swarm has.
    pub fn swarm_generation(&self, swarm: &str) -> Result<i64> {
        self.value("SELECT coalesce(max(seq), 0) FROM swarm_events WHERE swarm = ?", [swarm])
    }

    /// The digest of the request that had this id, and its response.
    pub(super) fn swarm_response(&self, swarm: &SwarmId, message: &str) -> Result<Option<(String, Value)>> {
        let sql = "SELECT request, response FROM swarm_events WHERE swarm = ? AND message_id = ?";
        self.first(sql, params![swarm, message], |row| Ok((row.get(0)?, json(row, "response")?)))
    }

    /// When the next lease runs out, after `ms`.
    pub(super) fn next_lease_end(&self, ms: i64) -> Result<Option<i64>> {
        self.value("SELECT min(uncertain_ms) FROM swarm_tasks WHERE uncertain_ms > ?", [ms])
    }
}

impl Tx<'_> {
    pub(super) fn save_swarm(&self, swarm: &Swarm) -> Result<()> {
        let sql = "INSERT INTO swarms (id, project, record, created_ms) VALUES (?, ?, ?3, ?) ON CONFLICT DO UPDATE SET record = ?3";
        self.run(sql, params![swarm.id, swarm.project, Json(swarm), now_ms()]).map(drop)
    }

    pub(super) fn save_swarm_task(&self, swarm: &SwarmId, task: &Task) -> Result<()> {
        let sql = "INSERT INTO swarm_tasks (swarm, id, record, uncertain_ms) VALUES (?, ?, ?3, ?4)
                   ON CONFLICT DO UPDATE SET record = ?3, uncertain_ms = ?4";
        self.run(sql, params![swarm, &*task.task_id, Json(task), task.uncertain_ms()]).map(drop)
    }

    pub(super) fn save_swarm_worker(&self, swarm: &SwarmId, worker: &Worker) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO swarm_workers (swarm, id, record) VALUES (?, ?, ?)";
        self.run(sql, params![swarm, &*worker.worker_id, Json(worker)]).map(drop)
    }

    pub(super) fn add_swarm_event(
        &self,
        swarm: &SwarmId,
        (message, request): (&str, &str),
        mut event: Value,
        response: &Value,
    ) -> Result<()> {
        let seq = self.swarm_generation(swarm)? + 1;
        event["seq"] = seq.into();
        event["at_ms"] = now_ms().into();
        self.run(
            "INSERT INTO swarm_events (swarm, seq, message_id, request, record, response,
                                       kind, task, claim, artifact, recipient)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                swarm,
                seq,
                message,
                request,
                Json(&event),
                Json(response),
                event["event"].as_str(),
                event["task_id"].as_str(),
                event["claim_id"].as_str(),
                event["artifact_id"].as_str(),
                event["to"].as_str(),
            ],
        )?;
        self.touch_swarm(swarm)
    }

    pub(super) fn touch_swarms_expiring(&self, after_ms: i64, by_ms: i64) -> Result<()> {
        let sql = "SELECT DISTINCT swarm FROM swarm_tasks WHERE uncertain_ms > ? AND uncertain_ms <= ?";
        let swarms: Vec<SwarmId> = self.all(sql, [after_ms, by_ms], |row| row.get(0))?;
        for swarm in &swarms {
            self.touch_swarm(swarm)?;
        }
        Ok(())
    }

    pub(super) fn touch_swarm(&self, swarm: &SwarmId) -> Result<()> {
        self.record_about(EventKind::SwarmChanged, swarm)
    }
}
