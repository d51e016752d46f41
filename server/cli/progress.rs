//! Shows a run's progress on stderr: lines of news, above a spinner if stderr is a terminal.

use crate::model::text;
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    io::{self, Write},
    time::Duration,
};

pub struct Ticker(ProgressBar);

impl Ticker {
    pub fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} · {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self(bar)
    }

    pub fn say(&self, line: &str) {
        let _ = self.0.suspend(|| writeln!(io::stderr(), "{}", text::printable(line)));
    }

    pub fn show(&self, state: String) {
        self.0.set_message(text::printable(&state));
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
