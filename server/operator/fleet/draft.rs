//! The `summon.fleet/v1` document: a list of lanes, sealed with its own digest. It declares limits, and approves
//! nothing.

use super::model::Lane;
use crate::model::{
    Error, ErrorKind, Result,
    checked::{Digest, first_fault},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SCHEMA: &str = "summon.fleet/v1";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    schema: String,
    pub sha256: Digest,
    draft: bool,
    pub lanes: Vec<Lane>,
}

impl Draft {
    pub fn of(lane: Lane) -> Result<Self> {
        let lanes = vec![lane];
        let draft = Self {
            schema: SCHEMA.into(),
            sha256: seal(SCHEMA, json!({"draft": true, "lanes": lanes})),
            draft: true,
            lanes,
        };
        draft.check()?;
        Ok(draft)
    }

    pub fn check(&self) -> Result<()> {
        first_fault([(self.schema == SCHEMA && self.draft, "It is not a draft of summon.fleet/v1.")])?;
        if self.sha256 != seal(SCHEMA, json!({"draft": true, "lanes": self.lanes})) {
            let error = Error::new(ErrorKind::SnapshotDrift, "The fleet has been altered since it was sealed.");
            return Err(error.hint("`convene fleet propose` seals another."));
        }
        first_fault([
            ((1..=64).contains(&self.lanes.len()), "A fleet has from 1 to 64 lanes."),
            (self.lanes.is_sorted_by(|a, b| a.name < b.name), "Its lanes must be sorted by name, with none twice."),
        ])?;
        for lane in &self.lanes {
            check(lane).map_err(|error| error.about(&lane.name))?;
        }
        Ok(())
    }

    pub fn lane(&self, name: &str) -> Result<&Lane> {
        let unknown = Error::new(ErrorKind::NotFound, format!("The fleet has no lane `{}`.", text::head(name, 80)));
        self.lanes
            .iter()
            .find(|lane| *lane.name == *name)
            .ok_or_else(|| unknown.suggest(name, self.lanes.iter().map(|lane| &*lane.name)))
    }
}

pub fn seal(schema: &str, value: Value) -> Digest {
    Digest::of_json(&json!({"schema_version": schema, "value": value}))
}

fn check(Lane { candidates, constraints, .. }: &Lane) -> Result<()> {
    let agents: Vec<String> = candidates.iter().map(|it| it.seat.clone()).collect();
    let spend = constraints.spend;
    let is_set = |list: &Vec<String>| list.len() <= 64 && list.is_sorted_by(|a, b| a < b);
    first_fault([
        ((1..=128).contains(&agents.len()), "A lane has from 1 to 128 candidates."),
        (text::repeated(&agents).is_none(), "A seat is named twice."),
        (
            candidates.is_sorted_by_key(|it| (it.priority, &it.seat)),
            "Candidates must be sorted by priority, then by seat.",
        ),
        (
            is_set(&constraints.provider_allowlist)
                && is_set(&constraints.model_allowlist)
                && constraints.required_capabilities.is_sorted_by(|a, b| a < b),
            "Each list of constraints must be sorted, with at most 64 items and none twice.",
        ),
        (spend.max_provider_contacts <= 128, "There can be at most 128 provider contacts."),
        (
            spend.max_billable_attempts <= spend.max_provider_contacts,
            "There can be no more billable attempts than provider contacts.",
        ),
        (
            (1..=spend.max_provider_contacts.clamp(1, 32)).contains(&spend.max_parallel),
            "From 1 to 32 turns can run at once, and no more than there are provider contacts.",
        ),
    ])
}
