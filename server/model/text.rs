//! Text from outside: decoding it, cleaning it, shortening it, and matching it against known names.

pub use super::spelling::{closest, squash};
use super::{Error, ErrorKind, markup::without_markdown};

/// Decodes a file as editors save them: UTF-8, or UTF-16 with a byte order mark. The error names the cause.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = 1 + text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count();
        return Err(format!("line {line} is not {}; save the file as UTF-8", encoding.name()));
    }
    if text.contains('\0') {
        return Err("it holds NUL bytes, so it is binary or UTF-16 without a byte order mark; save it as UTF-8".into());
    }
    Ok(text.into_owned())
}

pub fn unix_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Removes terminal escapes. One that is never closed ends with its line, so it cannot swallow what follows.
pub fn strip_escapes(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(|line| anstream::adapter::strip_str(line).to_string()).collect();
    lines.join("\n")
}

/// Spells out, as in `\u{1b}`, each character of a line that could command a terminal or reorder the text around it.
pub fn visible(line: &str) -> String {
    let mut shown = String::new();
    for c in line.chars() {
        let is_bidi_control = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\t') || is_bidi_control {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Makes text safe to print on a terminal: escapes are removed, and other control characters are spelt out.
pub fn printable(text: &str) -> String {
    let lines: Vec<String> = strip_escapes(text).replace("\r\n", "\n").split('\n').map(visible).collect();
    lines.join("\n")
}

/// The first `limit` characters, with an ellipsis if there were more.
pub fn head(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Puts a text on one line of at most `limit` characters. Returns nothing for a blank one.
pub fn label(text: Option<&str>, limit: usize) -> Option<String> {
    let words: Vec<&str> =
        text?.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { None } else { Some(head(&words.join(" "), limit)) }
}

/// Refuses text that is blank, or over `limit` bytes. `what` names it.
pub fn check_text(what: &str, text: &str, limit: usize) -> Result<(), Error> {
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("The {what} is empty.")));
    }
    if text.len() > limit {
        let size = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
        return Err(Error::new(ErrorKind::PromptTooLarge, format!("A {what} can be at most {size}."))
            .hint("Save the material in the project, and ask an agent to read it there."));
    }
    Ok(())
}

/// The first line that says something, without its Markdown heading mark.
pub fn first_line(text: &str) -> String {
    text.lines().find_map(|line| label(Some(line.trim_start_matches(['#', ' '])), 120)).unwrap_or("Untitled".into())
}

/// The first line that says something, as plain text.
pub fn title(text: &str) -> String {
    let plain = |line: &str| label(Some(&without_markdown(&head(line, 1000))), 120);
    text.lines().find_map(plain).unwrap_or("Untitled".into())
}

/// Lower-case ASCII words joined by hyphens, if there are any.
pub fn slug(text: &str, limit: usize) -> Option<String> {
    let lower = text.to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { None } else { Some(words.join("-").chars().take(limit).collect()) }
}

/// A [`slug`] that can stand for the words. There is none if it would drop a letter, as it would of Japanese or Russian.
pub fn faithful_slug(words: &str, limit: usize) -> Option<String> {
    if words.chars().any(|c| c.is_alphanumeric() && !c.is_ascii()) {
        return None;
    }
    slug(&words.to_lowercase().replace("c++", "cpp").replace("c#", "csharp").replace("f#", "fsharp"), limit)
}

/// Tidies the items of a list that a person typed, such as `@a, b,`.
pub fn names(list: &[String]) -> Vec<String> {
    list.iter().map(|name| name.trim().trim_start_matches('@').to_owned()).filter(|name| !name.is_empty()).collect()
}

/// The first name that is there twice.
pub fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = std::collections::HashSet::new();
    names.iter().find(|name| !seen.insert(*name))
}

/// Makes a Markdown quotation of a text, which keeps its headings and open fences from running into the document around
/// it.
pub fn quoted(text: &str) -> String {
    text.trim_end().lines().map(|line| if line.is_empty() { ">\n".into() } else { format!("> {line}\n") }).collect()
}

/// The last `limit` characters.
pub fn tail(text: &str, limit: usize) -> &str {
    text.char_indices().rev().take(limit).last().map_or("", |(start, _)| &text[start..])
}

/// Replaces each run of at least `limit` base64 characters with a note of its length.
pub fn elide_encoded(text: &str, limit: usize) -> String {
    let is_encoded = |c: char| c.is_ascii_alphanumeric() || "+/=\u{fffd}".contains(c);
    let elide = |piece: &str| {
        let run = piece.trim_end_matches(|c| !is_encoded(c));
        if run.len() < limit.max(1) {
            piece.to_owned()
        } else {
            format!("[{} bytes left out]{}", run.len(), &piece[run.len()..])
        }
    };
    text.split_inclusive(|c| !is_encoded(c)).map(elide).collect()
}

/// A number with its noun, as in `1 file` or `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A number of bytes as people read it, as in `12 B` or `3.4 MiB`.
pub fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog(1024) as usize).min(4) {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}iB", bytes as f64 / (1u64 << (10 * power)) as f64, ["K", "M", "G", "T"][power - 1]),
    }
}

/// An amount as in `$0.11`, with more digits for one that would round to nothing.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { format!("${:.4}", amount.max(0.0001)) } else { format!("${amount:.2}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_editors_save() {
        for bytes in [&b"h\xc3\xa9"[..], b"\xef\xbb\xbfh\xc3\xa9", b"\xff\xfeh\0\xe9\0", b"\xfe\xff\0h\0\xe9"] {
            assert_eq!(decode(bytes).unwrap(), "hé");
        }
        assert!(decode(b"ok\nh\xe9").unwrap_err().contains("line 2 is not UTF-8"));
        assert!(decode(b"\xff\xfeh\0i").unwrap_err().contains("line 1 is not UTF-16"));
        assert!(decode(b"h\0i\0").unwrap_err().contains("UTF-16"));
    }

    #[test]
    fn strips_escapes_and_nothing_else() {
        assert_eq!(strip_escapes("\x1b[31m한글🙂\x1b[0m\tx\n\x1b]0;never closed\nnext"), "한글🙂\tx\n\nnext");
    }

    #[test]
    fn spells_out_control_characters() {
        assert_eq!(visible("한\t\x1b[2J\r\n\u{9b}\u{202e}"), "한\t\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}");
    }

    #[test]
    fn printable_text_cannot_overwrite_a_line_or_command_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nrm\rls\t\u{9b}2J\n"), "a\nrm\\rls\t\\u{9b}2J\n");
    }

    #[test]
    fn elides_only_long_runs() {
        assert_eq!(elide_encoded("é \"QUJD+w==\", short", 6), "é \"[8 bytes left out]\", short");
    }

    #[test]
    fn a_title_is_the_first_line_with_words() {
        assert_eq!(title("\n---\n```rust\n## Why **now**?\nMore"), "Why now?");
        assert_eq!(title("```"), "Untitled");
    }

    #[test]
    fn shortens_by_characters() {
        assert_eq!(
            (&*head("한글🙂", 2), &*head("한글", 2), tail("한글🙂", 2), tail("a", 9)),
            ("한글…", "한글", "글🙂", "a")
        );
    }

    crate::model::mangle::survives!(["a\x1b[31mé\x1b]0;t\x07 data:image/png;base64,AAAABBBB\r\n# Title"], |text| (
        strip_escapes(text),
        elide_encoded(text, 4),
        title(text),
        slug(text, 9),
        decode(&[b"\xff\xfe", text.as_bytes()].concat())
    ));
}
