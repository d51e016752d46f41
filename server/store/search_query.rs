//! Turns what a person types into FTS5 queries, and cuts out the piece of a text that shows why it was found.

use crate::model::text;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

/// The terms of a query beyond this number are ignored.
const MAX_TERMS: usize = 16;

/// One result of a search.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    pub kind: String,
    /// The title of the room, council, vote, decision or job that the text is in.
    pub title: String,
    pub project: Option<String>,
    pub author: String,
    pub at_ms: i64,
    /// What stands before the match, the match, and what follows it.
    pub excerpt: [String; 3],
    /// A path in the atlas. For a command, it is made a whole link.
    pub url: String,
}

/// An FTS5 query that needs each of the first 32 words, in any order.
pub fn all_words(typed: &str) -> String {
    let typed = spaced(typed);
    let words = typed.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(32);
    words.map(|word| format!("\"{word}\" ")).collect()
}

/// The terms that a person typed. None of them is treated as an operator.
pub struct Query<'a>(Vec<&'a str>);

impl<'a> Query<'a> {
    pub fn new(typed: &'a str) -> Self {
        Self(
            typed
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|term| !term.is_empty())
                .take(MAX_TERMS)
                .collect(),
        )
    }

    /// The FTS5 queries to try in turn: the words as one phrase, and then in any order. Each is tried as typed, and
    /// then with its last word as a prefix. There are none if the query has no word.
    pub fn matches(&self) -> Vec<String> {
        let words: Vec<&str> = self.0.iter().copied().filter(|term| term.contains(char::is_alphanumeric)).collect();
        let quote = |words: &str| format!("\"{}\"", spaced(words).replace('"', " "));
        let all: Vec<String> = words.iter().map(|word| quote(word)).collect();
        [quote(&words.join(" ")), all.join(" ")]
            .into_iter()
            .take(words.len())
            .flat_map(|query| [query.clone(), query + " *"])
            .collect()
    }

    pub fn literal(&self) -> String {
        self.0.join(" ")
    }

    /// The patterns that locate the match in a text, to try in turn: the whole phrase, any term, and any word in a
    /// term.
    pub fn patterns(&self) -> Vec<Regex> {
        let escaped: Vec<String> = self.0.iter().map(|term| regex::escape(term.trim_matches('"'))).collect();
        let runs =
            self.0.iter().flat_map(|term| term.split(|c: char| !c.is_alphanumeric())).filter(|run| !run.is_empty());
        let patterns = [
            regex::escape(&self.literal()),
            escaped.join(r"\s+"),
            escaped.join("|"),
            runs.collect::<Vec<_>>().join("|"),
        ];
        // A pattern that is too long to compile is skipped, which only leaves its match unhighlighted.
        patterns.iter().filter_map(|pattern| RegexBuilder::new(pattern).case_insensitive(true).build().ok()).collect()
    }
}

/// Puts spaces around each Chinese, Japanese and Korean character, so that it is indexed as a word. Those languages do
/// not separate every word with spaces.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' => spaced.extend([' ', c, ' ']),
            _ => spaced.push(c),
        }
    }
    spaced
}

pub fn excerpt(whole: &str, patterns: &[Regex]) -> [String; 3] {
    excerpt_within(whole, patterns, 50, 130)
}

/// An excerpt with at most `before` characters before the match, and `after` characters after it.
pub fn excerpt_within(whole: &str, patterns: &[Regex], before: usize, after: usize) -> [String; 3] {
    let found = patterns.iter().find_map(|pattern| pattern.find(whole).filter(|found| !found.is_empty()));
    let found = found.map_or(0..0, |found| found.range());
    let before = text::tail(&whole[..found.start], before);
    let dots = if before.len() < found.start { "…" } else { "" };
    let parts = [format!("{dots}{before}"), whole[found.clone()].to_owned(), text::head(&whole[found.end..], after)];
    parts.map(|part| part.replace(char::is_control, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(["src/main.rs \"don't\" 한글"], |text| (
        Query::new(text).matches(),
        all_words(text),
        excerpt(text, &Query::new(text::tail(text, 9)).patterns())
    ));
}
