//! Finds the `@names` in a message. A name is ignored in code, a quotation, a link, a path or an e-mail address, and
//! after a backslash.

use crate::{
    model::{Env, Error, ErrorKind, Result, Tier, text},
    runtime::{Agent, AgentCatalog},
};
use comrak::{Arena, Node, Options, nodes::NodeValue};
use std::{ops::Range, path::Path};

pub const ALL: &str = "all";

/// Returns the agents that a message asks, in order, in a room that has these participants and works in `folder`.
pub fn asked_in(
    message: &str,
    participants: &[String],
    roster: &AgentCatalog,
    folder: &Path,
    env: &Env,
) -> Result<Vec<String>> {
    let others: Vec<String> = roster.names().into_iter().collect();
    let names = Names {
        participants,
        others: &others,
        can_join: &|agent| can_join(roster, agent, env),
        is_path: &|name| folder.join(name).exists(),
    };
    resolve(message, &names)
}

/// Whether an agent could answer if a mention brought it into a room: its CLI is installed, and its key is set.
pub fn can_join(roster: &AgentCatalog, name: &str, env: &Env) -> bool {
    let Ok(agent) = Agent::find(roster, name, env) else { return false };
    // A profile may name a program that is not on PATH.
    let has_program = agent.definition.profile.is_some() || agent.program(env).is_ok();
    let has_key = agent.endpoint.as_ref().is_none_or(|endpoint| endpoint.key(env).is_ok());
    has_program && has_key && agent.check(Tier::ReadOnly).is_ok()
}

/// What an `@name` in a room can refer to.
struct Names<'a> {
    participants: &'a [String],
    /// The agents that a mention would bring into the room.
    others: &'a [String],
    /// Whether one of `others` could run here. Only such an agent is suggested for a misspelt name.
    can_join: &'a dyn Fn(&str) -> bool,
    /// Whether the room's folder has a file or a folder of this name.
    is_path: &'a dyn Fn(&str) -> bool,
}

fn resolve(message: &str, names: &Names) -> Result<Vec<String>> {
    let participants = names.participants;
    let known = || participants.iter().chain(names.others).map(String::as_str);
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
            None => {
                check_unknown(&name, message, names)?;
                continue;
            }
        };
        for agent in named {
            if !asked.contains(&agent) {
                asked.push(agent);
            }
        }
    }
    Ok(asked)
}

/// Refuses a name that no agent has, if it was probably meant for one. Prose is full of other @words, such as files,
/// decorators and people, so only a near miss or a word that opens the message is taken for a mistake.
fn check_unknown(name: &str, message: &str, names: &Names) -> Result<()> {
    if has_extension(name) || (names.is_path)(name) {
        return Ok(());
    }
    let unknown = Error::new(ErrorKind::AgentNotFound, format!("There is no agent `@{name}`."));
    let is_near = |other: &&String| text::closest(name, [other.as_str()]).is_some();
    let joiners = names.others.iter().filter(is_near).filter(|other| (names.can_join)(other));
    if let Some(meant) = text::closest(name, names.participants.iter().chain(joiners).map(String::as_str)) {
        return Err(unknown.hint(format!("Did you mean `@{meant}`? If not, put it in backticks.")));
    }
    if !message.trim_start().strip_prefix('@').is_some_and(|rest| rest.starts_with(name)) {
        return Ok(());
    }
    let here: String = names.participants.iter().map(|known| format!("`@{known}`, ")).collect();
    let or = if here.is_empty() { "" } else { "or " };
    Err(unknown.hint(format!("You can ask {here}{or}any installed agent. If it is not a name, put it in backticks.")))
}

/// Whether a name ends as a file's does. The end of a model's version, as in `gpt-5.5`, does not count.
fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, end)| end.len() <= 5 && end.starts_with(|c: char| c.is_ascii_alphabetic()))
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

    /// The room has claude and codex. Of the other agents, gemini is not installed.
    fn asked_by(message: &str) -> Result<Vec<String>> {
        let names = Names {
            participants: &["claude".into(), "codex".into()],
            others: &["gpt-5.5_a".into(), "gemini".into()],
            can_join: &|agent| agent != "gemini",
            is_path: &|name| name == "Makefile",
        };
        resolve(message, &names)
    }

    fn check(message: &str, expected: &[&str]) {
        let asked = asked_by(message).unwrap();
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
    fn a_file_is_not_taken_for_an_agent() {
        for message in ["@README.md is stale", "@main.rs: why?", "@Makefile is slow", "see @CLAUDE.md"] {
            check(message, &[]);
        }
    }

    #[test]
    fn a_near_miss_is_refused_and_only_an_agent_that_can_run_is_suggested() {
        assert!(asked_by("@cluade hi").unwrap_err().hints[0].contains("Did you mean `@claude`"));
        assert!(asked_by("ask @gpt-5.4_a").unwrap_err().hints[0].contains("Did you mean `@gpt-5.5_a`"));
        let error = asked_by(" @gemin hi").unwrap_err();
        assert!(error.kind == ErrorKind::AgentNotFound && !error.hints[0].contains("gemini"), "{error}");
        check("ask @gemin", &[]);
        check("@gemini hi", &["gemini"]);
    }

    crate::model::mangle::survives!(["@claude, `@codex` a@b.c\n```\n@all\n```\n> @cedar."], asked_by);
}
