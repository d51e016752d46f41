//! Starts a subagent: `ask_*`, `spawn_*` and `dispatch`.

use super::{
    access::{Access, Manner, OWN_PARAMETERS},
    has_room,
    model::{Notes, State, Subagent, is_job_name},
};
use crate::{
    bridge::{Bridge, Member, Pending, Reply, forbidden, sessions::is_session_name},
    host::{files, git},
    jobs::model::{Checkout, Spec},
    model::{Effort, Error, ErrorKind, Result, Tier, id, mail::Host, remote::Remote, text},
    runtime::{self, Agent},
    store::Tx,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::{path::PathBuf, sync::Arc, time::Duration};

const DAY_SEC: u64 = 86_400;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Task {
    /// Complete in itself
    #[schemars(length(min = 1))]
    prompt: String,
    /// 3 to 7 words
    #[schemars(length(min = 1, max = 80))]
    title: Option<String>,
    /// Continues that session
    session_id: Option<String>,
    /// A paired machine to run on; cwd is then a whole path there
    #[schemars(length(min = 1, max = 64))]
    host: Option<String>,
    cwd: Option<PathBuf>,
    #[schemars(range(min = 10, max = 86_400))]
    timeout_sec: Option<u64>,
    /// Edit in a git worktree of its own
    #[serde(default)]
    worktree: bool,
    /// MCP tools that it may call unasked, as server.tool with *
    #[serde(default)]
    #[schemars(length(max = 50), inner(length(min = 1, max = 200)))]
    allow_tools: Vec<String>,
    /// Other sessions or jobs that it may write to
    #[serde(default)]
    #[schemars(length(max = 20))]
    send_to: Vec<String>,
    #[serde(default)]
    notes: Notes,
    #[serde(flatten)]
    manner: Manner,
}

#[derive(Deserialize, JsonSchema)]
pub struct Assignment {
    agent: String,
    #[schemars(length(min = 1))]
    prompt: String,
    #[schemars(length(min = 1, max = 80))]
    title: Option<String>,
    /// By default, what its file gives it
    access: Option<Access>,
    #[serde(default)]
    worktree: bool,
    model: Option<String>,
    cwd: Option<PathBuf>,
    #[schemars(range(min = 10, max = 86_400))]
    timeout_sec: Option<u64>,
}

/// Makes the schema of a [`Task`] that of one tool.
pub fn narrow(schema: &mut Value, target: Host, waits: bool) {
    let Some(parameters) = schema["properties"].as_object_mut() else { return };
    parameters.retain(|name, _| !OWN_PARAMETERS.iter().any(|(vendor, own)| own == name && *vendor != target));
    if waits {
        parameters.values_mut().filter_map(Value::as_object_mut).for_each(|it| drop(it.shift_remove("description")));
    }
}

impl Bridge {
    pub(in crate::bridge) async fn delegate(
        self: Arc<Self>,
        member: Member,
        target: Host,
        waits: bool,
        mut task: Task,
    ) -> Result<Reply> {
        let is_session = member.job.is_none();
        let mut manner =
            std::mem::take(&mut task.manner).or_defaults(target, &member.settings, is_session && !task.worktree);
        if is_session && target != Host::Antigravity && task.host.is_none() {
            task.allow_tools.extend(member.settings.auto_approve_tools.iter().cloned());
        }
        let mut job = self.draft(&member, target, waits, task).await?;
        if job.spec.worktree.is_some() || job.spec.options.remote.iter().any(|remote| remote.worktree.is_some()) {
            manner.access.get_or_insert(Access::Edit);
        }
        (job.spec.agent, job.spec.cli) = (target.to_string(), Some(target.backend()));
        job.spec.options.effort.get_or_insert(Effort::None);
        manner.apply(&mut job)?;
        if target == Host::Antigravity && job.tier != Tier::Yolo {
            let error = Error::new(ErrorKind::PermissionUnsupported, "Nothing can hold agy to read, ask or edit.");
            return Err(error.hint("If the user accepts that, pass `bypass_permissions: true`."));
        }
        self.admit(member, job, waits).await
    }

    pub(in crate::bridge) async fn dispatch(self: Arc<Self>, member: Member, it: Assignment) -> Result<Reply> {
        let Assignment { agent, prompt, title, access, worktree, model, cwd, timeout_sec } = it;
        let folder = folder(&member, cwd)?;
        let found =
            Agent::find(&runtime::roster(&Default::default(), &folder, &member.env, &self.home)?, &agent, &member.env)?;
        let task = Task { prompt, title, worktree, cwd: Some(folder), timeout_sec, ..Task::default() };
        let mut job = self.draft(&member, Host::of_backend(found.backend.name()), false, task).await?;
        job.spec.agent = agent;
        job.tier = found.definition.tier();
        let mut manner = Manner::default();
        (manner.model, manner.access) = (model, access);
        manner.apply(&mut job)?;
        self.admit(member, job, false).await
    }

    async fn draft(&self, member: &Member, agent: Host, waits: bool, task: Task) -> Result<Subagent> {
        let Task {
            prompt, title, session_id, host, mut cwd, timeout_sec, worktree, allow_tools, send_to, notes, ..
        } = task;
        let remote = host.map(|host| host.parse::<Remote>()?.at(cwd.take())).transpose()?;
        if remote.is_some() && (!send_to.is_empty() || !matches!(notes, Notes::None)) {
            return Err(Error::invalid(
                "A job on another machine has no `send`, so `send_to` and `notes` cannot apply.",
            ));
        }
        if let Some(name) = send_to.iter().find(|name| !is_session_name(name) && !is_job_name(name)) {
            return Err(Error::invalid(format!(
                "`send_to` takes exact names of sessions and jobs, and `{}` is none.",
                text::head(name, 80)
            )));
        }
        if let Some(own) = member.subagent() {
            if session_id.is_some() {
                return Err(forbidden("A job continues its own jobs with `message_subagent`, and no other session."));
            }
            if let Some(name) = send_to.iter().find(|name| !own.send_to.contains(name)) {
                return Err(forbidden(format!("You have no grant for {name}, so you cannot give one.")));
            }
        }
        let mut spec = Spec { worktree: worktree.then_some(Checkout::New(None)), ..Spec::default() };
        let session = session_id.clone().unwrap_or_default();
        let earlier = self.store.read(move |db| db.latest_job_in_session(&session)).await?;
        if earlier.as_ref().is_some_and(|job| !job.has_ended) {
            return Err(Error::conflict("That session is at work.").hint("`message_subagent` steers it."));
        }
        match earlier.filter(|_| cwd.is_none()) {
            Some(earlier) => {
                spec.worktree = earlier.worktree.map(|it| Checkout::Existing(it.id)).or(spec.worktree);
                (spec.cwd, spec.options.model) = (earlier.spec.cwd, earlier.spec.options.model);
                spec.options.remote = earlier.spec.options.remote;
            }
            None => spec.cwd = folder(member, cwd)?,
        }
        match remote {
            Some(remote)
                if remote.cwd.is_some() || spec.options.remote.as_ref().is_none_or(|was| was.host != remote.host) =>
            {
                spec.place_on(remote)
            }
            _ if spec.options.remote.is_some() => spec.worktree = None,
            _ => {}
        }
        spec.options.timeout = Duration::from_secs(timeout_sec.unwrap_or(if waits { 3600 } else { DAY_SEC }));
        (spec.resume, spec.options.allow_tools, spec.second_turns.no_repair) = (session_id, allow_tools, true);
        Ok(Subagent {
            name: format!("{agent}-{}-{}", if waits { "ask" } else { "job" }, id::random_hex::<4>()),
            agent,
            title: text::label(title.as_deref(), 80).unwrap_or_else(|| text::title(&prompt)),
            project: member.project.clone(),
            supervisor: member.name.clone(),
            former: Vec::new(),
            root: member.subagent().map_or(&member.name, |own| &own.root).clone(),
            depth: member.subagent().map_or(0, |own| own.depth) + 1,
            state: State::Queued,
            spec,
            tier: Tier::ReadOnly,
            notes,
            send_to,
            reported: None,
            prompt: Some(prompt),
            owes_answer: false,
            progress: None,
            report: None,
            outcome: None,
        })
    }

    async fn admit(self: Arc<Self>, member: Member, mut job: Subagent, waits: bool) -> Result<Reply> {
        self.validate(&member, &job, job.prompt.clone().unwrap_or_default())?;
        // A job that waited for a place which its own supervisor holds would wait for ever.
        let (may_queue, limit) = (!waits && member.job.is_none(), member.settings.max_jobs);
        let project = git::project(&job.spec.cwd);
        let store = move |tx: &Tx| {
            match has_room(tx, &job.root, limit)? {
                true => job.state = State::Running,
                false if may_queue => {}
                false => {
                    return Err(Error::conflict("As many jobs are running as may.").hint("Wait for one to end."));
                }
            }
            tx.note_project(&project)?;
            tx.save_subagent(&job).map(|()| job)
        };
        let job = self.store.write(store).await?;
        let text = match self.set_going(&job, member).await? {
            _ if waits => return Ok(Reply::later(Pending::Answer { job: job.name })),
            Some(id) => format!("Started {} (“{}”): {}/jobs/{id}", job.name, job.title, self.origin),
            None => format!("Queued {} (“{}”). It starts when another job ends.", job.name, job.title),
        };
        Ok(format!("{text}\nAccess: {}. Its report will come as mail.", job.access()).into())
    }
}

fn folder(member: &Member, cwd: Option<PathBuf>) -> Result<PathBuf> {
    files::existing_folder(&member.cwd.join(cwd.unwrap_or_default()), "working folder")
}
