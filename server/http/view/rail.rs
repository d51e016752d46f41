//! The rail's list of rooms, under their project and whoever started them.

use crate::{
    model::Result,
    store::{Db, RoomSummary},
};
use askama::Template;

/// A project's own page lists the rest.
const ROOMS_SHOWN: u32 = 80;

/// What a page is about. It is named in the address of the page's stream.
#[derive(Clone, PartialEq, strum::Display)]
pub enum Subject {
    #[strum(to_string = "room.{0}")]
    Room(String),
    #[strum(to_string = "job.{0}")]
    Job(String),
    #[strum(to_string = "manifest.{0}")]
    Manifest(String),
    #[strum(to_string = "jobs")]
    Jobs,
    #[strum(to_string = "other")]
    Other,
}

impl From<&str> for Subject {
    fn from(name: &str) -> Self {
        match name.split_once('.') {
            Some(("room", id)) => Self::Room(id.into()),
            Some(("job", id)) => Self::Job(id.into()),
            Some(("manifest", id)) => Self::Manifest(id.into()),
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
    groups: Vec<Group>,
}

struct Group {
    project: String,
    label: String,
    initiator: String,
    rooms: Vec<RoomSummary>,
}

impl Rail {
    fn is_open(&self, room: &str) -> bool {
        matches!(&self.subject, Subject::Room(open) if open == room)
    }

    fn is_about_jobs(&self) -> bool {
        matches!(self.subject, Subject::Jobs | Subject::Job(_) | Subject::Manifest(_))
    }

    /// The groups of `project` come first.
    pub fn read(db: &Db, base: String, project: &str, subject: &Subject) -> Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        for summary in db.rooms(None, ROOMS_SHOWN)? {
            let room = &summary.room;
            let initiator = match (&*room.initiator_host, &*room.initiator_agent) {
                (host @ ("browser" | "terminal"), "human") => format!("the {host}"),
                (host, agent) if agent == "human" || agent == host => host.to_owned(),
                (host, agent) => format!("{agent} in {host}"),
            };
            let key = (&room.project, &room.project_label, &initiator);
            match groups.iter_mut().find(|group| (&group.project, &group.label, &group.initiator) == key) {
                Some(group) => group.rooms.push(summary),
                None => {
                    let (project, label) = (room.project.clone(), room.project_label.clone());
                    groups.push(Group { project, label, initiator, rooms: vec![summary] });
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
            groups,
        })
    }
}
