//! Sending mail, and storing it exactly once.

use super::{
    Bridge, Member, Reply, envelope, forbidden,
    portions::Channel,
    route::Route,
    subagents::model::{Subagent, is_job_name},
};
use crate::{
    model::{
        Error, ErrorKind, Result, id,
        mail::{BODY_LIMIT, CONVENE, Host, Kind, Letter, Mail, OWNER, thread_of},
        network, now_ms, text,
    },
    store::{Db, Tx},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

/// Not "ok" or "yes", which may be the very answer that somebody waits for.
const BARE_THANKS: [&str; 8] = ["ack", "acknowledged", "thanks", "thank you", "thx", "noted", "got it", "received"];

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct Sending {
    /// A name, an agent kind, `host/peer`, `project:NAME`, `*`, `jobs:*`, or from a job `parent`
    #[schemars(length(min = 1))]
    pub to: String,
    #[schemars(length(min = 1, max = 200_000))]
    message: String,
    pub reply_to: Option<String>,
    #[schemars(length(max = 200))]
    conversation_id: Option<String>,
    /// Refuse if unread mail of theirs, or in the thread, follows this id
    if_no_newer_than: Option<String>,
    /// A note wakes nobody; a job's question gets its supervisor's attention
    pub message_kind: Option<Purpose>,
    /// Makes a retry safe
    #[schemars(extend("format" = "uuid"))]
    message_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Note,
    Question,
}

#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    #[schemars(extend("format" = "uuid"))]
    message_id: String,
}

impl Bridge {
    pub(super) async fn send(self: Arc<Self>, member: Member, sending: Sending) -> Result<Reply> {
        let to = sending.to.clone();
        if sending.message.trim().is_empty() {
            return Err(Error::invalid("The message is blank."));
        }
        let is_plain = member.job.is_none() && !to.ends_with('*') && !is_job_name(&to);
        if !is_plain && (sending.message_id.is_some() || sending.if_no_newer_than.is_some()) {
            return Err(Error::invalid(
                "`message_id` and `if_no_newer_than` are for mail between sessions, and not for `*`.",
            ));
        }
        let route = if is_job_name(&to) && member.subagent().is_none_or(|own| own.supervisor != to) {
            let name = to.clone();
            let target = self.store.read(move |db| db.subagent(&name)).await?;
            let route = self.route_to_job(&member, &target).await?;
            if !target.is_active() {
                return self.instead_of_writing_to(target).await;
            }
            Ok(route)
        } else if let Some(job) = member.subagent() {
            self.route_from_job(job, &sending).await
        } else {
            self.route_from_session(&member, &to).await
        };
        let (mail, was_stored) = self.store_mail(&member, sending, route).await?;
        self.describe(mail, was_stored).await
    }

    /// From the atlas, where the owner may write to any job.
    pub async fn send_as_owner(
        self: &Arc<Self>,
        project: String,
        to: String,
        message: String,
        reply_to: Option<String>,
    ) -> Result<Mail> {
        text::check_text("message", &message, BODY_LIMIT)?;
        let (name, env) = (to.clone(), self.environments.of(&project));
        let owner = Member::owner(project, env, Default::default());
        let route = match self.store.read(move |db| db.find_subagent(&name)).await? {
            Some(job) if job.is_active() => Ok(Route::to(job.name)),
            Some(_) => Err(Error::conflict("That job has ended. Continue it from its own page.")),
            None => self.route_from_session(&owner, &to).await,
        };
        let sending = Sending { to, message, reply_to, ..Sending::default() };
        Ok(self.store_mail(&owner, sending, route).await?.0)
    }

    async fn instead_of_writing_to(&self, job: Subagent) -> Result<Reply> {
        let report = self.store.read(move |db| db.mail(&job.report.unwrap_or_default())).await?;
        let report = report.map(|mail| format!("\n\n{}", envelope::defused(&mail.body))).unwrap_or_default();
        Ok(format!("Nothing was sent: {} has ended, and only `message_subagent` continues it.{report}", job.name)
            .into())
    }

    /// Also says whether it had been stored before. A retry succeeds even if its address no longer has a route.
    async fn store_mail(&self, member: &Member, sending: Sending, route: Result<Route>) -> Result<(Mail, bool)> {
        let Sending { to, message, reply_to, conversation_id, if_no_newer_than, message_kind, message_id } = sending;
        let kind = if message_kind == Some(Purpose::Question) { Kind::Question } else { Kind::Message };
        let mut mail = Mail { reply_to, ..member.mail(&to, kind, message) };
        mail.id = message_id.map_or(mail.id, |id| id.to_lowercase());
        let supervisor = member.subagent().map(|job| job.supervisor.clone());
        let (capacity, is_nested) = (member.capacity(), member.is_nested);
        let store = move |tx: &Tx| {
            if let Some(stored) = tx.mail(&mail.id)? {
                let content =
                    |it: &Mail| (it.from.clone(), it.to.clone(), it.body.clone(), it.reply_to.clone(), it.kind);
                let clash = Error::conflict("That `message_id` belongs to another message.");
                return if content(&stored) == content(&mail) { Ok(Ok((stored, true))) } else { Err(clash) };
            }
            let route = route?;
            let parent = mail.reply_to.as_deref().map(|id| known(tx, id, "reply_to")).transpose()?;
            let thread = conversation_id
                .filter(|id| !id.is_empty())
                .or(parent.as_ref().map(|it| thread_of(&it.conversation_id).to_owned()));
            let fresh =
                if route.sibling_limit.is_some() { format!("siblings-{}", id::uuid()) } else { mail.id.clone() };
            (mail.conversation_id, mail.is_direct) = (thread.unwrap_or(fresh), !route.is_to_a_kind);
            mail.hop = mail.hop.max(parent.as_ref().map_or(0, |parent| parent.hop + 1));
            if route.sibling_limit.is_some()
                && let Some(hop) = tx.last_hop_read(&mail.from, &mail.to)?
            {
                mail.hop = mail.hop.max(hop + 1);
            }
            if let Some(seq) =
                if_no_newer_than.map(|id| known(tx, &id, "if_no_newer_than")).transpose()?.map(|it| it.seq)
            {
                for recipient in &route.recipients {
                    if tx.has_unread_after(&mail.from, seq, recipient, &mail.conversation_id)? {
                        let stale = Error::conflict("Nothing was sent, since newer mail is unread.");
                        return Err(stale.hint("Read it with `inbox` first."));
                    }
                }
            }
            if let (Some(limit), Some(supervisor)) =
                (route.sibling_limit.filter(|limit| mail.hop >= *limit), supervisor.clone())
            {
                let why = format!(
                    "The thread of {} and {} has reached its limit of {limit}, so this was not sent",
                    mail.from, mail.to
                );
                let notice = Mail::new(
                    &mail.project,
                    (CONVENE, Host::Other),
                    &supervisor,
                    Kind::Message,
                    format!("{why}:\n\n{}", mail.body),
                );
                return tx
                    .add_mail(&notice, &[supervisor], &[])
                    .map(|_| Err(forbidden(format!("{why}. Your supervisor has it."))));
            }
            let said = mail.body.trim().trim_end_matches(['.', '!']).to_lowercase();
            match mail.is_quiet() {
                false if route.is_quiet || message_kind == Some(Purpose::Note) => mail.conversation_id += ":note",
                false if BARE_THANKS.contains(&&*said) && mail.from != OWNER => mail.conversation_id += ":ack",
                _ => {}
            }
            mail.seq = tx.add_mail(&mail, &route.recipients, &route.copies)?;
            // An answer shows that a look at the inbox has arrived, unless that look had more pages than one.
            if let Some(parent) = parent
                && !is_nested
                && Channel::ToolResult(capacity).fill(vec![Letter::unread(parent.clone())]).iter().all(Letter::is_whole)
            {
                tx.mark_read(&mail.from, &[parent.id])?;
            }
            for job in
                route.recipients.iter().filter(|name| is_job_name(name) && route.copies.is_empty() && !mail.is_quiet())
            {
                tx.change_subagent(job, |job| job.owes_answer |= supervisor.as_ref() != Some(&job.name))?;
            }
            if supervisor.is_some() && route.copies.is_empty() && !mail.is_quiet() {
                tx.change_subagent(&mail.from, |job| job.owes_answer = false)?;
            }
            Ok(Ok((mail, false)))
        };
        self.store.write(store).await?
    }

    async fn describe(&self, mail: Mail, was_stored: bool) -> Result<Reply> {
        let sent = mail.clone();
        let read = move |db: &Db| {
            let receipts = db.receipts(sent.seq)?;
            let mut is_behind = false;
            let mut copies = Vec::new();
            for receipt in receipts {
                is_behind |= db.has_unread_after(&sent.from, 0, &receipt.recipient, &sent.conversation_id)?;
                copies.extend(db.letter(&sent.id, &receipt.recipient)?.map(|letter| (receipt.recipient, letter)));
            }
            Ok((copies, is_behind))
        };
        let (copies, is_behind) = self.store.read(read).await?;
        let again = if was_stored { " had been stored already" } else { " is stored" };
        let mut text = format!("Message {}{again}, in conversation {}.", mail.id, mail.conversation_id);
        for (recipient, letter) in copies {
            text += &format!("\n- {recipient}: {}", self.prospect(&recipient, &letter).await);
        }
        if is_behind {
            text += "\nYou have unread mail from them or in this thread: see `inbox`.";
        }
        Ok(text.into())
    }

    async fn prospect(&self, recipient: &str, letter: &Letter) -> &'static str {
        let network = self.network.clone();
        if let Some((host, peer)) = network::split(recipient) {
            return self
                .store
                .read(move |db| network.status(db))
                .await
                .map_or("queued here", |it| it.prospect(host, peer));
        }
        match self.session_named(recipient) {
            _ if letter.is_quiet => "delivered quietly, to be read only on request",
            Some(session) if session.busy_ms.is_some() => "delivered; it is busy, and sees it at its next step",
            Some(session) if self.would_wake(&session, letter).await => "delivered; it is expected to wake",
            Some(session)
                if self.member_of(session.clone()).is_ok_and(|it| letter.mail.hop >= it.settings.max_hops) =>
            {
                "delivered; it will not wake, since this exchange has reached `max_hops` with no word from the user"
            }
            Some(_) => "delivered; it will not wake, and sees it in its next turn",
            None if recipient == OWNER => "shown in the atlas",
            None if is_job_name(recipient) => "delivered; it sees it at its next step, or else in a next turn",
            None => "queued; nobody of that name is online",
        }
    }

    pub(super) async fn send_status(self: Arc<Self>, member: Member, Lookup { message_id }: Lookup) -> Result<Reply> {
        let read = move |db: &Db| {
            let mail = db.mail(&message_id.to_lowercase())?;
            if mail.as_ref().is_some_and(|mail| mail.from != member.name) {
                return Err(forbidden("That message is not yours."));
            }
            let receipts = mail.as_ref().map(|mail| db.receipts(mail.seq)).transpose()?.unwrap_or_default();
            let state = if mail.is_some() { "stored" } else { "not_stored" };
            Ok(json!({"id": message_id, "state": state, "checkedAt": now_ms(), "message": mail, "receipts": receipts}))
        };
        self.store.read(read).await.map(Reply::from)
    }
}

fn known(db: &Db, id: &str, parameter: &str) -> Result<Mail> {
    db.mail(id)?.ok_or(Error::new(ErrorKind::NotFound, format!("`{parameter}` is not the id of a message.")))
}
