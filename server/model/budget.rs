//! A limit on what may be spent in a day, or in a room.

use super::{Error, ErrorKind, Result, spend::Spend, text};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub turns: Option<u32>,
    pub usd: Option<f64>,
}

impl Budget {
    /// Changes the limits to what a person typed. A blank or `none` removes a limit, and `None` leaves it as it is.
    pub fn with(self, turns: Option<&str>, usd: Option<&str>) -> Result<Self> {
        fn limit<T>(
            typed: Option<&str>,
            old: Option<T>,
            read: fn(&str) -> Option<T>,
            example: &str,
        ) -> Result<Option<T>> {
            match typed.map(str::trim) {
                None => Ok(old),
                Some("" | "none") => Ok(None),
                Some(typed) => {
                    read(typed).map(Some).ok_or(Error::invalid(format!("`{typed}` is not {example}, or `none`.")))
                }
            }
        }
        let dollars =
            |typed: &str| typed.trim_start_matches('$').parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
        Ok(Self {
            turns: limit(turns, self.turns, |typed| typed.parse().ok(), "a number of turns such as 40")?,
            usd: limit(usd, self.usd, dollars, "an amount such as 2.50")?,
        })
    }

    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    /// Fails if the budget is used up. `whose` begins the error's message, as in "Today's" or "This room's".
    pub fn admits(&self, spent: &Spend, whose: &str) -> Result<()> {
        let turns = self.turns.map(|turns| turns as usize).filter(|turns| spent.turns >= *turns);
        let usd = self.usd.filter(|usd| spent.cost_usd.unwrap_or(0.0) >= *usd);
        let Some(limit) = turns.map(|turns| text::count(turns, "turn")).or(usd.map(text::dollars)) else {
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::BudgetExceeded,
            format!("{whose} budget of {limit} is used up, so nothing was launched."),
        ))
    }

    /// The limits in words, as in `40 turns and $2.50`.
    pub fn line(&self) -> String {
        let limits = [self.turns.map(|turns| text::count(turns as usize, "turn")), self.usd.map(text::dollars)];
        if self.is_set() { limits.into_iter().flatten().collect::<Vec<_>>().join(" and ") } else { "none".into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_strictly_and_reached_exactly() {
        let budget = Budget::default().with(Some(" 2 "), Some("$0.50")).unwrap();
        assert_eq!(budget.with(None, Some("none")), Ok(Budget { turns: Some(2), usd: None }));
        assert!(["-1", "1,5", "nan", "inf"].iter().all(|typed| budget.with(None, Some(typed)).is_err()));
        let admits = |turns, cost_usd| budget.admits(&Spend { turns, cost_usd, ..Spend::default() }, "").is_ok();
        assert_eq!(
            [admits(1, None), admits(1, Some(0.49)), admits(2, None), admits(0, Some(0.5))],
            [true, true, false, false]
        );
    }
}
