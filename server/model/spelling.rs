//! Compares names loosely, so that a misspelt one can be answered with the name that was meant.

/// Lower-case letters and digits only, so that `Read-Only`, `read_only` and `read only` compare equal.
pub fn squash(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The known name that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = squash(typed);
    known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&typed, &squash(name)), name))
        .filter(|(score, _)| *score >= 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
