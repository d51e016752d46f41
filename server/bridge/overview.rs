//! What an agent is told of the bridge as a whole: `peers`, its briefing, `health` and `dashboard`.

use super::{
    Bridge, Member, Reply, Session, decisions::holds_for, lock, route::sibling_limit, subagents::model::Subagent,
    tools::Nothing,
};
use crate::{
    backends::hosts::{self, Waking},
    model::{Error, ErrorKind, Result, VERSION, duration, mail::Wait, network::Visitor, now_ms, text},
    store::Db,
};
use serde_json::json;
use std::{sync::Arc, time::Instant};

const ERRORS_KEPT: usize = 10;

impl Bridge {
    pub(super) async fn peers(self: Arc<Self>, member: Member, _: Nothing) -> Result<Reply> {
        let (name, root) = (member.name.clone(), member.subagent().map_or(&member.name, |own| &own.root).clone());
        let read = move |db: &Db| {
            Ok((db.unread_count(&name)?, db.waits(&name)?, db.subagents(Some(&root), 60)?, db.active_subagents()?))
        };
        let (unread, waits, mut jobs, mut active) = self.store.read(read).await?;
        let settings = &member.settings;
        let mut text = format!("You are {} ({}), with {unread} unread.", member.name, member.agent);
        if let Some(own) = member.subagent() {
            let grants = if own.send_to.is_empty() { "none".into() } else { own.send_to.join(", ") };
            text += &format!(
                "\nParent: {}. Other grants: {grants}. Limit of a thread with a sibling: {}.",
                own.supervisor,
                sibling_limit(settings.max_hops)
            );
            text += &section(
                "Siblings",
                jobs.iter().filter(|it| it.supervisor == own.supervisor && it.name != own.name).map(job_line),
            );
            jobs.retain(|job| job.supervisor == own.name);
        } else {
            let delivery = match hosts::waking(member.agent) {
                Waking::Never => "hooks and `inbox`; this host cannot be woken",
                _ => "hooks and `inbox`",
            };
            let (auto, direct) = (on_or_off(settings.auto_wake), on_or_off(settings.wake_on_direct));
            text += &format!(
                " Auto-wake is {auto}, and waking for direct mail is {direct}. Delivery: {delivery}. Up to {} jobs at once.",
                settings.max_jobs
            );
            text += &self.others(&member);
            for (host, peers) in self.paired_machines().await? {
                let lines = peers.iter().map(|it| format!("\n- {} ({}) project={}", it.name, it.agent, it.project));
                text += &format!("\nPaired machine {host} is connected.{}", lines.collect::<String>());
            }
            text += &format!(
                "\nThis project's main session: {}.",
                self.masters(&member.project).first().map_or("none", String::as_str)
            );
            active.retain(|job| job.project == member.project && job.root != member.name);
            text += &section("Jobs of others in this project", active.iter().map(job_line));
        }
        let (going, ended): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.is_active());
        text += &section("Your jobs", going.into_iter().chain(ended.into_iter().take(10)).map(job_line));
        Ok((text + &saved_waits(&waits)).into())
    }

    /// For a session that has just begun.
    pub(super) async fn briefing(&self, member: Member) -> Result<String> {
        let (name, project) = (member.name.clone(), member.project.clone());
        let read = move |db: &Db| Ok((db.unread_count(&name)?, db.waits(&name)?, db.decisions_in(None)?));
        let (unread, waits, decisions) = self.store.read(read).await?;
        let holding = decisions.iter().filter(|it| {
            it.current && holds_for(it, &member.name, &project) && !it.is_overridden_in(&project, &decisions)
        });
        let decisions = holding.take(5).map(|it| {
            let source = if it.ratified { "the owner's".into() } else { format!("recorded by {}", it.author) };
            format!("{} ({source}): {}", it.topic, text::label(Some(&it.text), 160).unwrap_or_default())
        });
        let intro = format!("[agent-bridge] On Convene's bridge you are {}, with {unread} unread.", member.name);
        Ok(super::envelope::defused(
            &(intro + &self.others(&member) + &saved_waits(&waits) + &section("Decisions", decisions)),
        ))
    }

    /// Those that are connected, with their sessions.
    pub(super) async fn paired_machines(&self) -> Result<Vec<(String, Vec<Visitor>)>> {
        let network = self.network.clone();
        self.store.read(move |db| network.online(db)).await
    }

    fn others(&self, member: &Member) -> String {
        let line = |Session { peer, busy_ms, since_ms, is_available, .. }: Session| {
            let (state, away) =
                (if busy_ms.is_some() { "busy" } else { "idle" }, if is_available { "" } else { ", unavailable" });
            let (up, session) =
                (duration::display((now_ms() - since_ms) / 1000 * 1000), peer.session.unwrap_or("unknown".into()));
            format!(
                "{} ({}, {state}{away}, up {up}) project={} cwd={} session={session}",
                peer.name,
                peer.agent,
                peer.project.name,
                peer.cwd.display()
            )
        };
        let online = section("Online", self.sessions().into_iter().filter(|it| it.peer.name != member.name).map(line));
        if online.is_empty() { "\nNo other session is online.".into() } else { online }
    }

    pub(super) async fn health(self: Arc<Self>, member: Member, _: Nothing) -> Result<Reply> {
        let milliseconds = |since: Instant| since.elapsed().as_micros() as f64 / 1000.0;
        let (asked, mut delays) = (Instant::now(), Vec::new());
        self.store.read(|db| db.cursor()).await?;
        let round_trip = milliseconds(asked);
        for _ in 0..20 {
            let queued = Instant::now();
            delays.push(tokio::spawn(async move { milliseconds(queued) }).await.map_err(Error::internal)?);
        }
        delays.sort_by(f64::total_cmp);
        Ok(json!({
            "brokerPid": std::process::id(), "brokerVersion": VERSION, "uptimeSeconds": self.started.elapsed().as_secs(),
            "checkedAt": now_ms(), "roundTripMs": round_trip, "eventLoopDelayMs": {"p95": delays[18], "max": delays[19]},
            "recentErrors": *lock(&self.recent_errors), "history": self.transcripts.state(member.settings.transcripts),
            "backup": {"phase": "off"}, "unusedSettings": member.settings.unused,
        })
        .into())
    }

    /// Keeps those that are not the caller's doing.
    pub(super) fn note_error(&self, operation: &str, error: &Error) {
        use ErrorKind::{BackendFailed, ConfigInvalid, Internal, JournalFailure, MissingExecutable, Timeout};
        if matches!(error.kind, Internal | JournalFailure | BackendFailed | ConfigInvalid | MissingExecutable | Timeout)
        {
            tracing::warn!(operation, "{error}");
            let mut errors = lock(&self.recent_errors);
            errors.push_front(json!({"at": now_ms(), "operation": operation, "code": error.kind}));
            errors.truncate(ERRORS_KEPT);
        }
    }

    /// The agent gets a plain link, which opens nothing without the owner's secret.
    pub(super) async fn dashboard(self: Arc<Self>, member: Member, _: Nothing) -> Result<Reply> {
        let page = format!("/projects/{}/peers", member.project);
        let text = format!("The atlas is at {}{page}. If it is locked, the user can run `convene open`.", self.origin);
        Ok(Reply { page: Some(page), ..text.into() })
    }
}

fn job_line(job: &Subagent) -> String {
    let under = if job.depth > 1 { format!(", under {}", job.supervisor) } else { String::new() };
    format!("{} “{}” ({}{under}): {}", job.name, job.title, job.agent, job.status())
}

fn saved_waits(waits: &[Wait]) -> String {
    section("Saved waits", waits.iter().map(|wait| format!("resume_id={} {}", wait.id, json!(wait.filter))))
}

/// Nothing, if it has no lines.
fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("\n- {line}")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}:{lines}") }
}

fn on_or_off(setting: bool) -> &'static str {
    if setting { "on" } else { "off" }
}
