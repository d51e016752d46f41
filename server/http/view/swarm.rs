//! Renders a swarm's tasks, workers and latest events.

use super::clock_time;
use crate::{
    model::{Result, now_ms},
    operator::swarms::{
        self,
        model::{Swarm, Task, TaskState, Worker},
    },
    store::Db,
};
use askama::Template;
use serde_json::Value;

const EVENTS_SHOWN: i64 = 40;

#[derive(Template)]
#[template(path = "parts/swarm.html")]
pub struct SwarmBoard {
    url: String,
    pub swarm: Swarm,
    /// The tasks that need a person come first, and then the claimed ones.
    tasks: Vec<(Task, TaskState)>,
    state: &'static str,
    workers: Vec<Worker>,
    /// The latest events, newest first.
    events: Vec<Value>,
}

impl SwarmBoard {
    pub fn read(db: &Db, base: &str, id: &str) -> Result<Self> {
        let swarm = swarms::find(db, id)?;
        let tasks = db.swarm_tasks(id)?;
        let state = swarms::state(&swarm, &tasks);
        let mut tasks: Vec<_> = tasks.into_iter().map(|task| (task.clone(), task.state_at(now_ms()))).collect();
        tasks.sort_by_key(|(_, state)| (!state.is_uncertain(), *state != TaskState::Claimed));
        let events = db.swarm_events(id, db.swarm_generation(id)? - EVENTS_SHOWN)?.into_iter().rev().collect();
        Ok(Self { url: format!("{base}/swarms/{id}"), workers: db.swarm_workers(id)?, swarm, tasks, state, events })
    }

    fn finished(&self) -> usize {
        let may_go_again = |task: &Task| task.state == TaskState::Failed && task.attempts < self.swarm.max_attempts;
        self.tasks.iter().filter(|(task, state)| state.is_finished() && !may_go_again(task)).count()
    }

    fn held_by(&self, worker: &Worker) -> usize {
        self.tasks
            .iter()
            .filter(|(task, state)| {
                *state == TaskState::Claimed && task.claim.iter().any(|claim| claim.worker_id == worker.worker_id)
            })
            .count()
    }

    fn badge_class(state: &TaskState) -> &'static str {
        match state {
            TaskState::Claimed => "busy",
            TaskState::Completed => "good",
            TaskState::Pending | TaskState::Cancelled => "",
            _ => "warn",
        }
    }

    fn line(event: &Value) -> String {
        let details =
            ["task_id", "worker_id", "from", "to", "artifact_id", "reason", "preview"].map(|key| event[key].as_str());
        let what = event["event"].as_str().unwrap_or_default().replace('_', " ");
        [&*what].into_iter().chain(details.into_iter().flatten()).collect::<Vec<_>>().join(" · ")
    }

    fn time(event: &Value) -> String {
        clock_time(event["at_ms"].as_i64().unwrap_or_default())
    }
}
