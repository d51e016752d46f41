//! Keeps the end of what commands print, as plain text, in bounded memory.

use crate::{model::check::CommandRun, runtime::lines::Tail};

/// How many bytes of text are kept.
const KEPT: usize = 16 << 10;
/// How many raw bytes that text is made from. Escapes and progress bars can be most of them.
const KEPT_RAW: usize = 256 << 10;
/// How many bytes the commands may print in all.
const LIMIT: usize = 64 << 20;

#[derive(Default)]
pub struct Output {
    tail: Tail<KEPT_RAW>,
    total: usize,
}

impl Output {
    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.push(bytes);
        self.total += bytes.len();
    }

    pub fn is_flood(&self) -> bool {
        self.total > LIMIT
    }

    pub fn copy_to(&self, run: &mut CommandRun) {
        let printed = self.tail.clone().into_text();
        let lines: Vec<_> = printed.split('\n').map(last_redraw).collect();
        let plain = lines.join("\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
        run.output_tail = plain[plain.ceil_char_boundary(plain.len().saturating_sub(KEPT))..].to_owned();
        run.is_output_cut = self.total > KEPT_RAW || run.output_tail.len() < plain.len();
    }
}

/// A progress bar redraws its line after each carriage return.
fn last_redraw(line: &str) -> &str {
    line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_that_printed(bytes: &[u8]) -> CommandRun {
        let mut output = Output::default();
        for chunk in bytes.chunks(7) {
            output.push(chunk);
        }
        let mut run = CommandRun::default();
        output.copy_to(&mut run);
        run
    }

    #[test]
    fn escapes_and_redrawn_lines_are_left_out() {
        let run = run_that_printed("\x1b[31mé\x1b[0m\r\n10%\r50%\r100%\r\n\x1b]0;title\x07a\u{9b}\0\tb\n".as_bytes());
        assert_eq!((&*run.output_tail, run.is_output_cut), ("é\n100%\na\tb\n", false));
    }

    #[test]
    fn only_the_end_is_kept() {
        let run = run_that_printed(format!("{}end", "é".repeat(KEPT)).as_bytes());
        assert!(run.is_output_cut && run.output_tail.ends_with("éend") && run.output_tail.len() <= KEPT);
    }
}
