//! A line of styled text, which is measured and wrapped in a terminal's columns.

use super::PLAIN;
use crate::model::text;
use console::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Punctuation that Chinese and Japanese never put at the start of a line.
const NEVER_FIRST: &str = "、。，．：；！？）」』";

/// One line of styled text. It never holds a control character, so nothing that is put in it can command a terminal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq)]
struct Span {
    text: String,
    style: Style,
}

/// What a reader takes for one character, such as a letter with its accents.
struct Grapheme<'a> {
    text: &'a str,
    style: &'a Style,
    width: usize,
}

impl Line {
    pub fn new(text: &str, style: &Style) -> Self {
        Self::default().with(text, style)
    }

    pub fn with(mut self, text: &str, style: &Style) -> Self {
        self.push(text, style);
        self
    }

    pub fn push(&mut self, text: &str, style: &Style) {
        self.push_clean(&text::visible(&text::strip_escapes(text)).replace('\t', "    "), style);
    }

    pub fn append(&mut self, other: &Self) {
        for span in &other.spans {
            self.push_clean(&span.text, &span.style);
        }
    }

    fn push_clean(&mut self, text: &str, style: &Style) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.style == *style => last.text.push_str(text),
            _ => self.spans.push(Span { text: text.to_owned(), style: style.clone() }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn width(&self) -> usize {
        self.graphemes().map(|grapheme| grapheme.width).sum()
    }

    /// Adds spaces until the line is `width` columns wide.
    pub fn pad(&mut self, width: usize) {
        self.push_clean(&" ".repeat(width.saturating_sub(self.width())), &PLAIN);
    }

    /// Breaks the line between words. A word that is wider than `width` is cut.
    pub fn wrap(&self, width: usize) -> Vec<Self> {
        let graphemes: Vec<Grapheme> = self.graphemes().collect();
        let mut rest = &graphemes[..];
        let mut lines = Vec::new();
        loop {
            let fit = fitting(rest, width);
            let end = if fit == rest.len() {
                fit
            } else {
                (1..=fit).rev().find(|at| may_break(&rest[at - 1], &rest[*at])).unwrap_or(fit)
            };
            let trailing_spaces = rest[..end].iter().rev().take_while(|grapheme| grapheme.text == " ").count();
            lines.push(Self::of(&rest[..end - trailing_spaces]));
            let leading_spaces = rest[end..].iter().take_while(|grapheme| grapheme.text == " ").count();
            rest = &rest[end + leading_spaces..];
            if rest.is_empty() {
                return lines;
            }
        }
    }

    /// Breaks the line wherever `width` is reached, and keeps every space.
    pub fn cut(&self, width: usize) -> Vec<Self> {
        let graphemes: Vec<Grapheme> = self.graphemes().collect();
        let mut rest = &graphemes[..];
        let mut lines = Vec::new();
        loop {
            let (line, remainder) = rest.split_at(fitting(rest, width));
            lines.push(Self::of(line));
            rest = remainder;
            if rest.is_empty() {
                return lines;
            }
        }
    }

    /// The start of the line, with an ellipsis if the whole is wider than `width`.
    pub fn shortened(&self, width: usize) -> Self {
        let graphemes: Vec<Grapheme> = self.graphemes().collect();
        if fitting(&graphemes, width) == graphemes.len() {
            return self.clone();
        }
        Self::of(&graphemes[..fitting(&graphemes, width.saturating_sub(1))]).with("…", &super::DIM)
    }

    /// The text to print, with the escapes of its styles if `has_colours`.
    pub fn paint(&self, has_colours: bool) -> String {
        let paint = |span: &Span| span.style.clone().force_styling(has_colours).apply_to(&span.text).to_string();
        self.spans.iter().map(paint).collect()
    }

    fn graphemes(&self) -> impl Iterator<Item = Grapheme<'_>> {
        self.spans.iter().flat_map(|span| {
            span.text.graphemes(true).map(move |text| Grapheme { text, style: &span.style, width: text.width() })
        })
    }

    fn of(graphemes: &[Grapheme]) -> Self {
        let mut line = Self::default();
        for grapheme in graphemes {
            line.push_clean(grapheme.text, grapheme.style);
        }
        line
    }
}

/// How many of the graphemes fit in `width` columns. The first always counts, so that breaking a line makes progress.
fn fitting(graphemes: &[Grapheme], width: usize) -> usize {
    let mut used = 0;
    for (index, grapheme) in graphemes.iter().enumerate() {
        used += grapheme.width;
        if used > width && index > 0 {
            return index;
        }
    }
    graphemes.len()
}

/// Scripts with wide characters put no spaces between words, and break between any two characters.
fn may_break(before: &Grapheme, after: &Grapheme) -> bool {
    let is_between_wide = (before.width > 1 || after.width > 1) && !NEVER_FIRST.contains(after.text);
    before.text == " " || after.text == " " || is_between_wide
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::terminal::BOLD;

    fn plain(lines: &[Line]) -> Vec<String> {
        lines.iter().map(|line| line.paint(false)).collect()
    }

    #[test]
    fn wraps_by_columns_and_never_inside_a_character() {
        let check = |text: &str, expected: &[&str]| assert_eq!(plain(&Line::new(text, &PLAIN).wrap(7)), expected);
        check("", &[""]);
        check("one two three", &["one two", "three"]);
        check("a unbreakable", &["a", "unbreak", "able"]);
        check("注文が消える。", &["注文が", "消え", "る。"]);
        check("👩‍💻👩‍💻👩‍💻👩‍💻", &["👩‍💻👩‍💻👩‍💻", "👩‍💻"]);
        check("cafe\u{301} ok go", &["cafe\u{301} ok", "go"]);
    }

    #[test]
    fn cutting_keeps_spaces_and_shortening_says_so() {
        let line = Line::new("\tlet 字;", &PLAIN);
        assert_eq!(plain(&line.cut(9)), ["    let ", "字;"]);
        assert_eq!(plain(&[line.shortened(8), line.shortened(11)]), ["    let…", "    let 字;"]);
    }

    #[test]
    fn the_only_escapes_are_those_of_its_styles() {
        let line = Line::new("a\x1b[2J\x1b]0;title\x07b\r\u{9b}", &BOLD);
        assert_eq!(line.paint(false), "ab\\r\\u{9b}");
        assert_eq!(line.paint(true), "\x1b[1mab\\r\\u{9b}\x1b[0m");
    }
}
