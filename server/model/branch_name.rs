//! Names a worktree, and so its branch, after its task. A branch may be pushed, so the name takes only plain words.

use super::{Env, privacy::Secrets, text};

const LENGTH_LIMIT: usize = 32;
/// The name for a task that has no plain ASCII words.
const FALLBACK: &str = "task";
/// A name that was cut does not end on one of these.
const JOINING_WORDS: [&str; 19] = [
    "a", "an", "and", "as", "at", "by", "for", "from", "in", "into", "is", "of", "on", "or", "so", "that", "the", "to",
    "with",
];
const SECRET_NOUNS: [&str; 6] = ["key", "passphrase", "password", "pin", "secret", "token"];

/// The first words of the task's first line, as in `retry-failed-webhooks`.
pub fn of_task(task: &str, env: &Env) -> String {
    let line = text::first_line(&Secrets::of(env).redact(&text::head(task.trim_start(), 2000)));
    let mut words: Vec<String> = Vec::new();
    for token in line.split_whitespace() {
        // What follows may be the secret itself, as in "set the password to swordfish".
        let gives_value = ["is", "to", "as", "="].contains(&token) || token.starts_with(['"', '\'', '`']);
        if gives_value && words.last().is_some_and(|word| SECRET_NOUNS.contains(&&**word)) {
            break;
        }
        words.extend(plain_words(token));
        if token.ends_with(':') && words.last().is_some_and(|word| SECRET_NOUNS.contains(&&**word)) {
            break;
        }
    }
    if words.join("-").len() > LENGTH_LIMIT {
        while words.join("-").len() > LENGTH_LIMIT || words.last().is_some_and(|word| JOINING_WORDS.contains(&&**word))
        {
            words.pop();
        }
    }
    if words.is_empty() { FALLBACK.to_owned() } else { words.join("-") }
}

/// The words in a run of text without spaces, in lower case. There are none if any part of it is not a plain word.
fn plain_words(token: &str) -> Vec<String> {
    if token.contains(['@', '=']) || token.contains("://") || token.contains("[secret]") {
        return Vec::new();
    }
    let token = token.replace(['\'', '’'], "");
    let words: Vec<&str> = token.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.iter().all(|word| is_plain(word)) {
        words.iter().map(|word| word.to_lowercase()).collect()
    } else {
        Vec::new()
    }
}

/// Whether a word reads as language or as a short term such as `oauth2`, and not as random characters.
fn is_plain(word: &str) -> bool {
    let has_digit = word.contains(|c: char| c.is_ascii_digit());
    let humps = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    word.is_ascii() && word.len() <= if has_digit { 6 } else { 20 } && humps.count() <= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_first_plain_words_of_the_task() {
        let env = Env::from_iter([("SHOP_TOKEN", "correcthorse")]);
        for (task, name) in [
            ("Retry failed webhooks with backoff", "retry-failed-webhooks"),
            ("\n# Don't drop OAuth2 logins!\n\nDetails.", "dont-drop-oauth2-logins"),
            ("Fix #412 in `src/app.rs`", "fix-412-in-src-app-rs"),
            ("Fix token refresh", "fix-token-refresh"),
            ("--force ../x.lock", "force-x-lock"),
            ("修复登录", "task"),
            ("Größe prüfen in parser", "in-parser"),
            ("Rotate sk-live-abcdefghijk now", "rotate-now"),
            ("Use correcthorse here", "use-here"),
            ("Try 9f8a7b6c5d4e and qWeRtYuIoP", "try-and"),
            ("Set the password to swordfish", "set-the-password"),
            ("Mail ann@example.com https://x.test/a", "mail"),
        ] {
            assert_eq!(of_task(task, &env), name, "{task}");
        }
    }
}
