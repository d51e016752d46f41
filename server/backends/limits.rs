//! Recognises a plan's limits and an account's spend caps where a vendor reports them only in prose.

use crate::model::{Error, ErrorKind, text};
use jiff::{SignedDuration, Timestamp, civil, tz::TimeZone};
use regex::Regex;
use std::sync::LazyLock;

/// Begins the hint that says when a limit lifts.
pub const RESET_HINT: &str = "The limit resets";

const SPEND_CAP_CLUES: [&str; 11] = [
    "spend limit",
    "spend cap",
    "spending limit",
    "spending cap",
    "out of credits",
    "credit balance is too low",
    "insufficient balance",
    "insufficient credits",
    "insufficient_quota",
    "quota exceeded. check your plan",
    "specified api usage limits",
];

/// Matches a plan's limit. It must name a period or a model, since a limit on the size of one request does not reset.
static PLAN_LIMIT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let scope = r"(session|usage|hour|hourly|daily|weekly|monthly|plan|opus|sonnet|haiku)";
    let pattern = format!(
        r"(?i)(hit|reached) your (\S+ ){{0,3}}{scope} limit|(hit|reached) your limit|{scope} limit reached|out of (extra )?usage"
    );
    Regex::new(&pattern).ok()
});

/// Captures the words that say when a limit lifts.
static RESET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)(?:resets?|try again) ((?:at |in |on |after )?(?:[a-z]{3,9},? ){0,2}\d[^\n·•∙|]*?)(?:\.?\s*$|\. |\.?\s*[\n·•∙|])").ok()
});

/// Gives `rate_limited` for a limit that waiting cures, and `provider_forbidden` for one that only money does.
pub fn kind(message: &str) -> Option<ErrorKind> {
    if is_spend_cap(message) {
        return Some(ErrorKind::ProviderForbidden);
    }
    if PLAN_LIMIT.as_ref()?.is_match(message) { Some(ErrorKind::RateLimited) } else { None }
}

pub fn is_spend_cap(message: &str) -> bool {
    let message = message.to_lowercase();
    SPEND_CAP_CLUES.iter().any(|clue| message.contains(clue))
}

/// Makes the hint from words such as `resets 10am`, or from the Unix time that claude may put after a `|`.
pub fn reset_hint(message: &str) -> Option<String> {
    if let Some((_, seconds)) = message.rsplit_once('|')
        && let Ok(seconds) = seconds.trim().parse()
    {
        return reset_hint_at(seconds);
    }
    let when = RESET.as_ref()?.captures(message)?.get(1)?.as_str();
    Some(format!("{RESET_HINT} {}.", text::head(when, 80)))
}

pub fn reset_hint_at(unix_seconds: i64) -> Option<String> {
    jiff::Timestamp::from_second(unix_seconds).ok().map(|time| format!("{RESET_HINT} at {time}."))
}

/// When the limit of a turn that failed at `failed_ms` resets, if its hint says so in a form that can be read.
pub fn reset_time(error: &Error, failed_ms: i64) -> Option<i64> {
    let words = error.hints.iter().find_map(|hint| hint.strip_prefix(RESET_HINT))?.trim().trim_end_matches('.');
    if let Some(duration) = words.strip_prefix("in ").or(words.strip_prefix("after ")) {
        return Some(failed_ms + i64::try_from(duration.parse::<SignedDuration>().ok()?.as_millis()).ok()?);
    }
    let words = words.trim_start_matches("at ");
    if let Ok(time) = words.parse::<Timestamp>() {
        return Some(time.as_millisecond());
    }
    let (clock, zone) = match words.split_once(" (") {
        Some((clock, zone)) => (clock, TimeZone::get(zone.trim_end_matches(')')).ok()?),
        None => (words, TimeZone::system()),
    };
    let clock = clock.replace(' ', "").replace('.', ":");
    let time = ["%I:%M%p", "%I%p", "%H:%M"].iter().find_map(|form| civil::Time::strptime(form, &clock).ok())?;
    let failed = Timestamp::from_millisecond(failed_ms).ok()?.to_zoned_datetime(zone);
    let today = failed.with().time(time).build().ok()?;
    Some(if today > failed { today } else { today.tomorrow().ok()? }.timestamp().as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backends::failure::explain;

    #[test]
    fn a_limit_in_prose_is_rate_limited_with_its_reset() {
        for (message, reset) in [
            ("You've hit your session limit · resets 10am", Some("10am")),
            ("You’ve hit your limit · resets Jan 3, 5pm (Europe/Paris) · /upgrade", Some("Jan 3, 5pm (Europe/Paris)")),
            ("You've hit your weekly Opus limit", None),
            ("Weekly limit reached", None),
            ("5-hour limit reached ∙ resets 2.30pm", Some("2.30pm")),
            ("You're out of extra usage · resets in 3h", Some("in 3h")),
            ("You've hit your usage limit. Upgrade, or try again at 3:14 PM.", Some("at 3:14 PM")),
            ("Claude AI usage limit reached|1798184208", Some("at 2026-12-25T07:36:48Z")),
        ] {
            let error = explain(ErrorKind::BackendFailed, message, None);
            let hint = error.hints.iter().find(|hint| hint.starts_with(RESET_HINT)).cloned();
            let expected = reset.map(|when| format!("The limit resets {when}."));
            assert_eq!((error.kind, hint), (ErrorKind::RateLimited, expected), "{message}");
        }
    }

    #[test]
    fn the_time_of_a_reset_is_read_where_it_is_certain() {
        let noon = "2026-12-25T12:00:00Z".parse::<Timestamp>().unwrap().as_millisecond();
        for (when, minutes) in [
            ("at 2026-12-25T13:30:00Z", Some(90)),
            ("in 3h", Some(180)),
            ("in 2 hours 5 minutes", Some(125)),
            ("2.30pm (UTC)", Some(150)),
            ("at 10am (UTC)", Some(22 * 60)),
            ("Jan 3, 5pm (UTC)", None),
        ] {
            let error = Error::new(ErrorKind::RateLimited, "Limit.").hint(format!("{RESET_HINT} {when}."));
            assert_eq!(reset_time(&error, noon), minutes.map(|minutes| noon + minutes * 60_000), "{when}");
        }
    }

    #[test]
    fn a_spend_cap_is_not_waited_out_even_with_status_429() {
        for message in [
            "You've hit your monthly spend limit",
            "Credit balance is too low",
            "You have reached your specified API usage limits. You will regain access on 2027-01-01.",
            "You exceeded your current quota (insufficient_quota)",
        ] {
            let error = explain(ErrorKind::RateLimited, message, None);
            assert_eq!(error.kind, ErrorKind::ProviderForbidden, "{message}");
            assert!(error.to_string().contains("Raise the cap") && !error.to_string().contains("Wait"), "{error}");
        }
    }

    #[test]
    fn a_limit_on_one_request_is_neither() {
        for message in ["Context limit reached", "Turn limit reached", "You reached your output token limit"] {
            assert_eq!(kind(message), None, "{message}");
        }
    }
}
