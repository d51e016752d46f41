//! Collects the plain text that a CLI prints when it does not speak its JSON protocol, as a wrapper script or an
//! unknown version may.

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

    /// Forgets the output: the CLI does speak its protocol, so its other lines are banners and logs.
    pub fn supersede(&mut self) {
        *self = Self { is_superseded: true, ..Self::default() };
    }

    /// The output, if most of its lines are not JSON. Otherwise it is a stream of events that the driver did not know.
    pub fn text(&self) -> Option<&str> {
        if self.prose_lines > self.json_lines { Some(self.text.trim()) } else { None }
    }
}
