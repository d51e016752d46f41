//! Renders the parts of a room's page around its feed: the participants, the title, the settings and the relay bar.

use super::RoomSnapshot;
use crate::{model::text::count, rooms::model::Participant};
use askama::Template;

/// The list of participants in the drawer.
#[derive(Template)]
#[template(path = "parts/participants.html")]
pub struct ParticipantList<'a> {
    pub snapshot: &'a RoomSnapshot,
}

impl ParticipantList<'_> {
    /// Describes the backend, model and tier that were asked for, which may differ from the model that was served.
    fn declared(&self, participant: &Participant) -> String {
        let tier = participant.tier;
        let model = participant.model.as_deref().unwrap_or("not asked yet");
        participant.identity.as_ref().map_or(format!("{model} · {tier}"), |identity| {
            format!("{} · {} · {tier}", identity.backend, identity.model.as_deref().unwrap_or("default"))
        })
    }

    fn served(&self, participant: &Participant) -> Option<String> {
        participant.session.as_ref()?.served_model.clone()
    }
}

/// The checkboxes above the message box, which choose whom to ask.
#[derive(Template)]
#[template(path = "parts/chips.html")]
pub struct RecipientChips<'a> {
    pub snapshot: &'a RoomSnapshot,
}

impl RecipientChips<'_> {
    fn is_busy(&self, agent: &str) -> bool {
        self.snapshot.pending_answers.iter().any(|answer| answer.author() == agent)
    }
}

#[derive(Template)]
#[template(path = "parts/room-title.html")]
pub struct RoomTitle<'a> {
    pub snapshot: &'a RoomSnapshot,
}

/// The fields of the Settings dialog, which follow what is changed elsewhere until the reader types in them.
#[derive(Template)]
#[template(path = "parts/settings-fields.html")]
pub struct SettingsFields<'a> {
    pub snapshot: &'a RoomSnapshot,
}

/// The bar that shows who is to speak next without being asked by a person, with Pause or Continue.
#[derive(Template)]
#[template(path = "parts/relay.html")]
pub struct RelayBar<'a> {
    pub snapshot: &'a RoomSnapshot,
}

impl RelayBar<'_> {
    /// Says how many turns Continue leads to.
    fn turns(&self) -> String {
        let relay = &self.snapshot.relay;
        match relay.steps_left() {
            0 => format!("up to {}", count(relay.cap, "turn")),
            steps => count(steps, "turn"),
        }
    }
}
