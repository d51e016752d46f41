//! Fits a Markdown table into a terminal's width.

use super::{DIM, Line, PLAIN};
use comrak::nodes::TableAlignment;

const GAP: &str = "  ";
/// A column is not squeezed below this.
const NARROWEST: usize = 10;

/// Renders `rows`, of which the first has the headings. A table that cannot fit becomes a list of its rows.
pub fn render(rows: &[Vec<Line>], alignments: &[TableAlignment], width: usize) -> Vec<Line> {
    let Some((headings, body)) = rows.split_first() else { return Vec::new() };
    let Some(widths) = column_widths(rows, headings.len(), width) else { return as_list(headings, body, width) };
    let rules: Vec<Line> = widths.iter().map(|width| Line::new(&"─".repeat(*width), &DIM)).collect();
    let mut lines = row(headings, &widths, alignments);
    lines.extend(row(&rules, &widths, alignments));
    for cells in body {
        lines.extend(row(cells, &widths, alignments));
    }
    lines
}

/// Narrows the widest columns until the table fits, if it can.
fn column_widths(rows: &[Vec<Line>], count: usize, width: usize) -> Option<Vec<usize>> {
    let available = width.checked_sub(GAP.len() * count.saturating_sub(1))?;
    let widest = |column: usize| rows.iter().filter_map(|cells| cells.get(column)).map(Line::width).max().unwrap_or(0);
    let mut widths: Vec<usize> = (0..count).map(|column| widest(column).min(width)).collect();
    while widths.iter().sum::<usize>() > available {
        let widest = widths.iter_mut().max()?;
        if *widest <= NARROWEST {
            return None;
        }
        *widest -= 1;
    }
    Some(widths)
}

fn row(cells: &[Line], widths: &[usize], alignments: &[TableAlignment]) -> Vec<Line> {
    let wrapped: Vec<Vec<Line>> = cells.iter().zip(widths).map(|(cell, width)| cell.wrap(*width)).collect();
    let mut lines = vec![Line::default(); wrapped.iter().map(Vec::len).max().unwrap_or(0)];
    let mut start = 0;
    for (column, (parts, width)) in wrapped.iter().zip(widths).enumerate() {
        for (line, part) in lines.iter_mut().zip(parts) {
            let spare = width.saturating_sub(part.width());
            let indent = match alignments.get(column) {
                Some(TableAlignment::Right) => spare,
                Some(TableAlignment::Center) => spare / 2,
                _ => 0,
            };
            line.pad(start + indent);
            line.append(part);
        }
        start += width + GAP.len();
    }
    lines
}

fn as_list(headings: &[Line], body: &[Vec<Line>], width: usize) -> Vec<Line> {
    if body.is_empty() {
        return headings.iter().flat_map(|heading| heading.wrap(width)).collect();
    }
    let mut lines = Vec::new();
    for cells in body {
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        for (heading, cell) in headings.iter().zip(cells) {
            let mut line = if heading.is_empty() { Line::default() } else { heading.clone().with(": ", &PLAIN) };
            line.append(cell);
            lines.extend(line.wrap(width));
        }
    }
    lines
}
