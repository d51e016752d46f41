//! Renders the body of the Peers page: the sessions on the bridge, their subagents, and their mail.

use super::{markdown, time_of_day};
use crate::{
    bridge::{
        OnlineSession,
        subagents::model::{State, Subagent},
    },
    http::App,
    mail::model::{Kind, Mail, OWNER, thread_of},
    model::{Result, id::ProjectId, text},
    store::Db,
};
use askama::Template;

const MAIL_SHOWN: u32 = 30;
const THREAD_SHOWN: u32 = 200;
const JOBS_SHOWN: u32 = 60;

#[derive(Template)]
#[template(path = "parts/peers.html")]
pub struct Peers {
    base: String,
    page: String,
    rows: Vec<PeerRow>,
    /// The message whose thread alone is shown.
    pub thread: Option<Mail>,
    /// The messages, each with a line that says who has read it.
    mail: Vec<(Mail, String)>,
    /// Whether the mail is the latest, as opposed to an older page of it.
    pub is_latest: bool,
    /// The `before` of the page with older mail, if there is any.
    older: Option<i64>,
    /// The jobs that wait for an approval.
    asking: Vec<String>,
}

/// A session that is online, or that has jobs.
struct PeerRow {
    name: String,
    session: Option<OnlineSession>,
    is_main: bool,
    unread: u32,
    /// The session's subagents, each listed after its own supervisor, and with the id of its latest job.
    jobs: Vec<(Subagent, Option<String>)>,
}

impl Peers {
    pub fn read(app: &App, db: &Db, project: &ProjectId, thread: Option<&str>, before: Option<i64>) -> Result<Self> {
        let sessions = app.bridge.sessions();
        let jobs = db.subagents(None, JOBS_SHOWN)?;
        let mut rows: Vec<PeerRow> = Vec::new();
        for name in sessions.iter().map(|session| &session.peer.name).chain(jobs.iter().map(|job| &job.root)) {
            if rows.iter().all(|row| row.name != *name) {
                let session = sessions.iter().find(|session| session.peer.name == *name).cloned();
                let available_sessions = session
                    .iter()
                    .flat_map(|online| app.bridge.available_sessions(&online.peer.project.id))
                    .collect::<Vec<_>>();
                let is_main = available_sessions.len() > 1 && available_sessions[0] == *name;
                let latest = |job: &Subagent| Ok((job.clone(), db.latest_job_of(&job.name)?.map(|id| id.to_string())));
                let jobs = under(name, &jobs).into_iter().map(latest).collect::<Result<_>>()?;
                rows.push(PeerRow { name: name.clone(), session, is_main, unread: db.unread_count(name)?, jobs });
            }
        }
        let thread = thread.map(|id| db.mail(id)).transpose()?.flatten();
        let MailPage { mail, older } = match &thread {
            Some(mail) => MailPage::of_thread(db, mail)?,
            None => MailPage::read(db, before)?,
        };
        let with_readers = |mail: Mail| {
            let receipts = db.receipts(mail.seq)?.into_iter().filter(|receipt| receipt.recipient != OWNER).take(8);
            let states = receipts.map(|receipt| {
                format!(" · {} by {}", if receipt.read_at.is_some() { "read" } else { "not read" }, receipt.recipient)
            });
            Ok((mail, states.collect()))
        };
        let base = app.access.base();
        let page = format!("{base}/projects/{project}/peers");
        let asking = super::waiting::Request::all(db, &base)?.into_iter().map(|request| request.who).collect();
        let mail = mail.into_iter().map(with_readers).collect::<Result<_>>()?;
        let is_latest = before.is_none() || thread.is_some();
        Ok(Self { base, page, rows, thread, asking, mail, is_latest, older })
    }

    /// Lists the names that the owner can write to.
    pub fn addresses(&self) -> Vec<&str> {
        let online = self.rows.iter().filter(|row| row.session.is_some()).map(|row| &row.name);
        let active =
            self.rows.iter().flat_map(|row| &row.jobs).filter(|(job, _)| job.is_active()).map(|(job, _)| &job.name);
        online.chain(active).map(String::as_str).collect()
    }

    fn body(&self, mail: &Mail) -> String {
        markdown::render(&text::head(&mail.body, if self.thread.is_some() { usize::MAX } else { 400 }), &[])
    }

    fn label(mail: &Mail) -> Option<String> {
        if mail.kind == Kind::Message { mail.is_quiet().then(|| "note".into()) } else { Some(mail.kind.to_string()) }
    }

    fn badge_class(job: &Subagent) -> &'static str {
        match job.state {
            State::Queued | State::Running => "busy",
            State::Done => "good",
            State::Cancelled => "",
            State::Failed | State::Interrupted => "warn",
        }
    }
}

struct MailPage {
    mail: Vec<Mail>,
    /// The `seq` that older mail comes before, if there is any.
    older: Option<i64>,
}

impl MailPage {
    /// Reads a page of mail, newest first. On the latest page, what was written to the owner is not pushed out by what
    /// the agents write to each other.
    fn read(db: &Db, before: Option<i64>) -> Result<Self> {
        let mut page = Self::cut(db.mail_before(before.unwrap_or(i64::MAX), MAIL_SHOWN + 1)?, MAIL_SHOWN);
        if before.is_none() {
            page.mail.extend(db.mail_to_owner(MAIL_SHOWN)?);
            page.mail.sort_by_key(|mail| std::cmp::Reverse(mail.seq));
            page.mail.dedup_by_key(|mail| mail.seq);
        }
        Ok(page)
    }

    /// Reads the end of a message's thread, oldest first.
    fn of_thread(db: &Db, mail: &Mail) -> Result<Self> {
        let mut page = Self::cut(db.thread(thread_of(&mail.conversation_id), THREAD_SHOWN + 1)?, THREAD_SHOWN);
        page.mail.reverse();
        Ok(page)
    }

    /// Keeps the first `count` of some messages that are newest first.
    fn cut(mut mail: Vec<Mail>, count: u32) -> Self {
        let has_older = mail.len() > count as usize;
        mail.truncate(count as usize);
        let older = if has_older { mail.last().map(|mail| mail.seq) } else { None };
        Self { mail, older }
    }
}

/// Lists the subagents below `supervisor`, depth first.
fn under<'a>(supervisor: &str, jobs: &'a [Subagent]) -> Vec<&'a Subagent> {
    jobs.iter()
        .filter(|job| job.supervisor == supervisor)
        .flat_map(|job| [job].into_iter().chain(under(&job.name, jobs)))
        .collect()
}
