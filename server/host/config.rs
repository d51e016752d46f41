//! The settings in `config.toml`.

use super::{Home, files};
use crate::model::{Error, ErrorKind, Result};
use serde::Deserialize;
use std::{num::NonZeroU16, time::Duration};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Turns beyond this many wait in a queue.
    pub max_live_turns: NonZeroU16,
    /// How long a server that a command started stays up with nothing to do.
    pub idle_seconds: u32,
    /// The atlas's port. Without it, a free one is chosen and remembered.
    pub port: Option<NonZeroU16>,
}

impl Default for Config {
    fn default() -> Self {
        Self { max_live_turns: const { NonZeroU16::new(64).unwrap() }, idle_seconds: 600, port: None }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        if !path.exists() {
            return Ok(Self::default());
        }
        let invalid = |message| Error::new(ErrorKind::ConfigInvalid, message);
        let text = files::read_text(&path, 1 << 20).map_err(|error| invalid(error.message))?;
        Self::parse(&text).map_err(|cause| invalid(format!("{}: {cause}", path.display())))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = crate::model::text::unix_newlines(text);
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })
    }

    pub fn idle(&self) -> Duration {
        Duration::from_secs(self.idle_seconds.max(1).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_named_with_its_line() {
        assert_eq!(Config::parse("# nothing\r\n").unwrap().max_live_turns.get(), 64);
        assert!(Config::parse("\nmax_live_turn = 2").unwrap_err().starts_with("line 2: unknown field `max_live_turn`"));
        assert!(Config::parse("max_live_turns = 0").unwrap_err().contains("nonzero"));
    }
}
