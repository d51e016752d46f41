//! Renders an agent's Markdown as lines for a terminal.

use super::{BOLD, DIM, Line, PLAIN, Screen, table};
use comrak::{
    Arena, Node, Options,
    nodes::{ListType, NodeList, NodeValue},
};
use console::Style;

/// Text that is longer, or is nested more deeply, is shown as it was written.
const SIZE_LIMIT: usize = 256 << 10;
const DEPTH_LIMIT: usize = 32;
/// Nested blocks keep at least this many columns.
const NARROWEST: usize = 8;

/// Renders Markdown in the width of `screen`. Lines of code are not wrapped, so that they can be copied whole.
pub fn render(markdown: &str, screen: Screen) -> Vec<Line> {
    if markdown.len() > SIZE_LIMIT {
        return wrapped(markdown, &PLAIN, screen.width);
    }
    let arena = Arena::new();
    let document = comrak::parse_document(&arena, markdown, &options());
    if document.descendants().any(|node| node.ancestors().nth(DEPTH_LIMIT).is_some()) {
        return wrapped(markdown, &PLAIN, screen.width);
    }
    Renderer { has_colours: screen.has_colours }.blocks(document, screen.width, false)
}

/// Wraps text that is not Markdown.
pub fn wrapped(text: &str, style: &Style, width: usize) -> Vec<Line> {
    text.lines().flat_map(|line| Line::new(line, style).wrap(width)).collect()
}

/// The length of the start of a growing text that more text cannot change the look of: all but its last block.
pub fn settled_length(markdown: &str) -> usize {
    let whole_lines = &markdown[..markdown.rfind('\n').map_or(0, |end| end + 1)];
    // The parser also ends a line at a lone carriage return, so its line numbers would not be those used below.
    if whole_lines.len() > SIZE_LIMIT || whole_lines.contains('\r') {
        return 0;
    }
    let arena = Arena::new();
    let Some(last) = comrak::parse_document(&arena, whole_lines, &options()).last_child() else { return 0 };
    let lines_before = last.data().sourcepos.start.line.saturating_sub(1);
    let length: usize = whole_lines.split_inclusive('\n').take(lines_before).map(str::len).sum();
    if whole_lines[..length].ends_with("\n\n") { length } else { 0 }
}

fn options() -> Options<'static> {
    let mut options = Options::default();
    options.extension.table = true;
    options.extension.strikethrough = true;
    // A link may have been printed before its definition arrived, and its address would then be lost.
    options.parse.leave_link_reference_definitions = true;
    options
}

struct Renderer {
    /// Without colours, headings, code and struck text keep their marks, since nothing else would set them apart.
    has_colours: bool,
}

impl Renderer {
    /// Renders the blocks in `parent`, with an empty line between them unless `is_tight`.
    fn blocks(&self, parent: Node, width: usize, is_tight: bool) -> Vec<Line> {
        let mut lines = Vec::new();
        for node in parent.children() {
            if !lines.is_empty() && !is_tight {
                lines.push(Line::default());
            }
            lines.extend(self.block(node, width));
        }
        lines
    }

    fn block(&self, node: Node, width: usize) -> Vec<Line> {
        let wrap = |lines: Vec<Line>| -> Vec<Line> { lines.iter().flat_map(|line| line.wrap(width)).collect() };
        match &node.data().value {
            NodeValue::Paragraph => wrap(self.text(node, Line::default(), &PLAIN)),
            NodeValue::Heading(heading) => {
                let marks = if self.has_colours { String::new() } else { "#".repeat(heading.level.into()) + " " };
                wrap(self.text(node, Line::new(&marks, &PLAIN), &BOLD.underlined()))
            }
            NodeValue::CodeBlock(code) => {
                let mut lines = vec![Line::new("```", &DIM).with(&code.info, &DIM)];
                lines.extend(code.literal.lines().map(|line| Line::new(line, &PLAIN.cyan())));
                lines.push(Line::new("```", &DIM));
                lines
            }
            NodeValue::BlockQuote => {
                let bar = Line::new("▎ ", &DIM);
                indented(self.blocks(node, inner_width(width, &bar), false), &bar, &bar)
            }
            NodeValue::List(list) => self.list(node, list, width),
            NodeValue::Table(layout) => table::render(&self.cells(node), &layout.alignments, width),
            NodeValue::HtmlBlock(html) => wrapped(&html.literal, &PLAIN, width),
            NodeValue::LinkReferenceDefinition(link) => {
                wrapped(&format!("[{}]: {}", link.label, link.url), &DIM, width)
            }
            NodeValue::ThematicBreak(_) => vec![Line::new(&"┄".repeat(width.min(20)), &DIM)],
            _ => self.blocks(node, width, false),
        }
    }

    fn list(&self, node: Node, list: &NodeList, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for (index, item) in node.children().enumerate() {
            let marker = match list.list_type {
                ListType::Bullet => Line::new("• ", &PLAIN),
                ListType::Ordered => Line::new(&format!("{}. ", list.start + index), &PLAIN),
            };
            let margin = Line::new(&" ".repeat(marker.width()), &PLAIN);
            if index > 0 && !list.tight {
                lines.push(Line::default());
            }
            lines.extend(indented(self.blocks(item, inner_width(width, &marker), list.tight), &marker, &margin));
        }
        lines
    }

    /// The text of a table, row by row.
    fn cells(&self, table: Node) -> Vec<Vec<Line>> {
        let mut rows = Vec::new();
        for row in table.children() {
            let style = if rows.is_empty() { BOLD } else { PLAIN };
            rows.push(row.children().flat_map(|cell| self.text(cell, Line::default(), &style)).collect());
        }
        rows
    }

    /// The running text in `parent`, which follows `start`. There is a line for each that its author wrote.
    fn text(&self, parent: Node, start: Line, style: &Style) -> Vec<Line> {
        let mut text = RunningText { finished: Vec::new(), line: start };
        self.inlines(parent, style, &mut text);
        text.finished.push(text.line);
        text.finished
    }

    fn inlines(&self, parent: Node, style: &Style, text: &mut RunningText) {
        let mark = |marks: &'static str| if self.has_colours { "" } else { marks };
        for node in parent.children() {
            match &node.data().value {
                NodeValue::Text(words) => text.line.push(words, style),
                NodeValue::HtmlInline(html) => text.line.push(&html.replace('\n', " "), style),
                NodeValue::Code(code) => {
                    text.line.push(&format!("{0}{1}{0}", mark("`"), code.literal), &style.clone().cyan());
                }
                NodeValue::SoftBreak | NodeValue::LineBreak => text.finished.push(std::mem::take(&mut text.line)),
                NodeValue::Emph(_) => self.inlines(node, &style.clone().italic(), text),
                NodeValue::Strong(_) => self.inlines(node, &style.clone().bold(), text),
                NodeValue::Strikethrough(_) => {
                    text.line.push(mark("~~"), style);
                    self.inlines(node, &style.clone().strikethrough(), text);
                    text.line.push(mark("~~"), style);
                }
                // The address is always shown, so that a link's words cannot hide where it leads.
                NodeValue::Link(link) | NodeValue::Image(link) => {
                    self.inlines(node, &style.clone().underlined(), text);
                    if !is_labelled(node, &link.url) {
                        text.line.push(&format!(" ({})", link.url), &DIM);
                    }
                }
                _ => self.inlines(node, style, text),
            }
        }
    }
}

struct RunningText {
    finished: Vec<Line>,
    line: Line,
}

/// Whether a link's words begin with exactly `url`.
fn is_labelled(link: Node, url: &str) -> bool {
    link.first_child().is_some_and(|child| matches!(&child.data().value, NodeValue::Text(words) if words == url))
}

fn inner_width(width: usize, margin: &Line) -> usize {
    width.saturating_sub(margin.width()).max(NARROWEST)
}

/// Puts `first` before the first line, and `margin` before each of the others.
fn indented(lines: Vec<Line>, first: &Line, margin: &Line) -> Vec<Line> {
    let mut result = vec![first.clone()];
    for (index, line) in lines.iter().enumerate() {
        if index > 0 {
            result.push(margin.clone());
        }
        result[index].append(line);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(markdown: &str, width: usize) -> String {
        let lines = render(markdown, Screen { width, height: 24, has_colours: false });
        lines.iter().map(|line| line.paint(false).trim_end().to_owned() + "\n").collect()
    }

    #[test]
    fn renders_what_agents_write() {
        let markdown = "## Cause\nThe **relay** calls `ack()` [too early](https://a.example).\n\n\
                        3. Claim the row, then send it\n   - <b>once</b>\n4. ~~Retry~~\n\n> Quoted\n\n\
                        ```rust\nlet a_line_of_code = stays_whole();\n```";
        insta::assert_snapshot!(shown(markdown, 24), @r"
        ## Cause

        The relay calls `ack()`
        too early
        (https://a.example).

        3. Claim the row, then
           send it
           • <b>once</b>
        4. ~~Retry~~

        ▎ Quoted

        ```rust
        let a_line_of_code = stays_whole();
        ```
        ");
    }

    #[test]
    fn a_table_wraps_and_then_becomes_a_list() {
        let markdown = "| Way | Cost |\n|---|--:|\n| An outbox table | 20 |\n| 队列 | 3 |";
        insta::assert_snapshot!(shown(markdown, 18), @r"
        Way           Cost
        ────────────  ────
        An outbox       20
        table
        队列             3
        ");
        assert_eq!(shown(markdown, 14), "Way: An outbox\ntable\nCost: 20\n\nWay: 队列\nCost: 3\n");
    }

    #[test]
    fn an_entity_cannot_smuggle_an_escape() {
        let text = shown("a&#27;[2Jb &#x9d;0;x&#7; [c](&#27;]8;;d)", 80);
        assert!(text.starts_with('a') && !text.trim_end().contains(char::is_control), "{text:?}");
    }

    #[test]
    fn only_whole_blocks_are_settled() {
        for (settled, rest) in [
            ("", "One paragraph.\n\nHalf of the ne"),
            ("One.\n\nTwo.\n\n", "Three.\nFo"),
            ("Code:\n\n", "```\na\n\nb\n"),
            ("", "1. a\n\n2. b\n\n3"),
        ] {
            assert_eq!(settled_length(&format!("{settled}{rest}")), settled.len(), "{rest}");
        }
    }

    crate::model::mangle::survives!(["# a\n\n> - **b** [c](d)\n\n|e|f|\n|-|-|\n|한|`g`|\n\n```\nh\n```"], |text| (
        shown(text, 9),
        settled_length(text)
    ));
}
