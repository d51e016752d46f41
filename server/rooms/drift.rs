//! Detects drift: a participant whose backend, model, tier or login has changed, so that its vendor session must not be
//! resumed.

use crate::model::identity::Identity;
use serde::{Deserialize, Serialize};

/// What a question does when a participant that it asks has changed since its last turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDrift {
    /// The room forks, and nobody is asked.
    #[default]
    Fork,
    /// The participant answers in the same room, in a fresh session.
    GoOn,
}

impl OnDrift {
    /// Whether the question is asked in spite of this change. A change in who pays, in who is sent the conversation or
    /// in where the agent works always forks, since it can come from the environment without anyone choosing it.
    pub fn goes_on(self, was: &Identity, now: &Identity) -> bool {
        self == Self::GoOn
            && was.backend == now.backend
            && was.billing == now.billing
            && was.account_sha256 == now.account_sha256
            && was.cwd == now.cwd
    }
}

/// Describes what changed between two identities of an agent. `None` means that the session may be resumed.
pub fn between(agent: &str, was: &Identity, now: &Identity) -> Option<String> {
    let model = |identity: &Identity| identity.model.clone().unwrap_or("the default".into());
    let mut changes = Vec::new();
    for (what, was, now) in [
        ("backend", was.backend.clone(), now.backend.clone()),
        ("model", model(was), model(now)),
        ("permission", was.tier.to_string(), now.tier.to_string()),
        ("working folder", was.cwd.display().to_string(), now.cwd.display().to_string()),
        ("billing", was.billing.to_string(), now.billing.to_string()),
    ] {
        if was != now {
            changes.push(format!("{what} changed from {was} to {now}"));
        }
    }
    let change = if !changes.is_empty() {
        changes.join(", and its ")
    } else if was.definition_sha256 != now.definition_sha256 {
        "definition changed".into()
    } else if was.account_sha256 != now.account_sha256 {
        "login folder or endpoint changed".into()
    } else {
        return None;
    };
    Some(format!("{agent}'s {change}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Tier, turn::BillingSource};

    #[test]
    fn says_what_changed() {
        let was = Identity {
            backend: "claude".into(),
            model: None,
            tier: Tier::ReadOnly,
            cwd: "/a".into(),
            definition_sha256: "d".into(),
            account_sha256: "a".into(),
            billing: BillingSource::Subscription,
        };
        let check = |change: fn(&mut Identity), expected: Option<&str>| {
            let mut now = was.clone();
            change(&mut now);
            assert_eq!(between("a", &was, &now).as_deref(), expected);
        };
        let goes_on = |change: fn(&mut Identity)| {
            let mut now = was.clone();
            change(&mut now);
            OnDrift::GoOn.goes_on(&was, &now)
        };
        assert!(goes_on(|now| now.model = Some("opus".into())) && goes_on(|now| now.tier = Tier::SafeEdit));
        assert!(!goes_on(|now| now.billing = BillingSource::Api) && !goes_on(|now| now.account_sha256.push('2')));
        check(|_| {}, None);
        check(|now| now.model = Some("opus".into()), Some("a's model changed from the default to opus"));
        check(|now| now.tier = Tier::Yolo, Some("a's permission changed from read-only to yolo"));
        check(|now| now.billing = BillingSource::Api, Some("a's billing changed from subscription to api"));
        check(|now| now.definition_sha256.push('2'), Some("a's definition changed"));
        check(|now| now.account_sha256.push('2'), Some("a's login folder or endpoint changed"));
    }
}
