//! Identifiers and digests.
//!
//! An id is a string in the database and on the wire, and a type of its own in the code, so that one kind cannot be
//! passed for another. What a person types, such as a prefix or a name, stays a string until it has been looked up.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// Defines an id: a string newtype that is stored, sent and shown as the bare string.
macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id)
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, assign: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.0.to_sql(assign)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef) -> rusqlite::types::FromSqlResult<Self> {
                <String as rusqlite::types::FromSql>::column_result(value).map(Self)
            }
        }
    };
}

pub(crate) use id_type;

id_type!(
    /// A project's id: 12 hex digits, which are a digest of its root's path unless the project has moved.
    ProjectId
);

#[cfg(test)]
impl ProjectId {
    pub fn example(name: &str) -> Self {
        Self(name.to_owned())
    }
}

id_type!(
    /// A machine's id: its public key, which every connection proves.
    MachineId
);

id_type!(
    /// A room's id: 16 hex digits that are unique across projects. Links use it.
    RoomId
);

id_type!(
    /// A turn's id: 32 random hex digits. A job goes by the id of its first turn.
    TurnId
);

impl TurnId {
    pub fn random() -> Self {
        Self(random_hex::<16>())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

id_type!(
    /// A run's id. Its form depends on the kind of run.
    RunId
);

/// A vote's id is this and 32 hex digits.
pub const VOTE_PREFIX: &str = "deliberation-";

impl RunId {
    /// An id such as `council-20260102-030405-4f2a`, whose last four digits are enough to name the run.
    pub fn timestamped(kind: &str, at_ms: i64) -> Self {
        let time = jiff::Timestamp::from_millisecond(at_ms).unwrap_or_default();
        Self(format!("{kind}-{}-{}", time.strftime("%Y%m%d-%H%M%S"), random_hex::<2>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub fn is_vote_id(name: &str) -> bool {
    name.strip_prefix(VOTE_PREFIX).is_some_and(|digits| is_hex(digits, 32))
}

/// A council's id is `council-YYYYMMDD-HHMMSS-` and four hex digits.
pub fn is_council_id(name: &str) -> bool {
    let parts: Vec<&str> = name.split('-').collect();
    matches!(parts[..], ["council", day, time, digits] if is_hex(day, 8) && is_hex(time, 6) && is_hex(digits, 4))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.chars().all(|c| c.is_ascii_hexdigit())
}

/// `BYTES` bytes from a cryptographic generator, in hex.
pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(rand::random::<[u8; BYTES]>())
}

pub fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Whether `text` is a UUID in the one form that [`uuid`] gives.
pub fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::Uuid>().is_ok_and(|id| id.to_string() == text)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The digest of a value's JSON with its keys sorted.
pub fn sha256_json(mut value: Value) -> String {
    value.sort_all_objects();
    sha256(value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn key_order_does_not_change_a_digest() {
        assert_eq!(sha256_json(json!({"b": {"d": 1, "c": "é"}, "a": 2})), sha256(r#"{"a":2,"b":{"c":"é","d":1}}"#));
    }
}
