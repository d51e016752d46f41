//! Renders a timeline of turns: a row of bars for each agent, on an axis that skips the time when nobody was working.

use super::Avatar;
use crate::model::{duration, now_ms, turn::Turn};
use askama::Template;

#[derive(Template)]
#[template(path = "parts/timeline.html")]
pub struct Timeline<'a> {
    total: String,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    agent: &'a str,
    hue: usize,
    bars: Vec<Bar>,
}

struct Bar {
    /// The position and the width are percentages of the axis.
    left: f64,
    width: f64,
    title: String,
    has_failed: bool,
}

impl<'a> Timeline<'a> {
    /// Lays out turns, each of which comes with its purpose. A turn that a crash ended has no known length, and no bar.
    pub fn of(names: &'a [String], turns: &[(&Turn, String)]) -> Option<Self> {
        let span =
            |turn: &Turn| Some((turn.started_ms?, turn.ending.as_ref().map_or(Some(now_ms()), |end| end.at_ms)?));
        let mut spans: Vec<(i64, i64)> = turns.iter().filter_map(|(turn, _)| span(turn)).collect();
        spans.sort_unstable();
        let busy_until = |time: i64| {
            let mut busy = 0;
            let mut reached = 0;
            for &(from, to) in &spans {
                let to = to.min(time);
                busy += (to - from.max(reached)).max(0);
                reached = to.max(reached);
            }
            busy
        };
        let total = busy_until(i64::MAX).max(1);
        let bar = |(turn, purpose): &(&Turn, String)| {
            let (from, to) = span(turn)?;
            let share = |ms: i64| 100.0 * ms as f64 / total as f64;
            Some(Bar {
                left: share(busy_until(from)).min(98.0),
                width: (share(to - from) - 1.0).max(2.0),
                title: format!("{purpose}, {}", duration::display(to - from)),
                has_failed: turn.failure().is_some(),
            })
        };
        let row = |agent: &'a String| {
            let own = || turns.iter().filter(|(turn, _)| turn.receipt.agent == *agent);
            let hue = Avatar::of_turn(own().next()?.0, names).hue;
            Some(Row { agent, hue, bars: own().filter_map(bar).collect() })
        };
        let rows: Vec<Row> = names.iter().filter_map(row).filter(|row| !row.bars.is_empty()).collect();
        if rows.is_empty() {
            return None;
        }
        Some(Self { total: duration::display(total), rows })
    }
}
