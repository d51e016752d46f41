//! Swarms: Convene hands out tasks to workers that it does not run, and keeps their leases. It launches nothing.

mod lease;
pub mod model;
pub mod order;
mod store;

use crate::{
    host::git,
    model::{
        Error, ErrorKind, Result,
        checked::{Digest, Id, first_fault},
        id, now_ms, privacy,
    },
    store::{Db, Store, Tx},
};
use model::{Swarm, SwarmId, Task, TaskState, Worker};
use order::{Order, Payload, Verb};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::Duration,
};

/// The most messages that a poll returns.
const POLLED_MESSAGES: u32 = 8;
/// The most claimable tasks, and the most held ones, that a poll returns.
const POLLED_TASKS: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct SwarmConfig {
    pub run_id: Id,
    pub cwd: PathBuf,
    pub tasks: Vec<TaskRequest>,
    pub project_root_sha256: Digest,
    pub roster_definition_sha256: Digest,
    pub max_attempts: usize,
}

/// An entry of the task file. It holds only the digest of the request, which Convene never sees.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskRequest {
    task_id: Id,
    request_sha256: Digest,
}

/// A swarm's id. It is made from the swarm's name and its folder, since a name is unique only within one folder.
pub fn id_of(folder: &Path, run: &Id) -> String {
    id::sha256([folder.as_os_str().as_encoded_bytes(), b"\0", run.as_bytes()].concat())[..16].to_owned()
}

/// Creates a swarm. Creating the same one again changes nothing.
pub fn create(tx: &Tx, id: String, config: SwarmConfig) -> Result<()> {
    let SwarmConfig { run_id, cwd, tasks, project_root_sha256, roster_definition_sha256, max_attempts } = config;
    first_fault([
        ((1..=1024).contains(&tasks.len()), "A swarm has from 1 to 1,024 tasks."),
        (
            tasks.iter().map(|work| &work.task_id).collect::<BTreeSet<_>>().len() == tasks.len(),
            "Two tasks have the same id.",
        ),
        ((1..=32).contains(&max_attempts), "A task can have from 1 to 32 attempts."),
    ])?;
    let project = git::project(&cwd);
    let swarm = Swarm {
        id: id.into(),
        run_id,
        project: project.id.clone(),
        project_root_sha256,
        roster_definition_sha256,
        max_attempts,
        is_closed: false,
    };
    if let Some(earlier) = tx.swarm(&swarm.id)? {
        let earlier_tasks = tx
            .swarm_tasks(&swarm.id)?
            .into_iter()
            .map(|it| TaskRequest { task_id: it.task_id, request_sha256: it.request_sha256 });
        if earlier == swarm && earlier_tasks.eq(tasks) {
            return Ok(());
        }
        return Err(Error::conflict(format!("There is another swarm named `{}` already.", swarm.run_id)));
    }
    tx.note_project(&project)?;
    tx.save_swarm(&swarm)?;
    let event =
        json!({"event": "swarm_prepared", "run_id": swarm.run_id, "tasks": tasks, "max_attempts": max_attempts});
    for TaskRequest { task_id, request_sha256 } in tasks {
        tx.save_swarm_task(
            &swarm.id,
            &Task { task_id, request_sha256, attempts: 0, state: TaskState::Pending, claim: None },
        )?;
    }
    tx.add_swarm_event(&swarm.id, (&Id::random("create"), ""), event, &Value::Null)
}

/// Executes an order exactly once, and returns its response.
pub fn execute(tx: &Tx, id: &str, order: &Order) -> Result<Value> {
    let mut swarm = find(tx, id)?;
    let id = &swarm.id.clone();
    let request = Digest::of_json(order);
    // A message id is unique only among those of one worker.
    let key = format!("{} {}", order.worker.as_deref().unwrap_or_default(), order.message_id);
    match tx.swarm_response(id, &key)? {
        Some((digest, response)) if digest == *request => return Ok(response),
        Some(_) => return Err(Error::conflict("That message id has been used for something else.")),
        None if swarm.is_closed => return Err(Error::conflict("The swarm is closed.")),
        None => order.payload.check()?,
    }
    let (event, status, mut facts) = match order.verb {
        Verb::RegisterWorker => ("worker_registered", "registered", register(tx, &swarm, &order.payload)?),
        Verb::Close => {
            if let Some(task) = tx.swarm_tasks(id)?.iter().find(|task| !task.state.is_finished()) {
                let error = Error::conflict(format!("Task {} is {}.", task.task_id, task.state_at(now_ms())));
                return Err(error.hint("Let it finish, or give it up with `convene swarm block`."));
            }
            swarm.is_closed = true;
            tx.save_swarm(&swarm)?;
            ("run_closed", "closed", json!({}))
        }
        Verb::SendMessage => ("message_posted", "posted", post(tx, id, order)?),
        Verb::Poll => return poll(tx, &swarm, &registered(tx, id, order)?.worker_id),
        Verb::Hello | Verb::Shutdown => return Err(Error::invalid("That frame is for `convene swarm stdio` itself.")),
        _ => change_task(tx, &swarm, order)?,
    };
    let mut response = facts.clone();
    response["status"] = status.into();
    response["run_id"] = json!(swarm.run_id);
    response["message_id"] = json!(order.message_id);
    facts["event"] = event.into();
    facts["message_id"] = json!(order.message_id);
    tx.add_swarm_event(id, (&key, &request), facts, &response)?;
    Ok(response)
}

fn register(tx: &Tx, swarm: &Swarm, payload: &Payload) -> Result<Value> {
    let (Some(worker_id), Some(worker_instance_id)) = (payload.worker_id.clone(), payload.worker_instance_id.clone())
    else {
        return Err(Error::invalid("A worker needs an id and an instance."));
    };
    let bound = [
        (&payload.project_root_sha256, &swarm.project_root_sha256),
        (&payload.roster_definition_sha256, &swarm.roster_definition_sha256),
    ];
    if bound.iter().any(|(given, own)| given.as_ref().is_some_and(|given| given != *own)) {
        return Err(Error::conflict("The worker has another project or roster than this swarm."));
    }
    first_fault([(
        !["coordinator", "human"].contains(&&*worker_id),
        "`coordinator` and `human` cannot name a worker.",
    )])?;
    let is_new_instance = tx
        .swarm_workers(&swarm.id)?
        .iter()
        .any(|it| it.worker_id == worker_id && it.worker_instance_id != worker_instance_id);
    let is_held = |task: &Task| {
        task.active_claim().is_some_and(|it| it.worker_id == worker_id && it.lease_expires_at_ms > now_ms())
    };
    if is_new_instance && tx.swarm_tasks(&swarm.id)?.iter().any(is_held) {
        return Err(Error::conflict(format!("Another instance of {worker_id} holds a live claim.")));
    }
    tx.save_swarm_worker(&swarm.id, &Worker { worker_id, worker_instance_id })?;
    Ok(payload.given().into())
}

fn registered(db: &Db, swarm: &SwarmId, order: &Order) -> Result<Worker> {
    let worker = db.swarm_workers(swarm)?.into_iter().find(|it| Some(&it.worker_id) == order.worker.as_ref());
    match worker.ok_or(Error::new(ErrorKind::Forbidden, "The worker is not registered in this swarm."))? {
        worker if order.instance.as_ref().is_none_or(|instance| *instance == worker.worker_instance_id) => Ok(worker),
        worker => Err(Error::conflict(format!("{} is now another instance.", worker.worker_id))),
    }
}

/// Checks a worker's message, and returns what is kept of it: only a digest, a length and a masked preview.
fn post(tx: &Tx, swarm: &SwarmId, order: &Order) -> Result<Value> {
    let Payload { from, to, reply_to, content_sha256, content_chars, preview, .. } = &order.payload;
    if from.as_ref() != Some(&registered(tx, swarm, order)?.worker_id) {
        return Err(Error::conflict("A worker writes only under its own id."));
    }
    let workers = tx.swarm_workers(swarm)?;
    if !workers
        .iter()
        .map(|it| &*it.worker_id)
        .chain(["coordinator", "human"])
        .any(|known| to.as_deref() == Some(known))
    {
        return Err(Error::new(
            ErrorKind::NotFound,
            "A message goes to a registered worker, `coordinator` or `human`.",
        ));
    }
    let preview = preview.as_deref().map(privacy::masked);
    Ok(
        json!({"from": from, "to": to, "reply_to": reply_to, "content_sha256": content_sha256, "content_chars": content_chars, "preview": preview}),
    )
}

fn change_task(tx: &Tx, swarm: &Swarm, order: &Order) -> Result<(&'static str, &'static str, Value)> {
    let payload = &order.payload;
    let unknown = |what| Error::new(ErrorKind::NotFound, format!("This swarm has no such {what}."));
    if order.worker.is_some() {
        registered(tx, &swarm.id, order)?;
    }
    let claimed = payload.claim_id.as_ref().map(|claim| tx.task_claimed_as(&swarm.id, claim)).transpose()?;
    let task_id = match (order.verb, claimed) {
        (Verb::Claim, Some(Some(_))) => return Err(Error::conflict("That claim id has been used.")),
        (Verb::Claim, _) | (_, None) => payload.task_id.as_deref().unwrap_or_default().to_owned(),
        (_, Some(task)) => task.ok_or(unknown("claim"))?,
    };
    let mut task = tx.swarm_task(&swarm.id, &task_id)?.ok_or(unknown("task"))?;
    let (event, status) = lease::apply(&mut task, order, swarm.max_attempts, now_ms())?;
    if let Some(id) = &payload.artifact_id
        && tx.swarm_has_artifact(&swarm.id, id)?
    {
        return Err(Error::conflict("That artifact id has been used."));
    }
    let mut facts = payload.given();
    facts.extend(json!(task.claim).as_object().cloned().unwrap_or_default());
    facts.extend(payload.reason.as_deref().map(|reason| ("reason".into(), privacy::masked(reason).into())));
    facts.extend([("task_id".into(), json!(task.task_id)), ("request_sha256".into(), json!(task.request_sha256))]);
    tx.save_swarm_task(&swarm.id, &task)?;
    Ok((event, status, facts.into()))
}

/// What a worker can claim, what it holds, and the latest messages for it.
fn poll(db: &Db, swarm: &Swarm, worker: &Id) -> Result<Value> {
    let tasks = db.swarm_tasks(&swarm.id)?;
    let (messages, message_count) = db.swarm_messages_to(&swarm.id, worker, POLLED_MESSAGES)?;
    let is_free =
        |it: &&Task| matches!(it.state, TaskState::Pending | TaskState::Failed) && it.attempts < swarm.max_attempts;
    let offer = |it: &Task| json!({"task_id": it.task_id, "request_sha256": it.request_sha256, "attempt": it.attempts + 1, "lease_generation": it.attempts + 1});
    let held = tasks.iter().filter(|task| task.active_claim().is_some_and(|claim| claim.worker_id == *worker));
    Ok(json!({
        "status": "polled",
        "claimable": tasks.iter().filter(is_free).take(POLLED_TASKS).map(offer).collect::<Value>(),
        "held": held.take(POLLED_TASKS).map(row).collect::<Value>(),
        "messages": messages,
        "message_count": message_count,
    }))
}

pub fn find(db: &Db, id: &str) -> Result<Swarm> {
    let unknown = Error::new(ErrorKind::NotFound, "There is no such swarm.");
    db.swarm(id)?.ok_or(unknown.hint("Use the project or the --swarm-dir that it was created with."))
}

pub fn status(db: &Db, id: &str, origin: &str) -> Result<Value> {
    let Some(swarm) = db.swarm(id)? else { return Ok(json!({"status": "missing"})) };
    let id = &swarm.id;
    let tasks = db.swarm_tasks(id)?;
    let count = |kind| db.swarm_event_count(id, kind);
    let state = state(&swarm, &tasks);
    Ok(json!({
        "status": state, "run_id": swarm.run_id, "project_root_sha256": swarm.project_root_sha256,
        "roster_definition_sha256": swarm.roster_definition_sha256, "max_attempts": swarm.max_attempts,
        "generation": db.swarm_generation(id)?, "tasks": tasks.iter().map(row).collect::<Value>(),
        "worker_count": db.swarm_workers(id)?.len(), "message_count": count("message_posted")?,
        "artifact_count": count("artifact_published")?, "uncertain_spend": state == "uncertain_spend", "torn_tail": false,
        "url": format!("{origin}/swarms/{id}"),
    }))
}

pub fn state(swarm: &Swarm, tasks: &[Task]) -> &'static str {
    if swarm.is_closed {
        "closed"
    } else if tasks.iter().any(|task| task.state_at(now_ms()).is_uncertain()) {
        "uncertain_spend"
    } else if tasks.iter().all(|task| task.state.is_finished()) {
        "completed"
    } else if tasks.iter().all(|task| task.attempts == 0) {
        "prepared"
    } else {
        "running"
    }
}

fn row(task: &Task) -> Value {
    let mut row = json!({"task_id": task.task_id, "request_sha256": task.request_sha256, "status": task.state_at(now_ms()), "attempts": task.attempts});
    if let Some(claim) = task.active_claim() {
        row["active_claim"] = json!(claim);
    }
    row
}

/// Runs for as long as the server does, and adds a journal event whenever a lease expires. An expiry changes nothing in
/// the store, so open pages would otherwise not update.
pub async fn announce_expiries(store: Store) {
    let mut changes = store.changes();
    let mut seen_ms = now_ms();
    loop {
        changes.mark_unchanged();
        let check_leases = async {
            let now = now_ms();
            if store.read(move |db| db.next_lease_end(seen_ms)).await?.is_some_and(|ms| ms <= now) {
                store.write_unsynced(move |tx| tx.touch_swarms_expiring(seen_ms, now)).await?;
            }
            seen_ms = now;
            store.read(move |db| db.next_lease_end(now)).await
        };
        let next = check_leases.await.unwrap_or_else(|error| {
            tracing::warn!("could not look at the leases: {error}");
            None
        });
        let wait_ms = next.map_or(u64::MAX, |ms| (ms - now_ms()).max(0).cast_unsigned());
        let _ = tokio::time::timeout(Duration::from_millis(wait_ms), changes.changed()).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
