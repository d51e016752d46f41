//! The bridge: sessions of the user's CLIs write to each other, and start and supervise jobs, through MCP tools.
//!
//! A session is present for as long as its front is attached. Everything else is in the store.

mod conversation;
mod decisions;
mod envelope;
mod errands;
mod files;
mod history;
mod hooks;
mod hops;
mod inbox;
mod nested;
mod overview;
mod pages;
mod portions;
pub mod question_model;
mod questions;
mod route;
mod schema;
mod send;
mod sessions;
mod settings;
mod slots;
pub mod store;
pub mod subagents;
pub mod tools;
mod transcripts;
mod vendors;

pub use sessions::{Hello, Origin, Session};
pub use slots::{SlotRequest, SlotVerb};

use crate::{
    backends::hosts::Capacity,
    councils::Councils,
    deliberations::Deliberations,
    host::{Home, lock},
    jobs::Jobs,
    model::{
        Env, Error, ErrorKind, Result,
        mail::{Filter, Host, Kind, Mail, OWNER, Peer},
        now_ms,
    },
    network::Network,
    rooms::Rooms,
    runtime::{Caller, Environments, Runtime, TurnHandle},
    store::Store,
};
use serde::{Deserialize, Serialize};
use settings::Settings;
use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
    time::Instant,
};
use subagents::model::{Subagent, is_job_name};
use tokio_util::sync::CancellationToken;

/// What the bridge is built on.
pub struct Parts {
    pub home: Home,
    pub store: Store,
    pub runtime: Runtime,
    pub jobs: Arc<Jobs>,
    pub rooms: Arc<Rooms>,
    pub councils: Arc<Councils>,
    pub deliberations: Arc<Deliberations>,
    pub network: Arc<Network>,
    pub environments: Environments,
    pub origin: String,
}

pub struct Bridge {
    parts: Parts,
    started: Instant,
    /// In the order that they came. The first of a project is its main one.
    sessions: Mutex<Vec<Session>>,
    /// Held from choosing a name until it is taken.
    naming: tokio::sync::Mutex<()>,
    /// Held while the owner resumes a job, so that a second click finds the job that the first one started.
    resuming: tokio::sync::Mutex<()>,
    pages: pages::Pages,
    /// By name, what stops each subagent that is active.
    stops: Mutex<HashMap<String, CancellationToken>>,
    /// The calls that are waiting for mail at this moment, each with its reader.
    blocked: Mutex<Vec<Weak<(String, Filter)>>>,
    transcripts: transcripts::Transcripts,
    recent_errors: Mutex<VecDeque<serde_json::Value>>,
}

/// Whoever calls a tool: a session, or a subagent.
#[derive(Clone)]
pub struct Member {
    name: String,
    agent: Host,
    session: Option<String>,
    cwd: PathBuf,
    project: String,
    env: Env,
    settings: Arc<Settings>,
    job: Option<(Subagent, Arc<TurnHandle>)>,
    /// One of its host's own subagents is calling, or may be.
    is_nested: bool,
    /// The fewest hops that its mail has.
    hop: u32,
}

/// What a tool or a hook answers.
#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub is_error: bool,
    /// The mail in it, as [`inbox::offers`] names it, which is offered again unless the front confirms that the text reached its host.
    pub offered: Vec<String>,
    /// The answer is not there yet, and the front is to wait for this.
    pub pending: Option<Pending>,
    /// A page to open in the owner's browser.
    #[serde(skip)]
    pub page: Option<String>,
}

/// It holds all that a wait needs, so that the wait can go on under the next server.
#[derive(Clone, Serialize, Deserialize)]
pub enum Pending {
    Mail { filter: Filter, until_ms: i64 },
    Receipt { id: String, until_ms: i64 },
    Answer { job: String },
}

impl std::ops::Deref for Bridge {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl Bridge {
    /// Reports what an earlier server left unfinished. Nothing is run again.
    pub async fn start(parts: Parts) -> Result<Arc<Self>> {
        let bridge = Arc::new(Self {
            transcripts: transcripts::Transcripts::new(&parts.home),
            parts,
            started: Instant::now(),
            sessions: Mutex::default(),
            naming: Default::default(),
            resuming: Default::default(),
            pages: Default::default(),
            stops: Mutex::default(),
            blocked: Mutex::default(),
            recent_errors: Mutex::default(),
        });
        bridge.store.write_unsynced(|tx| tx.end_leases(None)).await?;
        bridge.close_abandoned_subagents().await?;
        let (errands, questions) = bridge.store.read(|db| Ok((db.errands()?, db.open_questions()?))).await?;
        errands.into_iter().for_each(|(subject, peer)| bridge.run_errand(subject, peer));
        questions.iter().for_each(|question| bridge.keep_deadline(question));
        Ok(bridge)
    }

    /// A process inside a turn is that turn, whichever front it claims to be.
    ///
    /// `nested_in` is set when one of the host's own subagents calls, to its session's id if that is known.
    pub async fn member(
        &self,
        front: &str,
        nested_in: Option<&str>,
        turn: Option<Arc<TurnHandle>>,
    ) -> Result<Option<Member>> {
        let Some(live) = turn else {
            return match nested_in {
                Some(parent) => self.nested_member(front, parent).await,
                None => self.session_of(front).map(|it| self.member_of(it)).transpose(),
            };
        };
        let outside = Error::new(ErrorKind::Forbidden, "Only a session or a subagent has the bridge's tools.");
        let name = live.subagent.clone().ok_or(outside)?;
        let subagent = self.store.read(move |db| db.subagent(&name)).await?;
        let (agent, cwd, env) = (subagent.agent, live.cwd().to_owned(), live.env().clone());
        // Not the project's own settings, which a job may be able to write.
        let settings = Arc::new(Settings::load(&self.home, &env, agent, None)?);
        let (name, project) = (subagent.name.clone(), subagent.project.clone());
        let job = Some((subagent, live));
        let is_nested = nested_in.is_some();
        Ok(Some(Member { name, agent, session: None, cwd, project, env, settings, job, is_nested, hop: 0 }))
    }

    fn member_of(&self, Session { peer, env, turn_cause, has_hooks, .. }: Session) -> Result<Member> {
        let is_nested = peer.open_subagents > 0;
        let hop = turn_cause.next_hop(has_hooks, now_ms());
        let Peer { name, agent, session, cwd, project, auto_wake, max_jobs, .. } = peer;
        let mut settings = Settings::load(&self.home, &env, agent, Some(&project.root))?;
        settings.auto_wake = auto_wake.unwrap_or(settings.auto_wake);
        settings.max_jobs = max_jobs.unwrap_or(settings.max_jobs);
        let (project, env) = (project.id, Env::clone(&env));
        Ok(Member { name, agent, session, cwd, project, env, settings: settings.into(), job: None, is_nested, hop })
    }

    pub async fn wait(self: &Arc<Self>, member: Member, pending: Pending) -> Result<Reply> {
        let reply = match pending {
            Pending::Mail { filter, until_ms } => self.wait_for_mail(member.clone(), filter, until_ms).await,
            Pending::Receipt { id, until_ms } => self.wait_for_receipt(member.clone(), id, until_ms).await,
            Pending::Answer { job } => self.wait_for_answer(member.clone(), job).await,
        };
        Ok(self.leave_confirmation_to_hook(&member, self.pages.first(&member, reply?)))
    }

    /// For work that nobody waits for, whose failure can only be logged.
    fn in_background(what: &'static str, work: impl Future<Output = Result<()>> + Send + 'static) {
        tokio::spawn(async move { work.await.unwrap_or_else(|error| tracing::error!("could not {what}: {error}")) });
    }
}

impl Member {
    /// The owner, acting from the atlas or a command.
    fn owner(project: String, env: Env, settings: Settings) -> Self {
        Self {
            name: OWNER.into(),
            agent: Host::Other,
            session: None,
            cwd: PathBuf::new(),
            project,
            env,
            settings: settings.into(),
            job: None,
            is_nested: false,
            hop: 0,
        }
    }

    /// The most that one of its tool results may hold.
    fn capacity(&self) -> Capacity {
        Capacity::of_tool_result(self.agent)
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    fn subagent(&self) -> Option<&Subagent> {
        self.job.as_ref().map(|(subagent, _)| subagent)
    }

    fn live(&self) -> Option<Arc<TurnHandle>> {
        self.job.as_ref().map(|(_, live)| live.clone())
    }

    fn caller(&self) -> Caller {
        Caller { env: self.env.clone(), job: self.live(), peer: Some(self.name.clone()) }
    }

    fn mail(&self, to: &str, kind: Kind, body: String) -> Mail {
        // Directing a job is no step in a chain of sessions that wake each other.
        let hop = if is_job_name(to) { 0 } else { self.hop };
        Mail { hop, ..Mail::new(&self.project, (&self.name, self.agent), to, kind, body) }
    }
}

impl Reply {
    fn later(pending: Pending) -> Self {
        Self { pending: Some(pending), ..Self::default() }
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Reply {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<serde_json::Value> for Reply {
    fn from(value: serde_json::Value) -> Self {
        value.to_string().into()
    }
}

fn forbidden(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Forbidden, message)
}
