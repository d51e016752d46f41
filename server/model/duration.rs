//! Durations as people type and read them.

use super::{Error, Result};
use std::time::Duration;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
pub const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

/// Reads the time limit of work that is paid for: `900s`, `10m`, `1.5h` or `600000ms`.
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
        Some(Typed { number, unit_ms: Some(unit_ms) }) if (0.0..=f64::from(u32::MAX)).contains(&number) => {
            Ok((number * unit_ms) as i64)
        }
        _ => Err("give a number and s, m, h or d"),
    }
}

/// A duration as it was typed, before any check of its size.
struct Typed {
    number: f64,
    /// The length of its unit, if it has one.
    unit_ms: Option<f64>,
}

impl Typed {
    fn read(text: &str) -> Option<Self> {
        let lower = text.trim().to_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let unit_ms = match unit {
            "" => None,
            "ms" => Some(1.0),
            "s" => Some(1e3),
            "m" => Some(6e4),
            "h" => Some(3.6e6),
            "d" => Some(8.64e7),
            _ => return None,
        };
        Some(Self { number: number.trim().parse().ok()?, unit_ms })
    }
}

fn parse_unless_ambiguous(text: &str, least_bare_number: f64) -> Result<Duration> {
    let refuse = |why: &str| Error::invalid(format!("The duration `{text}` {why}."));
    let Some(Typed { number, unit_ms }) = Typed::read(text) else {
        return Err(refuse("is not a number and a unit").hint("Use ms, s, m, h or d, as in `900s` or `10m`."));
    };
    match number * unit_ms.unwrap_or(1.0) {
        ms if ms < 1.0 => Err(refuse("must be above zero")),
        ms if ms < least_bare_number && unit_ms.is_none() => {
            Err(refuse(&format!("has no unit, and could mean {number} seconds or {number} milliseconds"))
                .hint(format!("Write `{number}s` or `{number}ms`.")))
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
