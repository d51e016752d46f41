//! Canonical JSON, and the self-checking lines of Summon's exported journals that are made of it.

use super::id;
use serde_json::Value;

/// An object as canonical JSON, with a `sha256` of all its other fields.
pub fn sealed(mut fields: Value) -> String {
    fields["sha256"] = id::sha256_json(fields.clone()).into();
    canonical(fields)
}

/// A value's JSON with its keys sorted and no white space.
pub fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// Converts a time in milliseconds to the seconds that Summon's files have.
pub fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
