//! Cuts a child's output into lines, and keeps the end of it, in bounded memory.

use std::{borrow::Cow, collections::VecDeque};

/// A longer line is dropped. It can only be tool output, since a turn is ended well before its answer is this long.
const LINE_LIMIT: usize = 12 << 20;

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    /// The current line has passed the limit, and is being skipped.
    overlong: bool,
}

impl Lines {
    /// Calls `each` for every line that `chunk` completes. Bytes that are not UTF-8 become U+FFFD.
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&str)) {
        let mut rest = chunk;
        while let Some(end) = memchr::memchr(b'\n', rest) {
            self.hold(&rest[..end]);
            if !std::mem::take(&mut self.overlong) {
                // The lossy reader is several times slower on valid UTF-8.
                let line =
                    str::from_utf8(&self.partial).map_or_else(|_| String::from_utf8_lossy(&self.partial), Cow::from);
                each(line.trim_end());
            }
            self.partial.clear();
            self.partial.shrink_to(64 << 10);
            rest = &rest[end + 1..];
        }
        self.hold(rest);
    }

    fn hold(&mut self, piece: &[u8]) {
        self.overlong |= self.partial.len() + piece.len() > LINE_LIMIT;
        if self.overlong {
            self.partial = Vec::new();
        } else {
            self.partial.extend_from_slice(piece);
        }
    }
}

/// The last `LIMIT` bytes that were pushed.
#[derive(Clone, Default)]
pub struct Tail<const LIMIT: usize>(VecDeque<u8>);

impl<const LIMIT: usize> Tail<LIMIT> {
    pub fn push(&mut self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(LIMIT)..];
        self.0.drain(..(self.0.len() + bytes.len()).saturating_sub(LIMIT));
        self.0.extend(bytes);
    }

    pub fn into_text(self) -> String {
        crate::model::text::strip_escapes(&String::from_utf8_lossy(&Vec::from(self.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
        let mut lines = Lines::default();
        let mut found = Vec::new();
        for chunk in chunks {
            lines.feed(chunk, |line| found.push(line.to_owned()));
        }
        found
    }

    #[test]
    fn text_is_exact_however_it_is_cut() {
        let bytes = ["한글🙂\r\n".as_bytes(), b"a\xffb\n"].concat();
        for size in 1..bytes.len() {
            assert_eq!(lines(bytes.chunks(size)), ["한글🙂", "a\u{fffd}b"]);
        }
    }

    #[test]
    fn an_overlong_line_is_dropped_whole() {
        let bytes = [&b"first\n"[..], &vec![b'x'; LINE_LIMIT + 70_000], b"\nlast\n"].concat();
        assert_eq!(lines(bytes.chunks(65_536)), ["first", "last"]);
    }

    #[test]
    fn a_tail_keeps_the_end() {
        let mut tail = Tail::<4>::default();
        tail.push(b"abcdefg");
        tail.push(b"hi");
        assert_eq!(tail.into_text(), "fghi");
    }

    crate::model::mangle::survives!(["a\r\nb\n"], |text| lines(text.as_bytes().chunks(3)));
}
