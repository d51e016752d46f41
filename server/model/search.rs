//! What a search looks for, and the piece of a text that shows why it was found.

use super::text;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

const TERMS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    pub kind: String,
    /// Of its room, council, vote, decision or job.
    pub title: String,
    pub project: Option<String>,
    pub author: String,
    pub at_ms: i64,
    /// What stands before the match, the match, and what follows it.
    pub excerpt: [String; 3],
    /// A path in the atlas, or for a command a plain link.
    pub url: String,
}

/// One text of the history, as the bridge gives it.
#[derive(Clone, Debug, Default)]
pub struct Passage {
    pub id: String,
    pub kind: String,
    pub author: String,
    pub backend: String,
    pub at_ms: i64,
    /// Its page in the atlas, or the file of a transcript.
    pub path: String,
    pub message: Option<String>,
    pub job: Option<String>,
    pub run: Option<String>,
    pub session: Option<String>,
    pub conversation: String,
    /// Where it is in its conversation.
    pub cursor: i64,
    pub project: Option<std::path::PathBuf>,
    pub text: String,
    /// BM25, the best being the lowest.
    pub rank: f64,
}

/// For FTS5: each of the first 32 words, in any order.
pub fn all_words(typed: &str) -> String {
    let typed = spaced(typed);
    let words = typed.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(32);
    words.map(|word| format!("\"{word}\" ")).collect()
}

/// As a person typed it. Nothing in it is an operator.
pub struct Query<'a>(Vec<&'a str>);

impl<'a> Query<'a> {
    pub fn new(typed: &'a str) -> Self {
        Self(
            typed
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|term| !term.is_empty())
                .take(TERMS)
                .collect(),
        )
    }

    /// For FTS5: the words as one phrase, then in any order; each as typed, and then with the last word unfinished. Empty if there is no word.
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

    /// Each is tried in turn: the whole phrase, any term, and any run of letters in one.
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
        // One that is too long to compile only leaves its match unmarked.
        patterns.iter().filter_map(|pattern| RegexBuilder::new(pattern).case_insensitive(true).build().ok()).collect()
    }
}

/// Chinese, Japanese and Korean do not set every word apart, so each of their characters is indexed as one.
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

/// With at most so many characters before the match, and after it.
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
