//! Takes the Markdown marks out of one line, for places that show plain text.
//!
//! A Markdown parser would also take the underscores of `__init__.py` and the stars of `a*b*c`, which people type
//! without meaning emphasis. So only marks that stand around whole words are removed.

use regex::{Captures, Regex};
use std::sync::LazyLock;

/// A whole line that is a fence or a rule, or else the marks of headings, quotations and bullets that open a line.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:(?:`{3,}|~{3,})[^`]*$|[-=*_]{3,}\s*$|(?:(?:#{1,6}|[>*-])(?:\s+|$))+)").expect("a fixed pattern")
});

static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let code = r"`+(?<code>[^`]+)`+";
    let link = r"\B!?\[([^\]]+)\]\([^)\s]+\)";
    let emphasis = r#"\B\*{1,3}([\w`"“\[](?:[^*]*[^\s*])?)\*{1,3}\B"#;
    let struck = r"~~([^~]+)~~";
    Regex::new(&[code, link, emphasis, struck].join("|")).expect("a fixed pattern")
});

pub fn without_markdown(line: &str) -> String {
    without_inline_marks(&OPENING.replace(line, ""))
}

fn without_inline_marks(text: &str) -> String {
    let content = |found: &Captures| match found.name("code") {
        Some(code) => code.as_str().to_owned(),
        None => found.iter().skip(1).flatten().map(|inner| without_inline_marks(inner.as_str())).collect(),
    };
    INLINE.replace_all(text, content).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_marks() {
        for (line, plain) in [
            ("## **Why** does `send()` *fail*?", "Why does send() fail?"),
            ("> - See [the **plan**](https://example.com/a), ~~not~~ this", "See the plan, not this"),
            ("**Fix `a_b`**: `**kwargs**`", "Fix a_b: **kwargs**"),
            ("```rust", ""),
            ("---", ""),
        ] {
            assert_eq!(without_markdown(line), plain);
        }
    }

    #[test]
    fn leaves_what_only_looks_like_markdown() {
        for line in ["#12: __init__.py, a*b*c and 2 * 3 * 4", "src/**/*.rs and *.js", "--force calls[i](x) on Vec<T>"] {
            assert_eq!(without_markdown(line), line);
        }
    }
}
