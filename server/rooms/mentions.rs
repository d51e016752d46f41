//! Finds the `@names` in a message. A name is ignored in code, a quotation, a link, a path or an e-mail address, and
//! after a backslash.

use crate::model::{Error, ErrorKind, Result, text};
use comrak::{Arena, Node, Options, nodes::NodeValue};
use std::ops::Range;

pub const ALL: &str = "all";

/// Returns the agents that a message asks, in order. `others` are the agents that a mention would bring into the room.
pub fn resolve(message: &str, participants: &[String], others: &[String]) -> Result<Vec<String>> {
    let known = || participants.iter().chain(others).map(String::as_str);
    let mut asked: Vec<String> = Vec::new();
    for name in find(message) {
        let exact = known().find(|known| *known == name);
        let named = match exact.or_else(|| known().find(|known| known.eq_ignore_ascii_case(&name))) {
            _ if name.eq_ignore_ascii_case(ALL) && participants.is_empty() => {
                return Err(Error::invalid("`@all` asks nobody, because this room has no agents yet.")
                    .hint("Name one to bring it in, as in `@claude`."));
            }
            _ if name.eq_ignore_ascii_case(ALL) => participants.to_vec(),
            Some(agent) => vec![agent.to_owned()],
            // Prose is full of other @words, such as decorators and people. Only a near miss, or one that
            // opens the message, is taken for a mistake.
            None => match text::closest(&name, known()) {
                Some(meant) => {
                    return Err(Error::new(ErrorKind::AgentNotFound, format!("There is no agent `@{name}`."))
                        .hint(format!("Did you mean `@{meant}`? If not, put it in backticks.")));
                }
                None if message.trim_start().strip_prefix('@').is_some_and(|rest| rest.starts_with(&name)) => {
                    let here: String = participants.iter().map(|known| format!("`@{known}`, ")).collect();
                    let or = if here.is_empty() { "" } else { "or " };
                    return Err(Error::new(ErrorKind::AgentNotFound, format!("There is no agent `@{name}`.")).hint(
                        format!("You can ask {here}{or}any agent in `convene list`. If it is not a name, put it in backticks."),
                    ));
                }
                None => continue,
            },
        };
        for agent in named {
            if !asked.contains(&agent) {
                asked.push(agent);
            }
        }
    }
    Ok(asked)
}

pub(super) fn find(message: &str) -> Vec<String> {
    let arena = Arena::new();
    let mut options = Options::default();
    options.extension.autolink = true;
    options.parse.escaped_char_spans = true;
    let mut prose = String::new();
    for node in comrak::parse_document(&arena, message, &options).descendants() {
        let is_set_apart =
            || node.ancestors().any(|it| matches!(it.data().value, NodeValue::Link(_) | NodeValue::BlockQuote));
        match &node.data().value {
            NodeValue::Text(text) if !is_set_apart() => prose.push_str(text),
            // The escaped character follows as text. Only an `@` keeps its backslash, which `spans` looks for.
            NodeValue::Escaped if is_escaped_at_sign(node) => prose.push('\\'),
            NodeValue::Escaped => {}
            _ => prose.push(' '),
        }
    }
    spans(&prose).map(|span| prose[span.start + 1..span.end].to_owned()).collect()
}

fn is_escaped_at_sign(escape: Node) -> bool {
    escape.first_child().is_some_and(|child| matches!(&child.data().value, NodeValue::Text(text) if text == "@"))
}

/// Where the mentions are in plain prose, each with its `@`.
pub fn spans(prose: &str) -> impl Iterator<Item = Range<usize>> {
    let mut previous_end = None;
    prose.match_indices('@').filter_map(move |(at, _)| {
        let joined = prose[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || "._-+/\\@=:".contains(c));
        let rest = &prose[at + 1..];
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).unwrap_or(rest.len());
        let name = rest[..end].trim_end_matches(['.', '-', '_']);
        let is_path = rest[end..].starts_with('/') && !rest[end..].starts_with("/@");
        let after_mention = previous_end.is_some_and(|end: usize| &prose[end..at] == "/");
        let is_mention =
            (!joined || after_mention) && !is_path && name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !is_mention {
            return None;
        }
        let end = at + 1 + name.len();
        previous_end = Some(end);
        Some(at..end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(message: &str, expected: &[&str]) {
        let asked = resolve(message, &["claude".into(), "codex".into()], &["gpt-5.5_a".into()]).unwrap();
        assert_eq!(asked, expected, "{message}");
    }

    #[test]
    fn a_mention_asks_once() {
        check("@codex, and @Claude: why? (@codex)", &["codex", "claude"]);
        check("What do you think, **@claude**.", &["claude"]);
        check("@gpt-5.5_a then @all", &["gpt-5.5_a", "claude", "codex"]);
        check(r"\*@gpt-5.5\_a, not \@codex", &["gpt-5.5_a"]);
        check("@claude/@codex 请问@gpt-5.5_a怎么看", &["claude", "codex", "gpt-5.5_a"]);
    }

    #[test]
    fn other_at_signs_ask_nobody() {
        for message in [
            "mail ops@codex.example or ops@codex",
            "run `@codex` or ``a ` @codex``",
            "```\n@codex\n```",
            "~~~py\n@codex\nnever closed",
            "see https://social.example/@codex and npm i @codex/sdk",
            r"\@codex is a name, and so is **\@claude**, \@all or \@cluade",
            "Why @Override, asks @someone",
        ] {
            check(message, &[]);
        }
    }

    #[test]
    fn a_near_miss_is_refused() {
        let error = resolve("@cluade hi", &["claude".into()], &[]).unwrap_err();
        assert!(error.hints[0].contains("`@claude`"));
        assert_eq!(resolve(" @gemini hi", &["claude".into()], &[]).unwrap_err().kind, ErrorKind::AgentNotFound);
    }

    crate::model::mangle::survives!(["@ash, `@birch` a@b.c\n```\n@all\n```\n> @cedar."], |text| resolve(
        text,
        &["ash".into()],
        &["birch".into()]
    ));
}
