//! Turns a room's messages into background for a council, a vote or a job, with the agents' names taken out.

use crate::{
    model::{author::Author, blind, text, turn::TurnState},
    rooms::{
        mentions,
        model::{Body, Message},
    },
};

/// The most bytes that a discussion holds. A longer conversation loses its oldest messages.
const BYTE_LIMIT: usize = 64 << 10;

/// A room's conversation, for readers who must not know which agent said what.
#[derive(Default)]
pub struct Discussion {
    pub text: String,
    /// How many messages `text` holds, and how many earlier ones did not fit.
    pub messages: usize,
    pub left_out: usize,
    /// The owner's last message, with its mentions removed.
    pub last_question: String,
}

impl Discussion {
    pub fn of(mut messages: Vec<Message>) -> Self {
        messages.sort_by_key(|message| message.number);
        let is_public = |message: &&Message| match &message.body {
            Body::Note { to, .. } => to.is_none(),
            Body::Answer { turn, .. } => turn.state() == TurnState::Success,
            Body::Notice { .. } => false,
        };
        let is_human = |message: &Message| matches!(message.body, Body::Note { author: Author::Human, .. });
        let public: Vec<&Message> = messages.iter().filter(is_public).collect();
        let mut speakers: Vec<&str> = Vec::new();
        for message in messages.iter().filter(|it| !is_human(it) && !matches!(it.body, Body::Notice { .. })) {
            if !speakers.contains(&message.author()) {
                speakers.push(message.author());
            }
        }
        let alias = |name: &str| {
            speakers.iter().position(|it| it.eq_ignore_ascii_case(name)).map(|at| format!("Speaker {}", at + 1))
        };
        let entry = |message: &&Message| {
            let text = message.turn().map_or(message.text().into(), |turn| blind::text_of(turn, message.text(), ""));
            let who = alias(message.author()).unwrap_or("The person".into());
            format!("{who}:\n{}", text::head(&replace_mentions(&text, alias), BYTE_LIMIT / 4))
        };
        let mut space = BYTE_LIMIT + 16;
        let mut entries = Vec::new();
        for entry in public.iter().rev().map(entry) {
            if entry.len() > space {
                break;
            }
            space -= entry.len();
            entries.push(entry);
        }
        entries.reverse();
        let unmention =
            |name: &str| if alias(name).is_some() || name == mentions::ALL { Some(String::new()) } else { None };
        let last = public.iter().rfind(|message| is_human(message)).map(|it| replace_mentions(it.text(), unmention));
        Self {
            text: entries.join("\n\n"),
            messages: entries.len(),
            left_out: public.len() - entries.len(),
            last_question: last.unwrap_or_default().trim().to_owned(),
        }
    }
}

fn replace_mentions(text: &str, with: impl Fn(&str) -> Option<String>) -> String {
    let mut replaced = String::new();
    let mut copied_to = 0;
    for span in mentions::spans(text) {
        if let Some(replacement) = with(&text[span.start + 1..span.end]) {
            replaced.extend([&text[copied_to..span.start], &replacement]);
            copied_to = span.end;
        }
    }
    replaced + &text[copied_to..]
}
