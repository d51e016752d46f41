//! Files on their way between two machines, and which names they may have. Stored as JSON.

use super::{
    Error, Result,
    checked::{Digest, first_fault},
    text,
};
use serde::{Deserialize, Serialize};
use std::{collections::HashSet, path::PathBuf, time::SystemTime};

pub const ENTRY_LIMIT: usize = 4096;
const DEPTH_LIMIT: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transfer {
    pub id: String,
    /// The other machine's id, and its name.
    pub pair: String,
    pub host: String,
    pub direction: Direction,
    /// The peer at this end, and the one at the other.
    pub local: String,
    pub remote: String,
    /// This end asked for it.
    pub is_ours: bool,
    pub status: State,
    /// The name of its first entry.
    pub title: String,
    pub files: usize,
    pub total_bytes: u64,
    pub done_bytes: u64,
    pub error: Option<String>,
    pub created_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    /// Its files have not been offered yet.
    Queued,
    Running,
    Completed,
    Failed,
    Cancelled,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Only the sender has these. They are in the order of `entries`.
    pub sources: Vec<Source>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub name: PathBuf,
    pub path: PathBuf,
    /// Its size and when it was changed. A folder has neither.
    pub stamp: Option<(u64, SystemTime)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Relative, with `/` between its parts.
    pub name: String,
    /// A folder has none.
    pub blob: Option<Blob>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub size: u64,
    pub sha256: Digest,
    /// Each piece is checked against it as it arrives.
    pub blake3: Digest,
}

impl Transfer {
    pub fn is_active(&self) -> bool {
        matches!(self.status, State::Queued | State::Running)
    }

    /// `3 files, 1.2 GiB`.
    pub fn load(&self) -> String {
        format!("{}, {}", text::count(self.files, "file"), text::size(self.total_bytes))
    }

    pub fn percent(&self) -> u64 {
        (u128::from(self.done_bytes) * 100).checked_div(self.total_bytes.into()).unwrap_or(0).min(100) as u64
    }
}

/// Takes each name, with its size if it is a file's. Gives how many files there are, and their size in all.
pub fn check<'a>(entries: impl IntoIterator<Item = (&'a str, Option<u64>)>, limit: u64) -> Result<(usize, u64)> {
    let (mut names, mut files, mut total) = (HashSet::new(), 0, 0u64);
    for (name, size) in entries {
        let about = |error: Error| error.about(&text::head(&name.escape_debug().to_string(), 200));
        check_name(name).map_err(about)?;
        first_fault([(names.insert(name.to_lowercase()), "Another entry has that name, letter case aside.")])
            .map_err(about)?;
        (files, total) = (files + usize::from(size.is_some()), total.saturating_add(size.unwrap_or(0)));
    }
    first_fault([
        ((1..=ENTRY_LIMIT).contains(&names.len()), "A transfer has from 1 to 4,096 entries."),
        (total <= limit, &format!("It is {}, and `max_transfer_bytes` is {}.", text::size(total), text::size(limit))),
    ])
    .map(|()| (files, total))
}

/// It must stay inside its folder, and mean the same on every system.
fn check_name(name: &str) -> Result<()> {
    let is_device = |part: &str| {
        let stem = part.split('.').next().unwrap_or_default().to_ascii_lowercase();
        ["con", "prn", "aux", "nul"].contains(&&*stem)
            || matches!(stem.as_bytes(), [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9'])
    };
    let parts = || name.split('/');
    first_fault([
        (!parts().any(|part| ["", ".", ".."].contains(&part)), "A name must be relative, with no `.` or `..` in it."),
        (
            !name.contains(|c: char| c.is_control() || "\\:".contains(c)),
            "A name cannot have a backslash, a colon or a control character.",
        ),
        (!parts().any(|part| part.ends_with(['.', ' '])), "A name cannot end in a dot or a space."),
        (!parts().any(is_device), "That is the name of a device on Windows."),
        (
            parts().count() <= DEPTH_LIMIT && parts().all(|part| part.len() <= 255),
            "A name has at most 16 levels, of 255 bytes each.",
        ),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_stays_in_its_folder_passes() {
        let deep = ["a"; 17].join("/");
        for name in
            ["", "/a", "../a", "a/../b", "a//b", "a/", "./a", "a\\b", "c:a", "a\n", "a.", "a /b", "Nul.txt", &deep]
        {
            assert!(check([(name, Some(1))], 1).is_err(), "{name:?}");
        }
        assert_eq!(check([("src", None), ("src/.été 1.rs", Some(2)), ("com10", Some(0))], 2), Ok((2, 2)));
        assert!(check([("a", None), ("A", None)], 1).unwrap_err().message.contains("letter case"));
        assert!(check([("a", Some(u64::MAX)), ("b", Some(2))], 9).unwrap_err().message.contains("max_transfer_bytes"));
    }

    crate::model::mangle::survives!(["a/com1.b/c"], |text| check([(text, None)], 0));
}
