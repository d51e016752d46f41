//! Keeps what a CLI prints in place of its protocol, as a wrapper or another version of it may.

use crate::backends::PROMPT_LIMIT;

/// The output of a turn, up to the first line that its driver understood.
#[derive(Default)]
pub struct Prose {
    text: String,
    prose_lines: usize,
    json_lines: usize,
    is_superseded: bool,
}

impl Prose {
    pub fn push(&mut self, line: &str) {
        if self.is_superseded || self.text.len() + line.len() > PROMPT_LIMIT {
            return;
        }
        if line.starts_with("{\"") {
            self.json_lines += 1;
        } else if !line.is_empty() {
            self.prose_lines += 1;
        }
        self.text.push_str(line);
        self.text.push('\n');
    }

    /// The CLI does speak its protocol, so the rest is banners and logs.
    pub fn supersede(&mut self) {
        *self = Self { is_superseded: true, ..Self::default() };
    }

    /// A stream of events that nobody understood is no prose, though prose may quote some JSON.
    pub fn text(&self) -> Option<&str> {
        (self.prose_lines > self.json_lines).then(|| self.text.trim())
    }
}
