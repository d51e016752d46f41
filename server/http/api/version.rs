//! Identifies a build of Convene, so that a command can tell whether it can use the running server, or should replace it.

use crate::model::{BUILD, VERSION};
use serde::{Deserialize, Serialize};

/// Raise this number when a command and a server of different builds could misread each other.
const PROTOCOL: u32 = 6;

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub version: String,
    #[serde(rename = "build")]
    pub digest: String,
    /// When the executable was written, which orders two builds of one version.
    pub built_ms: i64,
    pub protocol: u32,
}

impl Build {
    /// Describes the executable of this process.
    pub fn own() -> Self {
        let written = std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok();
        let built_ms =
            written.and_then(|time| jiff::Timestamp::try_from(time).ok()).map_or(0, |time| time.as_millisecond());
        Self { version: VERSION.into(), digest: BUILD.into(), built_ms, protocol: PROTOCOL }
    }

    pub fn is_newer_than(&self, other: &Self) -> bool {
        let rank = |build: &Self| {
            let version: Vec<u64> = build.version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
            (build.protocol, version, build.built_ms)
        };
        self.digest != other.digest && rank(self) > rank(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_different_and_later_build_is_newer() {
        let build = |version: &str, digest: &str, built_ms| Build {
            version: version.into(),
            digest: digest.into(),
            built_ms,
            protocol: 1,
        };
        let running = build("0.9.0", "a", 5);
        assert!(build("0.10.0", "b", 1).is_newer_than(&running) && build("0.9.0", "b", 6).is_newer_than(&running));
        assert!(!build("0.8.0", "b", 9).is_newer_than(&running) && !build("0.9.0", "a", 9).is_newer_than(&running));
    }
}
