//! Mail for a live host: added to a busy session by its hooks, and announced to an idle one by waking it.

use super::{
    Bridge, Member, Origin, Reply, Session, inbox::BATCH, lock, portions::Channel, subagents::model::is_job_name,
};
use crate::{
    backends::{
        self,
        hosts::{self, Capacity, Hook, Moment, Waking},
    },
    model::{
        Error, ErrorKind, Result, id,
        mail::{Kind, Letter, Wait},
        now_ms,
    },
    runtime::probe::Program,
    store::Db,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// It holds no mail, so that a wake-up which goes astray loses none.
const NUDGE: &str = "[agent-bridge] You have new mail. If it is not shown here, read it with the `inbox` tool.";
/// For mail that a hook cannot carry whole and unaltered.
const READ_INBOX: &str =
    "[agent-bridge] You have unread mail that cannot be shown here. Read it with the `inbox` tool.";
/// The share of a hook that a briefing may take.
const BRIEFING: Capacity = Capacity { bytes: 4000, lines: 100 };

/// Mail in a tool's result that has yet to show up in a hook.
#[derive(Clone)]
pub struct Unconfirmed {
    mark: String,
    offered: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Event {
    event: String,
    session_id: Option<String>,
    agent_id: Option<String>,
    #[schemars(extend("anyOf" = [{"type": "boolean"}, {"type": "string"}]))]
    stop_hook_active: Option<Value>,
    #[serde(flatten)]
    _unread: Unread,
}

/// What hosts' hooks also send.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
struct Unread {
    cwd: Option<String>,
    prompt: Option<String>,
}

/// What decides whether mail is worth a turn of its reader's.
#[derive(Clone)]
struct Rule {
    max_hops: u32,
    takes_any: bool,
    takes_direct: bool,
    waits: Vec<Wait>,
}

impl Rule {
    fn read(db: &Db, member: &Member) -> Result<Self> {
        let settings = &member.settings;
        let waits = db.waits(&member.name)?;
        Ok(Self {
            max_hops: settings.max_hops,
            takes_any: settings.auto_wake,
            takes_direct: settings.wake_on_direct,
            waits,
        })
    }

    fn wakes(&self, Letter { mail, is_quiet, .. }: &Letter) -> bool {
        let is_owed = mail.kind == Kind::Report
            || is_job_name(&mail.from)
            || self.waits.iter().any(|wait| wait.filter.admits(mail));
        // A job stands still until these are answered, so the limit on chatter is not for them.
        let is_work = is_job_name(&mail.from) && matches!(mail.kind, Kind::Report | Kind::Approval | Kind::Question);
        !is_quiet
            && (is_work || mail.hop < self.max_hops)
            && (self.takes_any || is_owed || self.takes_direct && mail.is_direct)
    }
}

impl Bridge {
    pub(super) async fn hook_event(self: Arc<Self>, member: Member, event: Event) -> Result<Reply> {
        let Event { event, session_id, agent_id, stop_hook_active, .. } = event;
        let input = json!({"session_id": session_id, "agent_id": agent_id, "stop_hook_active": stop_hook_active});
        let mut hook = Hook::read(member.agent, &event, &input);
        hook.is_nested |= member.is_nested;
        let reply = self.hook(member, hook).await.inspect_err(|error| tracing::warn!("a hook failed: {error}"));
        Ok(reply.unwrap_or_else(|_| json!({}).into()))
    }

    /// For a hook that is a command, run as process `pid`. Also gives the front to confirm under.
    pub async fn command_hook(&self, origin: &Origin, pid: i32, hook: Hook) -> Result<(String, Reply)> {
        let session = self.session_behind(origin, pid).ok_or_else(unlinked)?;
        Ok((session.front.clone(), self.hook(self.member_of(session)?, hook).await?))
    }

    async fn hook(&self, member: Member, hook: Hook) -> Result<Reply> {
        // A job is given its mail through its vendor's protocol.
        let Some(session) = self.session_named(&member.name) else { return Ok(json!({}).into()) };
        self.confirm_shown(&member, &hook).await?;
        let is_nested = self.is_subagents_hook(&session, &hook).await?;
        let (Some(moment), false) = (hook.moment(), is_nested) else { return Ok(json!({}).into()) };
        self.learn_session(&member, hook.session.clone()).await?;
        let stops = self.with_session(&member.name, |session| note_hook(session, &hook, moment)).flatten();

        let must_brief = moment == Moment::Start || moment == Moment::Step && !session.is_briefed && !hook.loses_text;
        let briefing = if must_brief { shorten(&self.briefing(member.clone()).await?) } else { String::new() };
        let capacity = Capacity::HOOK.after(&briefing);
        let channel = Channel::Hook { capacity, escapes_markup: hook.escapes_markup(member.agent) };
        let block_limit = hosts::stop_block_limit(member.agent, &member.env);
        let may_block = block_limit.is_none_or(|limit| stops.is_some_and(|stops| stops <= limit));
        let mail = match moment {
            Moment::Start => {
                // The conversation has been cleared or compacted.
                let name = member.name.clone();
                self.store.write_unsynced(move |tx| tx.forget_parts_given(&name)).await?;
                Reply::default()
            }
            Moment::Step if !hook.loses_text => self.mail_for_step(&member, channel).await?,
            Moment::Stop if may_block => self.mail_for_stop(&member, channel).await?,
            Moment::Step | Moment::Stop => Reply::default(),
        };

        let is_busy = moment == Moment::Step || !mail.text.is_empty();
        self.with_session(&member.name, |session| {
            session.busy_ms = is_busy.then(now_ms);
            session.is_briefed |= must_brief;
        });
        if is_busy != session.busy_ms.is_some() {
            self.store.write_unsynced(|tx| tx.note_bridge_change()).await?;
        }
        let text = hook.reply(member.agent, format!("{briefing}\n\n{}", mail.text).trim()).to_string();
        Ok(Reply { text, ..mail })
    }

    async fn mail_for_step(&self, member: &Member, channel: Channel) -> Result<Reply> {
        let letters = self.take(&member.name, false, BATCH, channel, |_| true).await?;
        if !letters.is_empty() {
            return self.hand_over(member, &letters).await;
        }
        let name = member.name.clone();
        let waiting = self.store.read(move |db| db.unread(&name, false, 1, |_| true)).await?;
        Ok(if waiting.is_empty() { Reply::default() } else { READ_INBOX.into() })
    }

    /// Any text in the reply keeps the turn going.
    async fn mail_for_stop(&self, member: &Member, channel: Channel) -> Result<Reply> {
        let reader = member.clone();
        let rule = self.store.read(move |db| {
            let mut rule = Rule::read(db, &reader)?;
            rule.takes_any |= db.active_subagents()?.iter().any(|job| job.supervisor == reader.name)
                || db.has_sent_since(&reader.name, now_ms() - 1000 * i64::from(reader.settings.linger_sec))?;
            Ok(rule)
        });
        let rule = rule.await?;
        let wanted = rule.clone();
        let letters = self.take(&member.name, false, BATCH, channel, move |letter| wanted.wakes(letter)).await?;
        if !letters.is_empty() {
            self.with_session(&member.name, |session| session.turn_cause.begin(&letters, now_ms()));
            return self.hand_over(member, &letters).await;
        }
        // Mail that a hook cannot carry earns one turn, so a model that does not fetch it can still stop.
        let name = member.name.clone();
        let is_news = move |letter: &Letter| !letter.has_woken && rule.wakes(letter);
        let waiting = self.store.read(move |db| db.unread(&name, false, usize::MAX, is_news)).await?;
        if waiting.is_empty() {
            return Ok(Reply::default());
        }
        self.note_wake(member, waiting).await?;
        Ok(READ_INBOX.into())
    }

    async fn note_wake(&self, member: &Member, letters: Vec<Letter>) -> Result<()> {
        self.with_session(&member.name, |session| session.turn_cause.begin(&letters, now_ms()));
        let name = member.name.clone();
        self.store.write_unsynced(move |tx| tx.mark_woken(&name, &letters)).await
    }

    /// Where a host may have given up on a waiting call without a word, writing the result proves nothing. Its mail is
    /// then confirmed by the hook that follows the call, which finds a mark at the end of the result.
    pub(super) fn leave_confirmation_to_hook(&self, member: &Member, mut reply: Reply) -> Reply {
        if reply.offered.is_empty() || !hosts::abandons_calls_silently(member.agent) {
            return reply;
        }
        self.with_session(&member.name, |session| {
            if session.has_hooks {
                let mark = format!("[delivery {}]", id::random_hex::<4>());
                reply.text += &format!("\n{mark}");
                session.unconfirmed.push(Unconfirmed { mark, offered: std::mem::take(&mut reply.offered) });
            }
        });
        reply
    }

    async fn confirm_shown(&self, member: &Member, hook: &Hook) -> Result<()> {
        let shown = self.with_session(&member.name, |session| {
            let shown = session.unconfirmed.extract_if(.., |it| hook.result_tail.contains(&it.mark));
            shown.flat_map(|it| it.offered).collect::<Vec<_>>()
        });
        match shown {
            Some(offered) if !offered.is_empty() => self.confirm(member.clone(), offered).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn would_wake(&self, session: &Session, letter: &Letter) -> bool {
        let can_wake = match hosts::waking(session.peer.agent) {
            Waking::ByHook => session.waiter.is_listening(),
            Waking::ByCommand => session.peer.session.is_some(),
            Waking::Never => false,
        };
        let Some(member) = can_wake.then(|| self.member_of(session.clone()).ok()).flatten() else { return false };
        self.store.read(move |db| Rule::read(db, &member)).await.is_ok_and(|rule| rule.wakes(letter))
    }

    /// What a waiting hook is to tell its host. Nothing, if the session has gone or has a newer waiter.
    pub async fn wait_to_wake(&self, origin: &Origin, pid: i32) -> Result<Option<&'static str>> {
        let session = self.session_behind(origin, pid).ok_or_else(unlinked)?;
        let dismissed = session.waiter.replace(&session.gone);
        let _listening = dismissed.drop_guard_ref();
        let woken = dismissed.run_until_cancelled(self.next_wake(&session.front, Duration::ZERO)).await;
        Ok(woken.transpose()?.map(|_| NUDGE))
    }

    pub(super) fn wake_by_command(self: &Arc<Self>, session: &Session) {
        let (bridge, Session { front, gone, .. }) = (self.clone(), session.clone());
        tokio::spawn(gone.run_until_cancelled_owned(async move {
            loop {
                if let Err(error) = bridge.queue_a_turn(&front).await {
                    bridge.note_error("wake", &error);
                    tokio::time::sleep(Duration::from_secs(5)).await;
                }
            }
        }));
    }

    async fn queue_a_turn(&self, front: &str) -> Result<()> {
        // Mail often comes in bursts, and each wake-up is a turn.
        let member = self.next_wake(front, Duration::from_millis(1500)).await?;
        let backend = backends::ALL.iter().find(|backend| backend.name() == member.agent.backend());
        let program = Program::find(*backend.ok_or(Error::internal("a host has no backend"))?, None, &member.env)?;
        let args = vec![format!("--thread={}", member.session.unwrap_or_default()), format!("--message={NUDGE}")];
        program.ask_with(&hosts::QUEUE, args, Duration::from_secs(30)).await
    }

    /// Returns once the session is idle and has had mail for `patience` that it has not been woken for.
    async fn next_wake(&self, front: &str, patience: Duration) -> Result<Member> {
        let mut changes = self.store.changes();
        loop {
            changes.mark_unchanged();
            if self.owed_a_wake(front).await?.is_some() {
                tokio::time::sleep(patience).await;
                if let Some((member, letters)) = self.owed_a_wake(front).await? {
                    self.note_wake(&member, letters).await?;
                    return Ok(member);
                }
            }
            let _ = tokio::time::timeout(Duration::from_secs(30), changes.changed()).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    async fn owed_a_wake(&self, front: &str) -> Result<Option<(Member, Vec<Letter>)>> {
        let is_idle = |it: &Session| it.peer.session.is_some() && !it.is_working();
        let Some(session) = self.session_of(front).filter(is_idle) else { return Ok(None) };
        let (member, blocked) = (self.member_of(session.clone())?, self.blocking_filters(&session.peer.name));
        let read = move |db: &Db| {
            let rule = Rule::read(db, &member)?;
            let is_news =
                |it: &Letter| !it.has_woken && rule.wakes(it) && !blocked.iter().any(|wait| wait.admits(&it.mail));
            let letters = db.unread(&member.name, false, usize::MAX, is_news)?;
            Ok((!letters.is_empty()).then_some((member, letters)))
        };
        self.store.read(read).await
    }
}

/// Records a hook of the session's own model. Returns how often in a row that model has now tried to stop, if known.
fn note_hook(session: &mut Session, hook: &Hook, moment: Moment) -> Option<u32> {
    session.has_hooks = true;
    session.stops_in_a_row = match moment {
        Moment::Start | Moment::Step => Some(0),
        Moment::Stop if hook.follows_a_block => session.stops_in_a_row.map(|stops| stops + 1),
        Moment::Stop => Some(1),
    };
    if moment == Moment::Stop {
        session.turn_cause.end();
        session.unconfirmed.clear();
    }
    session.stops_in_a_row
}

fn shorten(briefing: &str) -> String {
    if BRIEFING.holds(briefing) {
        return briefing.to_owned();
    }
    format!("{}\n`peers` and `decisions` show the rest.", BRIEFING.head(briefing))
}

/// The one hook that waits to wake a session.
#[derive(Clone, Default)]
pub struct Waiter(Arc<std::sync::Mutex<Option<CancellationToken>>>);

impl Waiter {
    /// Dismisses the one before, and gives what dismisses the new one.
    fn replace(&self, gone: &CancellationToken) -> CancellationToken {
        let token = gone.child_token();
        lock(&self.0).replace(token.clone()).inspect(CancellationToken::cancel);
        token
    }

    fn is_listening(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(|token| !token.is_cancelled())
    }
}

fn unlinked() -> Error {
    Error::new(ErrorKind::NotFound, "This hook's session is not on the bridge.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::mail::{Filter, Host, Mail};

    #[test]
    fn what_a_job_waits_on_wakes_at_any_hop() {
        let rule = Rule { max_hops: 0, takes_any: false, takes_direct: false, waits: Vec::new() };
        for (kind, wakes) in
            [(Kind::Report, true), (Kind::Approval, true), (Kind::Question, true), (Kind::Message, false)]
        {
            let mail = Mail::new("p", ("codex-job-0123abcd", Host::Codex), "me", kind, String::new());
            assert_eq!(rule.wakes(&Letter::unread(mail)), wakes);
        }
    }

    #[test]
    fn only_mail_that_is_wanted_and_under_the_hop_limit_wakes() {
        let waits = vec![Wait {
            id: String::new(),
            filter: Filter { from: Some("bob".into()), ..Filter::default() },
            blocks: false,
        }];
        // Auto-wake, wake on direct mail, sender, direct, hop, quiet.
        for (takes_any, takes_direct, from, is_direct, hop, is_quiet, wakes) in [
            (false, true, "ann", true, 5, false, true),
            (false, true, "ann", true, 6, false, false),
            (true, true, "ann", true, 0, true, false),
            (false, true, "ann", false, 0, false, false),
            (true, false, "ann", false, 0, false, true),
            (false, false, "ann", true, 0, false, false),
            (false, false, "bob", true, 0, false, true),
            (false, false, "codex-job-0123abcd", true, 0, false, true),
        ] {
            let mail =
                Mail { is_direct, hop, ..Mail::new("p", (from, Host::Codex), "me", Kind::Message, String::new()) };
            let rule = Rule { max_hops: 6, takes_any, takes_direct, waits: waits.clone() };
            assert_eq!(rule.wakes(&Letter { is_quiet, ..Letter::unread(mail) }), wakes, "{from} {hop}");
        }
    }
}
