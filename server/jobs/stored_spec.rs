//! The stored form of a job's spec and source, which share one JSON object in the column `jobs.spec`.
//!
//! Released versions stored these keys, so they must not change.

use super::{
    JobSource, ReviewedChanges,
    model::{Delegated, Job, Membership, Spec},
};
use crate::model::{id::TurnId, lane::Selection, remote_turn::Guest};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredSpec {
    #[serde(flatten)]
    pub spec: Spec,
    #[serde(flatten, serialize_with = "serialize_source", deserialize_with = "deserialize_source")]
    pub source: JobSource,
}

/// A [`JobSource`] as flat keys. Only the keys of one variant are set, and none for a job that a client sent.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredSource {
    manifest: Option<Membership>,
    /// The job whose changes this job reviews.
    reviews: Option<TurnId>,
    reviewed_tree: Option<String>,
    subagent: Option<Delegated>,
    lane: Option<Selection>,
    guest: Option<Guest>,
}

impl StoredSpec {
    pub fn of(job: &Job) -> Self {
        Self { spec: job.spec.clone(), source: job.source.clone() }
    }
}

pub(super) fn serialize_source<S: Serializer>(source: &JobSource, serializer: S) -> Result<S::Ok, S::Error> {
    let mut stored = StoredSource::default();
    match source.clone() {
        JobSource::Client => {}
        JobSource::Manifest(membership) => stored.manifest = Some(membership),
        JobSource::Review(changes) => {
            stored.reviews = Some(changes.job);
            stored.reviewed_tree = changes.tree;
        }
        JobSource::Subagent(subagent) => stored.subagent = Some(subagent),
        JobSource::Lane(selection) => stored.lane = Some(*selection),
        JobSource::Guest(guest) => stored.guest = Some(guest),
    }
    stored.serialize(serializer)
}

pub(super) fn deserialize_source<'de, D: Deserializer<'de>>(deserializer: D) -> Result<JobSource, D::Error> {
    Ok(match StoredSource::deserialize(deserializer)? {
        StoredSource { manifest: Some(membership), .. } => JobSource::Manifest(membership),
        StoredSource { subagent: Some(subagent), .. } => JobSource::Subagent(subagent),
        StoredSource { lane: Some(selection), .. } => JobSource::Lane(Box::new(selection)),
        StoredSource { guest: Some(guest), .. } => JobSource::Guest(guest),
        StoredSource { reviews: Some(job), reviewed_tree: tree, .. } => {
            JobSource::Review(ReviewedChanges { job, tree })
        }
        _ => JobSource::Client,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{jobs::Dispatch, model::Tier};
    use serde_json::json;

    fn subagents_spec() -> serde_json::Value {
        json!({
            "agent": "codex",
            "terms": {"timeout": {"secs": 90, "nanos": 0}},
            "manifest": null,
            "subagent": {"name": "codex-job-1", "tier": "yolo", "setting": "Be brief."},
        })
    }

    #[test]
    fn a_stored_spec_keeps_its_keys() {
        let stored: StoredSpec = serde_json::from_value(subagents_spec()).unwrap();
        assert_eq!(stored.source.subagent().unwrap().tier, Tier::Yolo);
        assert_eq!(stored.spec.options.timeout.as_secs(), 90);
        let written = json!(stored);
        assert_eq!(written["subagent"], subagents_spec()["subagent"]);
        assert_eq!(written["agent"], "codex");
    }

    #[test]
    fn a_client_cannot_send_a_source() {
        let sent = json!({"spec": subagents_spec(), "prompt": "Go.", "env": []});
        let dispatch: Dispatch = serde_json::from_value(sent).unwrap();
        assert_eq!(json!(dispatch.spec).get("subagent"), None);
    }
}
