//! Sending mail: whom an address means, who may write to whom, and storing it exactly once.

use super::{
    Bridge, Member, Reply, envelope, forbidden,
    sessions::{CLAIM_MS, is_session_name},
};
use crate::{
    model::{
        Error, ErrorKind, Result, id,
        mail::{BODY_LIMIT, CONVENE, Host, Kind, Letter, Mail, OWNER, thread_of},
        network, now_ms,
        subagent::{Subagent, is_job_name},
        text,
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
    to: String,
    #[schemars(length(min = 1, max = 200_000))]
    message: String,
    reply_to: Option<String>,
    #[schemars(length(max = 200))]
    conversation_id: Option<String>,
    /// Refuse if unread mail of theirs, or in the thread, follows this id
    if_no_newer_than: Option<String>,
    /// A note wakes nobody; a job's question gets its supervisor's attention
    message_kind: Option<Purpose>,
    /// Makes a retry safe
    #[schemars(extend("format" = "uuid"))]
    message_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Purpose {
    Note,
    Question,
}

#[derive(Deserialize, JsonSchema)]
pub struct Lookup {
    #[schemars(extend("format" = "uuid"))]
    message_id: String,
}

/// Where a message goes.
#[derive(Default)]
struct Route {
    recipients: Vec<String>,
    /// They get it quietly.
    copies: Vec<String>,
    is_to_a_kind: bool,
    is_quiet: bool,
    /// Set between jobs, to the most hops that their thread may have.
    sibling_limit: Option<u32>,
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
        let (cwd, settings) = Default::default();
        let owner =
            Member { name: OWNER.into(), agent: Host::Other, session: None, cwd, project, env, settings, job: None };
        let route = match self.store.read(move |db| db.find_subagent(&name)).await? {
            Some(job) if job.is_active() => Ok(Route::to(job.name)),
            Some(_) => Err(Error::new(ErrorKind::Conflict, "That job has ended. Continue it from its own page.")),
            None => self.route_from_session(&owner, &to).await,
        };
        let sending = Sending { to, message, reply_to, ..Sending::default() };
        Ok(self.store_mail(&owner, sending, route).await?.0)
    }

    async fn route_from_session(&self, member: &Member, to: &str) -> Result<Route> {
        let mut others = self.sessions();
        others.retain(|session| session.peer.name != member.name);
        let nobody = |why: String| Error::new(ErrorKind::NotFound, why).hint("`peers` lists who is online.");
        let mut route = Route::default();
        if to == "*" || to == "jobs:*" {
            let (jobs, seen) =
                self.store.read(|db| Ok((db.active_subagents()?, db.peers_seen_since(now_ms() - CLAIM_MS)?))).await?;
            let elsewhere = self.paired_machines().await?.into_iter().flat_map(|(_, peers)| peers).map(|it| it.name);
            let sessions =
                others.into_iter().map(|session| session.peer).chain(seen).map(|peer| peer.name).chain(elsewhere);
            let jobs = jobs.into_iter().filter(|job| job.supervisor == member.name).map(|job| job.name);
            route.recipients = sessions.filter(|name| to == "*" && *name != member.name).chain(jobs).collect();
        } else if let Some(project) = to.strip_prefix("project:") {
            others.retain(|session| session.peer.project.name == project || session.peer.project.id == project);
            if others.windows(2).any(|pair| pair[0].peer.project.id != pair[1].peer.project.id) {
                return Err(Error::invalid(format!("Two projects are called {project}. Name a session instead.")));
            }
            route.recipients = others.into_iter().filter(|it| it.is_available).map(|it| it.peer.name).collect();
        } else if network::split(to).is_some() {
            route = Route::to(self.network.resolve(to).await?.0);
        } else if let Ok(kind) = to.parse::<Host>() {
            let names: Vec<String> =
                others.into_iter().filter(|it| it.peer.agent == kind).map(|it| it.peer.name).collect();
            if names.len() > 1 {
                return Err(Error::invalid(format!(
                    "Several {kind} sessions are online: {}. Name one.",
                    names.join(", ")
                )));
            }
            route = Route { is_to_a_kind: true, ..Route::to(names.into_iter().next().unwrap_or(to.to_owned())) };
        } else if to == member.name || member.session.as_deref() == Some(to) {
            return Err(Error::invalid("That is you."));
        } else if let Some(session) = others.iter().find(|session| session.peer.session.as_deref() == Some(to)) {
            route = Route::to(session.peer.name.clone());
        } else if is_session_name(to) || to == OWNER {
            let known = self.store.read(|db| db.peers_seen_since(0)).await?;
            let name = to.to_owned();
            if known.iter().all(|peer| peer.name != to) && self.store.read(move |db| db.pair(&name)).await.is_ok() {
                return Err(Error::invalid(format!("{to} is a machine. Write to `{to}/PEER`.")));
            }
            let by_id = known.into_iter().find(|peer| peer.session.as_deref() == Some(to));
            route = Route::to(by_id.map_or(to.to_owned(), |peer| peer.name));
        } else {
            return Err(nobody(format!("`{}` is not the address of anyone on this machine.", text::head(to, 80))));
        }
        if route.recipients.is_empty() {
            return Err(nobody(format!("There is nobody at `{}` to take it.", text::head(to, 80))));
        }
        Ok(route)
    }

    async fn route_from_job(&self, job: &Subagent, sending: &Sending) -> Result<Route> {
        let (to, parent, name) = (&sending.to, sending.reply_to.clone().unwrap_or_default(), job.name.clone());
        let answered = self.store.read(move |db| db.letter(&parent, &name)).await?;
        // Only those who may write to a job have, so it may answer them.
        let is_answer = answered.is_some_and(|letter| letter.mail.from == *to) && to != CONVENE;
        if to == "parent" || *to == job.supervisor && !is_answer {
            let is_quiet = !job.owes_answer && sending.message_kind != Some(Purpose::Question);
            return Ok(Route { is_quiet, ..Route::to(self.stand_in_for_supervisor(job).await?) });
        }
        if is_answer || job.send_to.contains(to) {
            let copies = Vec::from_iter(Some(job.supervisor.clone()).filter(|supervisor| supervisor != to));
            return Ok(Route { copies, ..Route::to(to.clone()) });
        }
        Err(forbidden("A job can write to `parent`, to its siblings and children, and to those in its `send_to`."))
    }

    async fn route_to_job(&self, member: &Member, target: &Subagent) -> Result<Route> {
        let route = Route::to(target.name.clone());
        let copies =
            |more: Option<&Subagent>| [target].into_iter().chain(more).map(|job| job.supervisor.clone()).collect();
        match member.subagent() {
            _ if self.controls(member, target).await? => Ok(route),
            Some(own) if own.name == target.name => Err(Error::invalid("That is you.")),
            Some(own) if own.supervisor == target.supervisor || own.send_to.contains(&target.name) => Ok(Route {
                copies: copies(Some(own)),
                sibling_limit: Some(sibling_limit(member.settings.max_hops)),
                ..route
            }),
            None if target.send_to.contains(&member.name) => Ok(Route { copies: copies(None), ..route }),
            _ => {
                Err(forbidden(format!("{} is somebody else's job, and you have no grant to write to it.", target.name)))
            }
        }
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
        let store = move |tx: &Tx| {
            if let Some(stored) = tx.mail(&mail.id)? {
                let content =
                    |it: &Mail| (it.from.clone(), it.to.clone(), it.body.clone(), it.reply_to.clone(), it.kind);
                let clash = Error::new(ErrorKind::Conflict, "That `message_id` belongs to another message.");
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
            mail.hop = parent.as_ref().map_or(0, |parent| parent.hop + 1);
            if let Some(seq) =
                if_no_newer_than.map(|id| known(tx, &id, "if_no_newer_than")).transpose()?.map(|it| it.seq)
            {
                for recipient in &route.recipients {
                    if tx.has_unread_after(&mail.from, seq, recipient, &mail.conversation_id)? {
                        let stale = Error::new(ErrorKind::Conflict, "Nothing was sent, since newer mail is unread.");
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
            parent.into_iter().try_for_each(|parent| tx.mark_read(&mail.from, &[parent.id]))?;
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

impl Route {
    fn to(recipient: String) -> Self {
        Self { recipients: vec![recipient], ..Self::default() }
    }
}

pub fn sibling_limit(max_hops: u32) -> u32 {
    if max_hops == 0 { 0 } else { max_hops.max(32) }
}

fn known(db: &Db, id: &str, parameter: &str) -> Result<Mail> {
    db.mail(id)?.ok_or(Error::new(ErrorKind::NotFound, format!("`{parameter}` is not the id of a message.")))
}
