//! The tools that describe the bridge as a whole (`peers`, `health` and `dashboard`), and the briefing of a new
//! session.

use super::{
    Bridge, Member, OnlineSession, Reply, decisions::applies_to, lock, route::sibling_limit,
    subagents::model::Subagent, tools::NoArgs,
};
use crate::{
    backends::hosts::{self, Waking},
    mail::model::Wait,
    model::{Error, ErrorKind, Result, VERSION, duration, now_ms, text},
    network::model::Visitor,
    store::Db,
};
use serde_json::json;
use std::{sync::Arc, time::Instant};

const ERRORS_KEPT: usize = 10;

impl Bridge {
    pub(super) async fn peers(self: Arc<Self>, member: Member, _: NoArgs) -> Result<Reply> {
        let name = member.name.clone();
        let root = member.subagent().map_or(&member.name, |own| &own.root).clone();
        let read = move |db: &Db| Ok((db.unread_count(&name)?, db.waits(&name)?, db.subagents(Some(&root), 60)?));
        let (unread, waits, mut subagents) = self.store.read(read).await?;
        let mut text = format!("You are {} ({}), with {unread} unread.", member.name, member.agent);
        if let Some(own) = member.subagent() {
            text += &subagent_overview(own, &subagents, member.settings.max_hops);
            subagents.retain(|subagent| subagent.supervisor == own.name);
        } else {
            text += &self.session_overview(&member).await?;
        }
        let (active, ended): (Vec<_>, Vec<_>) = subagents.iter().partition(|subagent| subagent.is_active());
        text += &section("Your jobs", active.into_iter().chain(ended.into_iter().take(10)).map(subagent_line));
        Ok((text + &saved_waits(&waits)).into())
    }

    /// The part of `peers` that only a session gets: its settings, and who else is online or at work.
    async fn session_overview(&self, member: &Member) -> Result<String> {
        let delivery = match hosts::waking(member.agent) {
            Waking::Never => "hooks and `inbox`; this host cannot be woken",
            _ => "hooks and `inbox`",
        };
        let mut text = format!(
            " Auto-wake is {}, and waking for direct mail is {}. Delivery: {delivery}. Up to {} jobs at once.",
            on_or_off(member.settings.auto_wake),
            on_or_off(member.settings.wake_on_direct),
            member.settings.max_jobs
        );
        text += &self.other_sessions(member);
        for (machine, peers) in self.paired_machines().await? {
            text += &format!("\nPaired machine {machine} is connected.");
            for peer in peers {
                text += &format!("\n- {} ({}) project={}", peer.name, peer.agent, peer.project);
            }
        }
        let available = self.available_sessions(&member.project);
        text += &format!("\nThis project's main session: {}.", available.first().map_or("none", String::as_str));
        let mut active = self.store.read(|db| db.active_subagents()).await?;
        active.retain(|subagent| subagent.project == member.project && subagent.root != member.name);
        Ok(text + &section("Jobs of others in this project", active.iter().map(subagent_line)))
    }

    /// What a session is told when it begins: its name, who is online, its saved waits and the decisions that apply to
    /// it.
    pub(super) async fn briefing(&self, member: Member) -> Result<String> {
        let name = member.name.clone();
        let project = member.project.clone();
        let read = move |db: &Db| Ok((db.unread_count(&name)?, db.waits(&name)?, db.decisions_in(None)?));
        let (unread, waits, decisions) = self.store.read(read).await?;
        let applicable = decisions.iter().filter(|it| {
            it.current && applies_to(it, &member.name, Some(&project)) && !it.is_overridden_in(&project, &decisions)
        });
        let decisions = applicable.take(5).map(|it| {
            let source = if it.ratified { "the owner's".into() } else { format!("recorded by {}", it.author) };
            format!("{} ({source}): {}", it.topic, text::label(Some(&it.text), 160).unwrap_or_default())
        });
        let intro = format!("[agent-bridge] On Convene's bridge you are {}, with {unread} unread.", member.name);
        Ok(super::envelope::escape_tags(
            &(intro + &self.other_sessions(&member) + &saved_waits(&waits) + &section("Decisions", decisions)),
        ))
    }

    /// The name of each paired machine that is connected, with its sessions.
    pub(super) async fn paired_machines(&self) -> Result<Vec<(String, Vec<Visitor>)>> {
        let network = self.network.clone();
        self.store.read(move |db| network.online(db)).await
    }

    fn other_sessions(&self, member: &Member) -> String {
        let line = |OnlineSession { peer, busy_ms, since_ms, is_available, .. }: OnlineSession| {
            let state = if busy_ms.is_some() { "busy" } else { "idle" };
            let away = if is_available { "" } else { ", unavailable" };
            let up = duration::display((now_ms() - since_ms) / 1000 * 1000);
            let session = peer.session.unwrap_or("unknown".into());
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

    pub(super) async fn health(self: Arc<Self>, member: Member, _: NoArgs) -> Result<Reply> {
        let milliseconds = |since: Instant| since.elapsed().as_micros() as f64 / 1000.0;
        let asked = Instant::now();
        self.store.read(|db| db.cursor()).await?;
        let round_trip = milliseconds(asked);
        let mut delays = Vec::new();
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

    /// Keeps an error for `health` to show, unless the caller's own request caused it.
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

    /// Opens the Peers page for the owner. The agent gets a plain link, which opens nothing without the owner's secret.
    pub(super) async fn dashboard(self: Arc<Self>, member: Member, _: NoArgs) -> Result<Reply> {
        let page = format!("/projects/{}/peers", member.project);
        let text = format!("The atlas is at {}{page}. If it is locked, the user can run `convene open`.", self.origin);
        Ok(Reply { page: Some(page), ..text.into() })
    }
}

/// The part of `peers` that only a subagent gets: whom it may write to. `subagents` are all those of its session.
fn subagent_overview(own: &Subagent, subagents: &[Subagent], max_hops: u32) -> String {
    let grants = if own.send_to.is_empty() { "none".into() } else { own.send_to.join(", ") };
    let siblings =
        subagents.iter().filter(|subagent| subagent.supervisor == own.supervisor && subagent.name != own.name);
    format!(
        "\nParent: {}. Other grants: {grants}. Limit of a thread with a sibling: {}.{}",
        own.supervisor,
        sibling_limit(max_hops),
        section("Siblings", siblings.map(subagent_line))
    )
}

fn subagent_line(subagent: &Subagent) -> String {
    let under = if subagent.depth > 1 { format!(", under {}", subagent.supervisor) } else { String::new() };
    format!("{} “{}” ({}{under}): {}", subagent.name, subagent.title, subagent.agent, subagent.status())
}

fn saved_waits(waits: &[Wait]) -> String {
    section("Saved waits", waits.iter().map(|wait| format!("resume_id={} {}", wait.id, json!(wait.filter))))
}

/// A titled list, or nothing if it has no lines.
fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: String = lines.map(|line| format!("\n- {line}")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}:{lines}") }
}

fn on_or_off(setting: bool) -> &'static str {
    if setting { "on" } else { "off" }
}
