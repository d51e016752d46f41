//! How many of a manifest's jobs may run at once on each backend.

use crate::model::{Error, Result};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, num::NonZeroUsize};

const DEFAULT: &str = "default";
/// The limit when `--concurrency` gives none for a backend, and no default either.
const BUILT_IN_LIMIT: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits(BTreeMap<String, NonZeroUsize>);

impl Limits {
    /// Reads `codex=2,default=3`, or a bare number for every backend.
    pub fn parse(text: &str, backends: &[&str]) -> Result<Self> {
        let mut limits = BTreeMap::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, count) = part.split_once('=').unwrap_or((DEFAULT, part));
            let name = name.trim().to_lowercase();
            let known = || backends.iter().copied().chain([DEFAULT]);
            let refuse = |why: &str| Error::invalid(format!("In --concurrency, `{part}` {why}."));
            if !known().any(|backend| backend == name) {
                return Err(refuse("names no backend").suggest(&name, known()));
            }
            let count = count
                .trim()
                .parse()
                .map_err(|_| refuse("needs a whole number above zero").hint("Write it as in `codex=2,default=3`."))?;
            if limits.insert(name, count).is_some() {
                return Err(refuse("is the second limit for that backend"));
            }
        }
        Ok(Self(limits))
    }

    pub fn of(&self, backend: &str) -> usize {
        self.0.get(backend).or(self.0.get(DEFAULT)).map_or(BUILT_IN_LIMIT, |limit| limit.get())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_limits_and_names_mistakes() {
        let read = |text| Limits::parse(text, &["codex"]).map(|limits| (limits.of("codex"), limits.of("other")));
        assert_eq!(["", "8", " Codex = 2, default=5,"].map(read), [Ok((3, 3)), Ok((8, 8)), Ok((2, 5))]);
        for (text, cause) in
            [("codx=2", "`codex`"), ("codex=0", "above zero"), ("many", "whole number"), ("1,2", "second")]
        {
            assert!(read(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    crate::model::mangle::survives!(["3,claude=2, codex=1"], |text| Limits::parse(text, &["claude", "codex"]).is_ok());
}
