//! Makes an agent's text safe in a GitHub comment: it mentions nobody, loads nothing, hides no link and holds no HTML.
//!
//! Code is kept as it is, since GitHub does none of those things there. Each span and block of code is therefore written
//! anew, in a way that no text around it can break open.

use crate::model::text;

/// After `@` or `#`, this keeps GitHub from seeing a name or an issue's number. A backslash does not.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// GitHub acts on a block in one of these languages instead of showing it.
const ACTIVE_LANGUAGES: [&str; 6] = ["suggestion", "mermaid", "math", "geojson", "topojson", "stl"];
/// GitHub's parser does not pair very long runs of backticks.
const BACKTICK_LIMIT: usize = 20;

/// Escapes Markdown of any number of lines. Emphasis, lists and code keep working.
pub fn prose(markdown: &str) -> String {
    let markdown = printable(markdown);
    let mut escaped = String::new();
    let mut lines = markdown.lines();
    while let Some(line) = lines.next() {
        let Some(fence) = Fence::opened_by(line) else {
            escaped += &one_line(line);
            escaped.push('\n');
            continue;
        };
        let code = lines.by_ref().take_while(|line| !fence.is_closed_by(line));
        let code: Vec<&str> = code.map(|line| line.strip_prefix(fence.indentation).unwrap_or(line)).collect();
        // A fence at the margin ends whatever list or quotation came before it.
        escaped += &code_block(&code.join("\n"), &fence.language());
        escaped.push('\n');
    }
    escaped.trim().to_owned()
}

/// Escapes a text and puts it on one line.
pub fn inline(markdown: &str) -> String {
    one_line(&printable(markdown).replace('\n', " "))
}

/// Shows a text, such as a file's name, as code.
pub fn code_span(code: &str) -> String {
    let code = printable(code).replace('\n', " ");
    let length = longest_backtick_run(&code) + 1;
    if length > BACKTICK_LIMIT || code.trim().is_empty() {
        return plain(&code);
    }
    let ticks = "`".repeat(length);
    let padding = if length > 1 { " " } else { "" };
    format!("{ticks}{padding}{code}{padding}{ticks}")
}

/// Writes a fenced block, which must begin a line.
pub fn code_block(code: &str, language: &str) -> String {
    let code = printable(code);
    let code = code.strip_suffix('\n').unwrap_or(&code);
    let length = (longest_backtick_run(code) + 1).max(3);
    if length > BACKTICK_LIMIT {
        return code.lines().map(plain).collect::<Vec<_>>().join("\n");
    }
    let fence = "`".repeat(length);
    format!("{fence}{language}\n{code}\n{fence}")
}

/// Removes terminal escapes, and the characters that make a text read otherwise than it is stored.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text::strip_escapes(&text::unix_newlines(text)).replace(is_hidden, "")
}

/// The line that opens a block of code.
struct Fence<'a> {
    indentation: &'a str,
    marks: &'a str,
    info: &'a str,
}

impl<'a> Fence<'a> {
    fn opened_by(line: &'a str) -> Option<Self> {
        let (indentation, rest) = line.split_at(line.len() - line.trim_start().len());
        let mark = rest.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
        let (marks, info) = rest.split_at(rest.len() - rest.trim_start_matches(mark).len());
        if marks.len() < 3 || info.contains('`') { None } else { Some(Self { indentation, marks, info: info.trim() }) }
    }

    fn is_closed_by(&self, line: &str) -> bool {
        Fence::opened_by(line).is_some_and(|other| other.marks.starts_with(self.marks) && other.info.is_empty())
    }

    fn language(&self) -> String {
        let language = self.info.to_lowercase();
        let is_active = ACTIVE_LANGUAGES.iter().any(|active| language.starts_with(active));
        if is_active || !language.chars().all(|c| c.is_ascii_alphanumeric()) { String::new() } else { language }
    }
}

/// A span of code never crosses a line's end, since the next line could begin another block.
fn one_line(line: &str) -> String {
    let mut escaped = String::new();
    let mut rest = line;
    while let Some(start) = rest.find('`') {
        let length = rest[start..].len() - rest[start..].trim_start_matches('`').len();
        let inside = &rest[start + length..];
        let Some(end) = find_backtick_run(inside, length) else {
            escaped += &plain(&rest[..start + length]);
            rest = inside;
            continue;
        };
        escaped += &plain(&rest[..start]);
        // A web address runs to the next space, and would swallow the backtick that opens the span.
        let last_word = escaped.rsplit([' ', '\t']).next().unwrap_or_default().to_lowercase();
        if last_word.contains("://") || last_word.contains("www.") || escaped.ends_with('`') {
            escaped.push(' ');
        }
        escaped += &code_span(&inside[..end]);
        rest = &inside[end + length..];
    }
    escaped + &plain(rest)
}

/// Escapes text that is not code.
fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for (at, character) in text.char_indices() {
        let after = &text[at + character.len_utf8()..];
        match character {
            '<' => escaped += "&lt;",
            // A stray backtick, even an escaped one, can confuse GitHub's search for the end of a later span.
            '`' => escaped += "&#96;",
            '&' if is_entity(after) => escaped += "&amp;",
            '@' => escaped.extend(['@', ZERO_WIDTH_SPACE]),
            '#' if after.starts_with(|c: char| c.is_ascii_digit()) => escaped.extend(['#', ZERO_WIDTH_SPACE]),
            '\\' | '[' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            // `:-` can begin a table, in which a `|` would cut a span of code in two.
            ':' if after.starts_with('-') || escaped.ends_with('-') => escaped += "\\:",
            _ => escaped.push(character),
        }
    }
    escaped
}

fn is_entity(after_ampersand: &str) -> bool {
    after_ampersand.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#').starts_with(';')
}

/// Where the first run of exactly `length` backticks begins.
fn find_backtick_run(text: &str, length: usize) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text[at..].find('`')?;
        let run = text[at..].len() - text[at..].trim_start_matches('`').len();
        if run == length {
            return Some(at);
        }
        at += run;
    }
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use comrak::nodes::NodeValue;
    use proptest::{
        collection::vec,
        sample::select,
        test_runner::{Config, RngSeed, TestRunner},
    };

    #[test]
    fn prose_is_disarmed_and_code_is_kept() {
        for (markdown, expected) in [
            ("Ask @ann or @acme/ops about #12", "Ask @·ann or @·acme/ops about #·12"),
            ("&#64;ann &commat;ann a && b", "&amp;#·64;ann &amp;commat;ann a && b"),
            ("![x](https://a.example/x.png) <img src=x>", "!\\[x](https://a.example/x.png) &lt;img src=x>"),
            ("<!-- hidden -->", "&lt;!-- hidden -->"),
            ("- **Use** `@Override` on `List<T>`", "- **Use** `@Override` on `List<T>`"),
            ("`open\n@ann`", "&#96;open\n@·ann&#96;"),
            ("\\`@ann`", "\\\\`@ann`"),
            ("https://a.example/`@ann`", "https://a.example/ `@ann`"),
            ("1. So:\n   ```py\n   @cache\n    x\n   ```\n@ann", "1. So:\n```py\n@cache\n x\n```\n@·ann"),
            ("```suggestion\nrm -rf\n```", "```\nrm -rf\n```"),
            ("~~~\n```\n@never_closed", "````\n```\n@never_closed\n````"),
            ("\x1b[31ma\u{202e}b\r@c", "ab\n@·c"),
        ] {
            assert_eq!(prose(markdown).replace(ZERO_WIDTH_SPACE, "·"), expected);
        }
        assert_eq!(code_span("a`\n@b"), "`` a` @b ``");
    }

    /// Parses the result as GitHub does, with a line after it that an open block would swallow.
    #[test]
    fn no_text_mentions_links_or_holds_html() {
        let pieces = "@ann,&#64;,&,;,`,``,```,~~~,\\,\n,\n\n, ,    ,- ,> ,1. ,|,-,--,:,<b>,<!--,![a](b),[a]: b,*,$,\
                      http://a.example/,www.a.example,suggestion,\r,\t,\u{a0}";
        let texts = vec(select(pieces.split(',').collect::<Vec<_>>()), 0..16);
        let config =
            Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let mut options = comrak::Options::default();
        options.extension.table = true;
        options.extension.autolink = true;
        let outcome = TestRunner::new(config).run(&texts, |pieces| {
            let text = pieces.concat();
            let comment = format!("a {} {}\n\n{}\n\nend", code_span(&text), inline(&text), prose(&text));
            let arena = comrak::Arena::new();
            let document = comrak::parse_document(&arena, &comment, &options);
            for node in document.descendants() {
                match &node.data().value {
                    NodeValue::Text(text) => assert!(!text.contains("@a"), "{comment}"),
                    NodeValue::Link(link) => assert!(link.url.starts_with("http://"), "{comment}"),
                    NodeValue::CodeBlock(block) => assert!(!block.info.starts_with("suggestion"), "{comment}"),
                    NodeValue::HtmlBlock(_) | NodeValue::HtmlInline(_) | NodeValue::Image(_) => panic!("{comment}"),
                    _ => {}
                }
            }
            assert!(matches!(document.last_child().unwrap().data().value, NodeValue::Paragraph), "{comment}");
            Ok(())
        });
        outcome.unwrap();
    }
}
