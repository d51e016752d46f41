//! Renders the rail, the sidebar of every page: the rooms, runs and swarms, grouped by project and by who started them.

use crate::{
    http::Subject,
    mail::model::thread_of,
    manifests::ManifestWorkflow,
    model::{Result, id::ProjectId},
    runs::Workflow,
    store::{Db, Listed, WaitingCount},
};
use askama::Template;

/// How many entries the rail shows. A project's own page lists the rest.
const SHOWN: u32 = 80;

#[derive(Template)]
#[template(path = "parts/rail.html")]
pub struct Rail {
    base: String,
    project: ProjectId,
    subject: Subject,
    unfinished_jobs: u32,
    /// How much waits for the owner, and when an agent last asked something of them.
    waiting: WaitingCount,
    /// When the owner was last written to, and whether this page shows that mail.
    mail_ms: i64,
    shows_mail: bool,
    groups: Vec<Group>,
}

struct Group {
    project: ProjectId,
    label: String,
    initiator: String,
    entries: Vec<Listed>,
}

impl Rail {
    fn is_open(&self, entry: &Listed) -> bool {
        match &self.subject {
            Subject::Room(open) => **open == *entry.id,
            Subject::Run { id: open, .. } | Subject::Swarm(open) => *open == entry.id,
            _ => false,
        }
    }

    fn is_about_jobs(&self) -> bool {
        match &self.subject {
            Subject::Run { kind, .. } => kind == ManifestWorkflow::KIND.name,
            other => matches!(other, Subject::Jobs | Subject::Job(_)),
        }
    }

    /// Reads the rail. The groups of `project` come first.
    pub fn read(db: &Db, base: String, project: &ProjectId, subject: &Subject) -> Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        for entry in db.listing(None, None, SHOWN)? {
            let initiator = match (&*entry.initiator.host, &*entry.initiator.agent) {
                (host @ ("browser" | "terminal"), "human") => format!("the {host}"),
                (host, agent) if agent == "human" || agent == host => host.to_owned(),
                (host, agent) => format!("{agent} in {host}"),
            };
            let key = (&entry.project, &entry.project_label, &initiator);
            match groups.iter_mut().find(|group| (&group.project, &group.label, &group.initiator) == key) {
                Some(group) => group.entries.push(entry),
                None => {
                    let project = entry.project.clone();
                    let label = entry.project_label.clone();
                    groups.push(Group { project, label, initiator, entries: vec![entry] });
                }
            }
        }
        groups
            .sort_by_cached_key(|group| (group.project != *project, group.label.to_lowercase(), group.project.clone()));
        let latest_mail = db.mail_to_owner(1)?.pop();
        let shows_mail = match subject {
            Subject::Peers(id) => match (db.mail(id)?, &latest_mail) {
                (Some(open), Some(latest)) => thread_of(&open.conversation_id) == thread_of(&latest.conversation_id),
                _ => true,
            },
            _ => false,
        };
        Ok(Self {
            mail_ms: latest_mail.map_or(0, |mail| mail.created_at),
            shows_mail,
            base,
            project: project.clone(),
            subject: subject.clone(),
            unfinished_jobs: db.unfinished_jobs()?,
            waiting: db.waiting()?,
            groups,
        })
    }
}
