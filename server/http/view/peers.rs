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
    pub fn read(app: &App, db: &Db, project: &ProjectId, thread: Option<&str>) -> Result<Self> {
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
        let mail = match &thread {
            Some(mail) => db.thread(thread_of(&mail.conversation_id), THREAD_SHOWN)?.into_iter().rev().collect(),
            None => latest_mail(db)?,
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
        Ok(Self { base, page, rows, thread, asking, mail: mail.into_iter().map(with_readers).collect::<Result<_>>()? })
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

/// Reads the latest mail, newest first. What was written to the owner is not pushed out by what the agents write to each other.
fn latest_mail(db: &Db) -> Result<Vec<Mail>> {
    let mut mail = db.latest_mail(MAIL_SHOWN)?;
    mail.extend(db.mail_to_owner(MAIL_SHOWN)?);
    mail.sort_by_key(|mail| std::cmp::Reverse(mail.seq));
    mail.dedup_by_key(|mail| mail.seq);
    Ok(mail)
}

/// Lists the subagents below `supervisor`, depth first.
fn under<'a>(supervisor: &str, jobs: &'a [Subagent]) -> Vec<&'a Subagent> {
    jobs.iter()
        .filter(|job| job.supervisor == supervisor)
        .flat_map(|job| [job].into_iter().chain(under(&job.name, jobs)))
        .collect()
}
