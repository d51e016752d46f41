//! Reads what codex says about the account that pays for a turn.

use super::CLI;
use crate::model::turn::{BillingSource, Progress};
use serde_json::Value;

/// Records who pays, from the result of `account/read`.
pub fn read_account(result: &Value, progress: &mut Progress) {
    let (source, note) = match result["account"]["type"].as_str() {
        _ if result["requiresOpenaiAuth"] == false => {
            (BillingSource::Unknown, "The provider in codex's own settings, which does not use its login.")
        }
        Some("apiKey") => (BillingSource::Api, "Metered, through the key that codex has saved."),
        Some("chatgpt") => (BillingSource::Subscription, "codex's own login."),
        _ => return,
    };
    progress.billed_to(source, note.into());
}

/// Notices extra usage, which codex does not report as such. With a limit used up and credits in the account, requests
/// draw on the credits.
pub fn read_limits(limits: &Value, progress: &mut Progress) {
    let windows = [&limits["primary"], &limits["secondary"]];
    let used_up: Vec<_> = windows.into_iter().filter(|window| window["usedPercent"].as_f64() >= Some(100.0)).collect();
    let is_refused = !limits["rateLimitReachedType"].is_null();
    if !used_up.is_empty() && limits["credits"]["hasCredits"] == true && !is_refused {
        let resets_at = used_up.iter().filter_map(|window| window["resetsAt"].as_i64()).max();
        progress.billed_as_extra_usage(CLI.program, resets_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn credits_are_drawn_on_only_past_a_limit() {
        for (used, has_credits, resets_ms) in [(100, true, Some(7000)), (99, true, None), (100, false, None)] {
            let mut progress = Progress::default();
            let window = json!({"usedPercent": used, "resetsAt": 7});
            read_limits(&json!({"secondary": window, "credits": {"hasCredits": has_credits}}), &mut progress);
            assert_eq!(progress.plan_resets_ms, resets_ms);
            assert_eq!(progress.billing.map(|billing| billing.source), resets_ms.map(|_| BillingSource::Credit));
        }
    }
}
