//! Formats rooms and their messages as text for a terminal.

use crate::{
    cli::output,
    http::api::rooms::SendResponse,
    model::{charge::Charge, duration, turn::TurnState},
    rooms::record::{MessageRecord, RoomRecord},
};

pub fn room(room: &RoomRecord) -> String {
    let agents: Vec<String> =
        room.participants.iter().map(|member| format!("{} ({})", member.agent, member.permission)).collect();
    let agents = if agents.is_empty() { "no agents yet; mention one to bring it in".into() } else { agents.join(", ") };
    format!("# {} ({})\n{agents}\n{}", room.title, room.session_id, room.url)
}

pub fn rooms(rooms: &[RoomRecord]) -> String {
    if rooms.is_empty() {
        return "No rooms yet. `convene ask \"QUESTION\"` or `convene chat open NAME` makes one.".into();
    }

    let rows = rooms.iter().map(|room| {
        let agents: Vec<&str> = room.participants.iter().map(|member| &*member.agent).collect();
        let turns = format!("{}{}", room.tally.turns, if room.busy { ", busy" } else { "" });
        vec![room.session_id.clone(), room.project_id.clone(), room.initiator_host.clone(), turns, agents.join(", ")]
    });
    output::table_with_header(&["ROOM", "PROJECT", "FROM", "TURNS", "AGENTS"], rows)
}

pub fn messages(messages: &[MessageRecord]) -> String {
    if messages.is_empty() {
        return "No messages.".into();
    }
    messages.iter().map(message).collect::<Vec<_>>().join("\n\n")
}

fn message(message: &MessageRecord) -> String {
    let mut heading =
        vec![message.to.as_ref().map_or(message.author.clone(), |to| format!("{} to {to}", message.author))];
    let mut body = vec![message.text.trim_end().to_owned()];
    if let Some(answer) = &message.answer {
        if answer.status != TurnState::Success {
            heading.push(answer.status.to_string());
        }
        heading.extend(answer.elapsed_ms.map(duration::display));
        let charge =
            Charge { source: answer.billing, cost_usd: answer.cost_usd, list_price_usd: answer.list_price_usd };
        heading.extend(answer.tokens.map(|tokens| charge.line(tokens)));
        body.extend(answer.warnings.iter().map(|warning| format!("warning: {warning}")));
        body.extend(answer.error.iter().map(|error| format!("{}: {error}", error.kind)));
    }
    body.retain(|part| !part.is_empty());
    format!("── {}\n{}", heading.join(" · "), body.join("\n"))
}

pub fn sent(sent: &SendResponse) -> String {
    match sent {
        SendResponse::Posted { session_id, .. } | SendResponse::Queued { session_id, .. } => {
            format!("Posted in {session_id}.")
        }
        SendResponse::Idle { .. } => "The room is not paused, and nobody is due to speak just now.".into(),
        SendResponse::Forked { session_id, parent_session_id, reason, .. } => {
            format!(
                "{parent_session_id} forked: {reason}. Nobody was called.\nTo go on with its history, ask in {session_id}."
            )
        }
    }
}
