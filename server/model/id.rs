//! Identifiers and digests.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::fmt;

/// 32 hex digits. A dispatched job goes by the id of its turn.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TurnId(String);

impl TurnId {
    pub fn random() -> Self {
        Self(random_hex::<16>())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for TurnId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `BYTES` bytes from a cryptographic generator, in hex.
pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(rand::random::<[u8; BYTES]>())
}

pub fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// In the one form that [`uuid`] gives.
pub fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::Uuid>().is_ok_and(|id| id.to_string() == text)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_json(value: Value) -> String {
    sha256(super::record::canonical(value))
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
