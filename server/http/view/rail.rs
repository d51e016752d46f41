//! The rail's list of rooms, councils, votes and swarms, under their project and whoever started them.

use crate::{
    model::Result,
    store::{Db, Listed},
};
use askama::Template;

/// A project's own page lists the rest.
const SHOWN: u32 = 80;

/// What a page is about. It is named in the address of the page's stream.
#[derive(Clone, PartialEq, strum::Display)]
pub enum Subject {
    #[strum(to_string = "room.{0}")]
    Room(String),
    #[strum(to_string = "council.{0}")]
    Council(String),
    #[strum(to_string = "deliberation.{0}")]
    Deliberation(String),
    #[strum(to_string = "swarm.{0}")]
    Swarm(String),
    #[strum(to_string = "decisions")]
    Decisions,
    #[strum(to_string = "job.{0}")]
    Job(String),
    #[strum(to_string = "manifest.{0}")]
    Manifest(String),
    #[strum(to_string = "jobs")]
    Jobs,
    /// With the id of a message, for its thread alone.
    #[strum(to_string = "peers.{0}")]
    Peers(String),
    #[strum(to_string = "waiting")]
    Waiting,
    #[strum(to_string = "network")]
    Network,
    #[strum(to_string = "other")]
    Other,
}

impl Subject {
    /// Of one that can be shared.
    pub fn path(&self) -> Option<String> {
        match self {
            Self::Room(id) => Some(format!("/rooms/{id}")),
            Self::Council(id) => Some(format!("/councils/{id}")),
            Self::Deliberation(id) => Some(format!("/deliberations/{id}")),
            _ => None,
        }
    }
}

impl From<&str> for Subject {
    fn from(name: &str) -> Self {
        match name.split_once('.') {
            Some(("room", id)) => Self::Room(id.into()),
            Some(("council", id)) => Self::Council(id.into()),
            Some(("deliberation", id)) => Self::Deliberation(id.into()),
            Some(("swarm", id)) => Self::Swarm(id.into()),
            Some(("job", id)) => Self::Job(id.into()),
            Some(("manifest", id)) => Self::Manifest(id.into()),
            _ if name == "decisions" => Self::Decisions,
            Some(("peers", id)) => Self::Peers(id.into()),
            _ if name == "waiting" => Self::Waiting,
            _ if name == "network" => Self::Network,
            _ if name == "jobs" => Self::Jobs,
            _ => Self::Other,
        }
    }
}

#[derive(Template)]
#[template(path = "parts/rail.html")]
pub struct Rail {
    base: String,
    project: String,
    subject: Subject,
    unfinished_jobs: u32,
    /// How much waits for the owner, and when an agent last asked something of them.
    waiting: (u32, i64),
    groups: Vec<Group>,
}

struct Group {
    project: String,
    label: String,
    initiator: String,
    entries: Vec<Listed>,
}

impl Rail {
    fn is_open(&self, entry: &Listed) -> bool {
        matches!(&self.subject, Subject::Room(open) | Subject::Council(open) | Subject::Deliberation(open) | Subject::Swarm(open) if *open == entry.id)
    }

    fn is_about_jobs(&self) -> bool {
        matches!(self.subject, Subject::Jobs | Subject::Job(_) | Subject::Manifest(_))
    }

    /// The groups of `project` come first.
    pub fn read(db: &Db, base: String, project: &str, subject: &Subject) -> Result<Self> {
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
                    let (project, label) = (entry.project.clone(), entry.project_label.clone());
                    groups.push(Group { project, label, initiator, entries: vec![entry] });
                }
            }
        }
        groups
            .sort_by_cached_key(|group| (group.project != project, group.label.to_lowercase(), group.project.clone()));
        Ok(Self {
            base,
            project: project.to_owned(),
            subject: subject.clone(),
            unfinished_jobs: db.unfinished_jobs()?,
            waiting: db.waiting()?,
            groups,
        })
    }
}
