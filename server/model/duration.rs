//! Durations as people type and read them.

use super::{Error, Result};
use std::time::Duration;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
const DAY_MS: f64 = 8.64e7;

/// Reads the time limit of work that is paid for: `900s`, `30 min`, `1.5h`, `1h 30m` or `600000ms`.
///
/// A bare number is milliseconds, as in Summon. One under 30,000 was most likely meant as seconds, and would end a turn
/// just after paying for it, so it is refused.
pub fn parse(text: &str) -> Result<Duration> {
    parse_unless_ambiguous(text, 30_000.0)
}

/// As [`parse`], for a limit that costs nothing when it is too short.
pub fn parse_unpaid(text: &str) -> Result<Duration> {
    parse_unless_ambiguous(text, 1000.0)
}

/// Reads an age or a lifetime, such as `8h` or `90d`, as milliseconds. It needs a unit, and its caller sets the range.
pub fn parse_lifetime_ms(text: &str) -> Result<i64, &'static str> {
    match Typed::read(text) {
        Some(Typed { ms, has_unit: true }) if (0.0..=f64::from(u32::MAX) * DAY_MS).contains(&ms) => Ok(ms as i64),
        _ => Err("give a number and s, m, h or d"),
    }
}

/// A duration as it was typed, before any check of its size.
struct Typed {
    /// A bare number counts as milliseconds.
    ms: f64,
    has_unit: bool,
}

impl Typed {
    /// Reads a bare number, or any series of numbers that each have a unit.
    fn read(text: &str) -> Option<Self> {
        let lower = text.trim().to_lowercase();
        if !lower.contains(char::is_alphabetic) {
            return Some(Self { ms: lower.parse().ok()?, has_unit: false });
        }
        let mut ms = 0.0;
        let mut rest = lower.as_str();
        loop {
            let (number, after) = rest.split_at(rest.find(char::is_alphabetic)?);
            let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            ms += number.trim().parse::<f64>().ok()? * unit_ms(unit)?;
            rest = after.trim_start();
            if rest.is_empty() {
                return Some(Self { ms, has_unit: true });
            }
            // A later part with a sign would be subtracted, which nobody means.
            if !rest.starts_with(|c: char| c.is_ascii_digit()) {
                return None;
            }
        }
    }
}

fn unit_ms(unit: &str) -> Option<f64> {
    match unit {
        "ms" | "msec" | "millisecond" | "milliseconds" => Some(1.0),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1e3),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(6e4),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3.6e6),
        "d" | "day" | "days" => Some(DAY_MS),
        _ => None,
    }
}

fn parse_unless_ambiguous(text: &str, least_bare_number: f64) -> Result<Duration> {
    let refuse = |why: &str| Error::invalid(format!("The duration `{text}` {why}."));
    let Some(Typed { ms, has_unit }) = Typed::read(text) else {
        return Err(refuse("is not a number and a unit").hint("Use ms, s, m, h or d, as in `900s` or `10m`."));
    };
    match ms {
        ms if ms < 1.0 => Err(refuse("must be above zero")),
        ms if ms < least_bare_number && !has_unit => {
            Err(refuse(&format!("has no unit, and could mean {ms} seconds or {ms} milliseconds"))
                .hint(format!("Write `{ms}s` or `{ms}ms`.")))
        }
        ms if ms > LONGEST.as_millis() as f64 => Err(refuse("is over the limit of seven days")),
        ms => Ok(Duration::from_millis(ms as u64)),
    }
}

/// As [`parse`], for a wait. A small bare number is accepted as milliseconds, since a quick poll is intended.
pub fn parse_wait(text: &str) -> Result<Duration> {
    text.trim().parse().map_or_else(|_| parse(text), |ms: u32| Ok(Duration::from_millis(ms.into())))
}

/// Formats a duration so that [`parse`] can read it, in the largest unit that fits exactly.
pub fn typed(ms: i64) -> String {
    let (size, unit) = [(3_600_000, "h"), (60_000, "m"), (1000, "s")]
        .into_iter()
        .find(|(size, _)| ms % size == 0)
        .unwrap_or((1, "ms"));
    format!("{}{unit}", ms / size)
}

/// Formats a duration for people, as in `0.4 s`, `41 s`, `1:04` or `1:02:03`.
pub fn display(ms: i64) -> String {
    match ms.max(0) / 1000 {
        0 => format!("0.{} s", (ms / 100).max(1)),
        s @ ..60 => format!("{s} s"),
        s @ ..3600 => format!("{}:{:02}", s / 60, s % 60),
        s => format!("{}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60),
    }
}

/// Formats an age in its largest whole unit, as in `5m` or `3d`.
pub fn age(ms: i64) -> String {
    match ms.max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_unit() {
        for (text, ms) in [
            ("900s", 900_000),
            ("10M", 600_000),
            ("1.5h", 5_400_000),
            ("1d", 86_400_000),
            ("300ms", 300),
            ("30000", 30_000),
            ("30 min", 1_800_000),
            ("2 Hours", 7_200_000),
            ("1h30m", 5_400_000),
            ("1 minute 5 seconds", 65_000),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(ms)), "{text}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        let cases =
            [("300", "no unit"), ("0s", "above zero"), ("-1m", "above zero"), ("nan", "a unit"), ("999h", "seven")];
        for (text, cause) in cases {
            assert!(parse(text).unwrap_err().message.contains(cause), "{text}");
        }
        for text in ["", "1h 30", "1h -30m", "3 months", "1:30"] {
            assert!(parse(text).unwrap_err().message.contains("a number and a unit"), "{text}");
        }
    }

    #[test]
    fn a_bare_number_that_may_be_seconds_is_refused_only_where_it_would_cost() {
        for text in ["3600", "29999"] {
            let error = parse(text).unwrap_err();
            assert!(error.message.contains(&format!("{text} seconds or {text} milliseconds")), "{error}");
            assert_eq!(parse_unpaid(text), Ok(Duration::from_millis(text.parse().unwrap())));
        }
    }

    #[test]
    fn a_lifetime_may_be_long_and_needs_a_unit() {
        assert_eq!(["90d", "1.5h", "0s"].map(parse_lifetime_ms), [Ok(7_776_000_000), Ok(5_400_000), Ok(0)]);
        for text in ["90", "-1d", "d", "2w", "99999999999d"] {
            assert!(parse_lifetime_ms(text).is_err(), "{text}");
        }
    }

    #[test]
    fn displays() {
        assert_eq!([420, 41_000, 64_000, 3_723_000].map(display), ["0.4 s", "41 s", "1:04", "1:02:03"]);
        assert_eq!(
            [-3, 59, 60, 7200, 400 * 86_400].map(|seconds| age(seconds * 1000)),
            ["0s", "59s", "1m", "2h", "400d"]
        );
    }

    crate::model::mangle::survives!(["1.5h", "600000", "90 s"], |text| (parse(text), parse_wait(text)));
}
