//! Colours a report and wraps its prose, if it goes to a terminal.
//!
//! Unlike [`super::Line::wrap`], this never cuts a word, since a report's paths, links and commands are there to be copied.

use super::Screen;
use crate::model::text;
use console::Style;
use unicode_width::UnicodeWidthStr;

/// On a narrower terminal, the indentation would leave no room for words.
const NARROWEST: usize = 40;

#[derive(Clone, Copy)]
pub struct Layout {
    has_colours: bool,
    /// The column at which prose is wrapped. Only a terminal has one, so that a search of a log finds a whole sentence.
    width: usize,
}

impl Layout {
    pub const PLAIN: Self = Self { has_colours: false, width: usize::MAX };

    pub fn of_stdout() -> Self {
        Screen::of_stdout().map_or(Self::PLAIN, Self::of)
    }

    pub fn of_stderr() -> Self {
        Screen::of_stderr().map_or(Self::PLAIN, Self::of)
    }

    fn of(screen: Screen) -> Self {
        Self { has_colours: screen.has_colours, width: screen.for_text().width.max(NARROWEST) }
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        style.force_styling(self.has_colours).apply_to(text).to_string()
    }

    /// Breaks each long line between words, and keeps its indentation. Control characters are spelt out.
    pub fn wrap(self, prose: &str, indent: &str) -> Vec<String> {
        self.wrap_hanging(prose.trim(), indent, "")
    }

    /// As [`Self::wrap`], and the rest of a line that was broken is indented further by `hang`.
    pub fn wrap_hanging(self, prose: &str, indent: &str, hang: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for source in prose.lines().map(code_line) {
            let content = source.trim_start();
            let margin = format!("{indent}{}", &source[..source.len() - content.len()]);
            let mut line = margin.clone();
            for word in words(content) {
                if line.len() > margin.len() && line.width() + word.trim_end().width() > self.width {
                    lines.push(line.trim_end().to_owned());
                    line = format!("{margin}{hang}");
                }
                line.push_str(&word);
            }
            lines.push(line.trim_end().to_owned());
        }
        lines
    }
}

/// A line of code or of an agent's text, as it is safe to print.
pub fn code_line(code: &str) -> String {
    text::visible(code).replace('\t', "    ")
}

/// Each word with the space after it. One of Convene's own commands is a single word, so that it can be copied.
fn words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for piece in line.split_inclusive(' ') {
        match words.last_mut() {
            Some(open) if open.starts_with("`convene ") && !open[1..].contains('`') => open.push_str(piece),
            _ => words.push(piece.to_owned()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_between_words_and_never_inside_a_command() {
        let layout = Layout { has_colours: false, width: 16 };
        for (prose, expected) in [
            ("one two three four five", &["one two three", "  four five"][..]),
            ("  one two three four", &["  one two three", "    four"]),
            ("Run `convene implement show` now", &["Run", "  `convene implement show`", "  now"]),
            ("注文が消える 理由は何か", &["注文が消える", "  理由は何か"]),
            ("a\x1b[2J\n\nb", &["a\\u{1b}[2J", "", "b"]),
        ] {
            assert_eq!(layout.wrap_hanging(prose, "", "  "), expected);
        }
    }
}
