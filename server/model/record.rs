//! The lines of an exported journal.

use super::id;
use serde_json::Value;

/// An object as canonical JSON, with a `sha256` of all its other fields.
pub fn sealed(mut fields: Value) -> String {
    fields["sha256"] = id::sha256_json(fields.clone()).into();
    canonical(fields)
}

/// Keys sorted, and no white space.
pub fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// Since the Unix epoch, as Summon's files have it.
pub fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
