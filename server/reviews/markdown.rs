//! Writes a review as Markdown, for a file and for the session that asked for it.
//!
//! Text from an agent or from the change goes through [`inline`], [`block`], [`code_span`] or [`code_block`], so that it
//! cannot add a heading, a link, an image or HTML, nor leave anything open.

use super::{
    diff::Side,
    findings::Finding,
    model::{FailOn, Place},
    summary::{Coverage, Summary},
};
use crate::model::text;

/// The verdict and the failures come first, since a long mail is cut at its end.
pub fn render(summary: &Summary, url: &str) -> String {
    let review = summary.review;
    let mut parts = vec![
        format!("<!-- convene {} -->\n# Review of {}", review.id, inline(&review.title)),
        format!("**{}** · {}", summary.headline(), review.config.commits()),
        list(summary.failures().iter().map(|failure| inline(failure))),
    ];
    if review.config.fail_on != FailOn::default() {
        parts.push(format!("The verdict is by `--fail-on {}`.", review.config.fail_on));
    }
    if summary.can_resume() {
        parts.push(format!("`convene review resume {}` asks again for what is missing.", review.short_id()));
    }
    parts.push(list(review.warnings.iter().map(|warning| format!("Warning: {}", inline(warning)))));
    parts.extend(summary.comparison());
    for finding in summary.findings.iter().filter(|finding| finding.counts()) {
        parts.extend(finding_section(finding));
    }

    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            parts.push(format!("## {title}\n\n{body}"));
        }
    };
    section("Rejected and dismissed", list(summary.findings.iter().filter(|it| !it.counts()).map(folded)));
    let gone = summary.gone.iter().map(|it| format!("{}: {}", location(it.place.as_ref()), inline(&it.title)));
    section("Gone since the last review", list(gone));
    section("Files that nobody read", list(unread_files(summary)));
    let reviewers = summary.reviewers.iter().map(|it| inline(&format!("{}: {}", it.reviewer.name(), it.line())));
    section("Reviewers", list(reviewers));
    parts.push(format!("{} · {} · <{url}>", summary.coverage_line(), summary.spend.line()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n") + "\n"
}

fn finding_section(finding: &Finding) -> Vec<String> {
    let lead = finding.lead();
    let mut facts = vec![location(finding.place()), inline(&finding.agreement())];
    facts.extend(finding.novelty().map(str::to_owned));
    let mut parts =
        vec![format!("## {} · {} · {}", finding.id, finding.severity(), inline(&lead.title)), facts.join(" · ")];
    if let Some(lines) = finding.place().and_then(|place| place.lines.as_ref()) {
        parts.push(code_block(&lines.code.join("\n")));
    }
    parts.push(block(&lead.body));
    for report in &finding.reports[1..] {
        parts.push(format!("**{}**: {}", inline(&report.reviewer), inline(&report.title)));
        parts.push(block(&report.body));
    }
    if let Some(check) = finding.deciding_check() {
        parts.push(format!("Checked by {} ({}): {}", inline(&check.verifier), check.judgement, inline(&check.reason)));
    }
    if let Some(suggestion) = finding.suggestion() {
        parts.push(format!("Suggestion:\n\n{}", code_block(suggestion)));
    }
    parts
}

fn folded(finding: &Finding) -> String {
    let title = inline(&finding.lead().title);
    let reason = inline(finding.reason().unwrap_or_default());
    format!("{} · {} · {title} ({}): {reason}", finding.id, location(finding.place()), inline(&finding.agreement()))
}

fn unread_files(summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for file in &summary.files {
        match file.coverage {
            Coverage::Reviewed(_) => {}
            Coverage::Skipped(reason) => lines.push(format!("{}: skipped ({reason})", code_span(file.path))),
            Coverage::Unreviewed(reason) => {
                lines.push(format!("{}: **not reviewed** ({reason})", code_span(file.path)))
            }
        }
    }
    lines
}

fn location(place: Option<&Place>) -> String {
    let Some(place) = place else { return "no location".to_owned() };
    let is_removed = place.lines.as_ref().is_some_and(|lines| lines.side == Side::Old);
    format!("{}{}", code_span(&place.label()), if is_removed { " (removed)" } else { "" })
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

/// Puts a text on one line, with no markup but its code spans. The line must not begin a block.
pub fn inline(text: &str) -> String {
    let line = text::visible(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut written = String::new();
    let mut rest = line.as_str();
    while let Some((before, after)) = rest.split_once('`') {
        written.push_str(&escape(before));
        match after.split_once('`') {
            Some((code, remainder)) if !code.is_empty() && !remainder.starts_with('`') => {
                written.push_str(&format!("`{code}`"));
                rest = remainder;
            }
            _ => {
                // An escaped backtick can keep a parser from closing the next code span, and an entity cannot.
                written.push_str("&#96;");
                rest = after;
            }
        }
    }
    written + &escape(rest)
}

/// Escapes what could be markup, and leaves alone what cannot, such as `snake_case`, `#12` and `a && b`.
fn escape(text: &str) -> String {
    let chars: Vec<char> = text.chars().collect();
    let mut escaped = String::new();
    for (index, c) in chars.iter().enumerate() {
        let follows_word = index > 0 && chars[index - 1].is_alphanumeric();
        let precedes_word = chars.get(index + 1).is_some_and(|next| next.is_alphanumeric());
        let is_markup = match c {
            '\\' | '*' | '[' | ']' | '<' | '|' | '~' => true,
            '_' => !(follows_word && precedes_word),
            '#' => !precedes_word,
            '&' => precedes_word || chars.get(index + 1) == Some(&'#'),
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(*c);
    }
    escaped
}

/// Makes a quotation of a text, with no markup but its paragraphs, lists and code.
pub fn block(text: &str) -> String {
    let is_fence = |line: &&str| line.trim_start().starts_with("```");
    let mut written = Vec::new();
    let mut lines = text.trim().lines();
    while let Some(line) = lines.next() {
        if is_fence(&line) {
            let code: Vec<&str> = lines.by_ref().take_while(|line| !is_fence(line)).collect();
            written.push(code_block(&code.join("\n")));
            continue;
        }
        let mut line = inline(line);
        // A line of dashes or equals signs would make a heading of the line above it.
        if line.ends_with(['-', '=']) && !line.contains(char::is_alphabetic) {
            line.insert(line.len() - 1, '\\');
        }
        written.push(line);
    }
    text::quoted(&written.join("\n")).trim_end().to_owned()
}

pub fn code_span(code: &str) -> String {
    let ticks = "`".repeat(longest_backticks(code) + 1);
    let padding = if code.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{}{padding}{ticks}", text::visible(code))
}

pub fn code_block(code: &str) -> String {
    let fence = "`".repeat(longest_backticks(code).max(2) + 1);
    let lines: Vec<String> = code.lines().map(text::visible).collect();
    format!("{fence}\n{}\n{fence}", lines.join("\n"))
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use comrak::{Arena, Options, nodes::NodeValue};
    use proptest::{prelude::*, test_runner::TestRunner};

    #[test]
    fn ordinary_text_stays_as_it_is() {
        let text = "When `items[0]` is null, load_order(id) in #12 throws if a && b > 1.";
        assert_eq!(inline(text), text);
        assert_eq!(block("One.\n\n- two\n```js\n  a < b\n```"), "> One.\n>\n> - two\n> ```\n>   a < b\n> ```");
    }

    #[test]
    fn no_text_adds_structure_or_swallows_what_follows() {
        let pieces = [
            "`",
            "```",
            "~~~",
            "\n",
            "\r",
            "\n\n",
            " ",
            "    ",
            "#",
            "# ",
            "a",
            "1. ",
            "- ",
            "> ",
            "---",
            "===",
            "\\",
            "<!--",
            "<b>",
            "[a](b)",
            "![a](b)",
            "[a]: b",
            "<http://a>",
            "*",
            "_",
            "&",
            "\x1b[2J",
        ];
        let texts = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|it| it.concat());
        let check = |text: String| {
            let spans = format!("{} a {}", inline(&text), code_span(&format!("a{text}")));
            let document = format!("# a {spans}\n\n{}\n\n{}\n\n# End", block(&text), code_block(&text));
            prop_assert!(!document.contains(['\x1b', '\r']));
            let arena = Arena::new();
            let mut headings = 0;
            for node in comrak::parse_document(&arena, &document, &Options::default()).descendants() {
                match node.data.borrow().value {
                    NodeValue::Heading(_) => headings += 1,
                    NodeValue::HtmlBlock(_) | NodeValue::HtmlInline(_) | NodeValue::Link(_) | NodeValue::Image(_) => {
                        prop_assert!(false, "{}", document);
                    }
                    _ => {}
                }
            }
            prop_assert_eq!(headings, 2, "{}", document);
            Ok(())
        };
        TestRunner::deterministic().run(&texts, check).unwrap();
    }
}
