//! The types of a transfer of files between two machines, and the rules for the names in it. They are stored as JSON.

use crate::model::{
    Error, Result,
    checked::{Digest, first_fault},
    id::{MachineId, id_type},
    text,
    transfer::Source,
};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

id_type!(
    /// A transfer's id: a UUID, which both machines use. It also names the transfer's folders.
    TransferId
);

pub const ENTRY_LIMIT: usize = 4096;
const DEPTH_LIMIT: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transfer {
    pub id: TransferId,
    /// The other machine's id.
    pub pair: MachineId,
    /// The other machine's name.
    pub host: String,
    pub direction: Direction,
    /// The peer at this end.
    pub local: String,
    /// The peer at the other end.
    pub remote: String,
    /// Whether this end asked for the transfer.
    pub is_ours: bool,
    pub status: State,
    /// The name of the transfer's first entry.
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
    /// The files have not been offered yet.
    Queued,
    Running,
    Completed,
    Failed,
    Cancelled,
}

/// The list of what a transfer carries.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Contents {
    /// Where the files are on the sender's disk, in the order of `entries`. The receiver has none.
    pub sources: Vec<Source>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// A relative path, with `/` between its parts.
    pub name: String,
    /// The contents of a file. A folder has none.
    pub blob: Option<Blob>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub size: u64,
    pub sha256: Digest,
    /// The hash that each piece is checked against as it arrives.
    pub blake3: Digest,
}

impl Transfer {
    pub fn is_active(&self) -> bool {
        matches!(self.status, State::Queued | State::Running)
    }

    /// How much the transfer carries, as in `3 files, 1.2 GiB`.
    pub fn load(&self) -> String {
        format!("{}, {}", text::count(self.files, "file"), text::size(self.total_bytes))
    }

    pub fn percent(&self) -> u64 {
        (u128::from(self.done_bytes) * 100).checked_div(self.total_bytes.into()).unwrap_or(0).min(100) as u64
    }
}

/// How many files a transfer has, and their total size.
#[derive(Debug, Default, PartialEq)]
pub struct Totals {
    pub files: usize,
    pub bytes: u64,
}

/// Checks the names and the total size of a transfer. Each entry is a name, with a size if it is a file's.
pub fn check<'a>(entries: impl IntoIterator<Item = (&'a str, Option<u64>)>, limit: u64) -> Result<Totals> {
    let mut names = HashSet::new();
    let mut totals = Totals::default();
    for (name, size) in entries {
        let about = |error: Error| error.about(&text::head(&name.escape_debug().to_string(), 200));
        check_name(name).map_err(about)?;
        if !names.insert(name.to_lowercase()) {
            return Err(about(Error::invalid("Another entry has that name, letter case aside.")));
        }
        if let Some(size) = size {
            totals.files += 1;
            totals.bytes = totals.bytes.saturating_add(size);
        }
    }
    let too_large = format!("It is {}, and `max_transfer_bytes` is {}.", text::size(totals.bytes), text::size(limit));
    first_fault([
        ((1..=ENTRY_LIMIT).contains(&names.len()), "A transfer has from 1 to 4,096 entries."),
        (totals.bytes <= limit, &too_large),
    ])?;
    Ok(totals)
}

/// Checks that a name stays inside its folder, and means the same on every operating system.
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
        assert_eq!(
            check([("src", None), ("src/.été 1.rs", Some(2)), ("com10", Some(0))], 2),
            Ok(Totals { files: 2, bytes: 2 })
        );
        assert!(check([("a", None), ("A", None)], 1).unwrap_err().message.contains("letter case"));
        assert!(check([("a", Some(u64::MAX)), ("b", Some(2))], 9).unwrap_err().message.contains("max_transfer_bytes"));
    }

    crate::model::mangle::survives!(["a/com1.b/c"], |text| check([(text, None)], 0));
}
