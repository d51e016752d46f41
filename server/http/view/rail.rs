//! Renders the rail, the sidebar of every page: the latest rooms, runs and swarms of each project.

use crate::{
    http::Subject,
    mail::model::thread_of,
    manifests::ManifestWorkflow,
    model::{Result, id::ProjectId, project::Project},
    runs::Workflow,
    store::{Db, Listed, WaitingCount},
};
use askama::Template;

/// How many entries the rail shows of the open project, of each other one, and in all. A project's history has the rest.
const SHOWN_OF_OWN: u32 = 30;
const SHOWN_OF_OTHER: u32 = 8;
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
    groups: Vec<Group>,
    pub peers_link: PeersLink,
}

/// The one link at the rail's foot that can have news.
#[derive(Template)]
#[template(path = "parts/peers-link.html")]
pub struct PeersLink {
    url: String,
    /// When the owner was last written to, and whether this page shows that mail.
    mail_ms: i64,
    shows_mail: bool,
}

struct Group {
    project: Project,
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

    fn is_first_page_of(&self, group: &Group) -> bool {
        self.subject == Subject::Project && group.project.id == self.project
    }

    fn is_about_jobs(&self) -> bool {
        match &self.subject {
            Subject::Run { kind, .. } => kind == ManifestWorkflow::KIND.name,
            other => matches!(other, Subject::Jobs | Subject::Job(_)),
        }
    }

    /// Reads the rail. `project` comes first, even if it has no entry.
    pub fn read(db: &Db, base: String, project: &ProjectId, subject: &Subject) -> Result<Self> {
        let mut groups = vec![Group { project: db.project(project)?, entries: Vec::new() }];
        for entry in db.listing_around(project, SHOWN_OF_OWN, SHOWN_OF_OTHER, SHOWN)? {
            match groups.iter_mut().find(|group| group.project.id == entry.project) {
                Some(group) => group.entries.push(entry),
                None => groups.push(Group { project: db.project(&entry.project)?, entries: vec![entry] }),
            }
        }
        groups[1..].sort_by_cached_key(|group| (group.project.name.to_lowercase(), group.project.id.clone()));
        let latest_mail = db.mail_to_owner(1)?.pop();
        let shows_mail = match subject {
            Subject::Peers(id) => match (db.mail(id)?, &latest_mail) {
                (Some(open), Some(latest)) => thread_of(&open.conversation_id) == thread_of(&latest.conversation_id),
                _ => true,
            },
            _ => false,
        };
        let mail_ms = latest_mail.map_or(0, |mail| mail.created_at);
        Ok(Self {
            peers_link: PeersLink { url: format!("{base}/projects/{project}/peers"), mail_ms, shows_mail },
            base,
            project: project.clone(),
            subject: subject.clone(),
            unfinished_jobs: db.unfinished_jobs()?,
            waiting: db.waiting()?,
            groups,
        })
    }
}

/// Says where an entry was started, as in `the terminal` or `reviewer in cursor`.
pub(super) fn origin(entry: &Listed) -> String {
    match (&*entry.initiator.host, &*entry.initiator.agent) {
        (host @ ("browser" | "terminal"), "human") => format!("the {host}"),
        (host, agent) if agent == "human" || agent == host => host.to_owned(),
        (host, agent) => format!("{agent} in {host}"),
    }
}
