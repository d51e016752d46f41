//! Cuts a long result to what every CLI passes on to its model whole, and says how to read on.

use crate::model::text;

const PAGE_BYTES: usize = 24_000;
const LINE_CHARACTERS: usize = 1000;

/// As many lines of `whole` as fit, from line `start`. `advice` is added to the note that follows a cut.
pub fn page(whole: &str, start: u32, advice: &str) -> String {
    let start = start.max(1);
    let skipped: usize = whole.split_inclusive('\n').take(start as usize - 1).map(str::len).sum();
    if skipped == whole.len() {
        return format!("[There are {} lines.]", whole.lines().count());
    }
    cut(&whole[skipped..], start, advice)
}

/// As [`page`], for a text whose first line has the number `first`.
pub fn cut(lines: &str, first: u32, advice: &str) -> String {
    let mut shown = String::new();
    for (index, line) in lines.lines().enumerate() {
        if shown.len() > PAGE_BYTES {
            let left = lines.lines().count() - index;
            let next = first as usize + index;
            shown.push_str(&format!("[{left} more lines. Pass start_line={next} to read on.{advice}]"));
            break;
        }
        shown.push_str(&text::head(line, LINE_CHARACTERS));
        shown.push('\n');
    }
    shown
}
