//! The rail's list of rooms, under their project and whoever started them.

use crate::{
    model::Result,
    store::{Db, RoomSummary},
};
use askama::Template;

/// A project's own page lists the rest.
const ROOMS_SHOWN: u32 = 80;

#[derive(Template)]
#[template(path = "parts/rail.html")]
pub struct Rail {
    base: String,
    current: String,
    groups: Vec<Group>,
}

struct Group {
    project: String,
    label: String,
    initiator: String,
    rooms: Vec<RoomSummary>,
}

impl Rail {
    /// The groups of `project` come first. `current` is the id of the open room.
    pub fn read(db: &Db, base: String, project: &str, current: Option<&str>) -> Result<Self> {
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
        Ok(Self { base, current: current.unwrap_or_default().to_owned(), groups })
    }
}
