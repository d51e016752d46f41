//! A room's discussion, as a council or a vote is given it.

use crate::{
    model::{
        blind,
        room::{Author, Body, Message},
        text,
        turn::TurnState,
    },
    rooms::mentions,
};

/// Of a longer discussion, the latest messages are carried.
const CARRIED_LIMIT: usize = 64 << 10;

/// A room's conversation, for readers who are not to know which agent said what.
#[derive(Default)]
pub struct Discussion {
    pub text: String,
    pub messages: usize,
    pub left_out: usize,
    /// The owner's last message, less its mentions.
    pub last_question: String,
}

impl Discussion {
    pub fn of(mut messages: Vec<Message>) -> Self {
        messages.sort_by_key(|message| message.number);
        let is_said = |message: &&Message| match &message.body {
            Body::Note { to, .. } => to.is_none(),
            Body::Answer { turn, .. } => turn.state() == TurnState::Success,
            Body::Notice { .. } => false,
        };
        let is_human = |message: &Message| matches!(message.body, Body::Note { author: Author::Human, .. });
        let said: Vec<&Message> = messages.iter().filter(is_said).collect();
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
            format!("{who}:\n{}", text::head(&replace_mentions(&text, alias), CARRIED_LIMIT / 4))
        };
        let mut room = CARRIED_LIMIT + 16;
        let fits = |entry: &String| room.checked_sub(entry.len()).map(|left| room = left).is_some();
        let mut entries: Vec<String> = said.iter().rev().map(entry).take_while(fits).collect();
        entries.reverse();
        let unmention = |name: &str| (alias(name).is_some() || name == mentions::ALL).then(String::new);
        let last = said.iter().rfind(|message| is_human(message)).map(|it| replace_mentions(it.text(), unmention));
        Self {
            text: entries.join("\n\n"),
            messages: entries.len(),
            left_out: said.len() - entries.len(),
            last_question: last.unwrap_or_default().trim().to_owned(),
        }
    }
}

fn replace_mentions(text: &str, with: impl Fn(&str) -> Option<String>) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for span in mentions::spans(text) {
        if let Some(replacement) = with(&text[span.start + 1..span.end]) {
            replaced.extend([&text[done..span.start], &replacement]);
            done = span.end;
        }
    }
    replaced + &text[done..]
}
