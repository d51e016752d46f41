//! Says a time as people do, by its distance from now. `assets/js/clocks.js` keeps the first day's words up to date.

use super::local_time;
use crate::model::now_ms;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const DAY_MS: i64 = 24 * HOUR_MS;
/// Within this time, a weekday can mean only one date.
const WEEKDAY_MS: i64 = 6 * DAY_MS;

/// Says a past time, as in `12 min ago`, `Monday` or `3 Dec 2026`.
pub fn ago(ms: i64) -> String {
    match now_ms() - ms {
        ..MINUTE_MS => "just now".to_owned(),
        age @ MINUTE_MS..HOUR_MS => format!("{} min ago", age / MINUTE_MS),
        age @ HOUR_MS..DAY_MS => format!("{} h ago", age / HOUR_MS),
        DAY_MS..WEEKDAY_MS => local_time(ms, "%A"),
        _ => local_time(ms, "%-d %b %Y"),
    }
}

/// Says a coming time, as in `at 14:00`, `on Friday` or `on 3 Jan`.
pub fn coming(ms: i64) -> String {
    match ms - now_ms() {
        ..DAY_MS => local_time(ms, "at %H:%M"),
        DAY_MS..WEEKDAY_MS => local_time(ms, "on %A"),
        _ => local_time(ms, "on %-d %b"),
    }
}
