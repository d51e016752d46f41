//! Prints the tables of `convene implement list` and `stats`.

use crate::{
    cli::{Output, output},
    http::api::implementations::ImplementationRow,
    implement::scores::Totals,
    model::{duration, now_ms, text},
};
use serde_json::json;

/// With the usual outcomes, this keeps a row within 80 columns.
const TITLE_SHOWN: usize = 44;

pub fn show_runs(rows: &[ImplementationRow], output: &Output) {
    output.show(&json!({"implementations": rows}), || {
        if rows.is_empty() {
            return "No implementations yet. `convene implement \"TASK\"` starts one.".to_owned();
        }
        let cells = |row: &ImplementationRow| {
            vec![
                text::tail(row.run_id.as_str(), 4).to_owned(),
                duration::age(now_ms() - row.created_ms),
                outcome_and_fate(row),
                text::visible(&text::head(&row.title, TITLE_SHOWN)),
            ]
        };
        output::table_with_header(&["RUN", "AGE", "OUTCOME", "TASK"], rows.iter().map(cells))
    });
}

fn outcome_and_fate(row: &ImplementationRow) -> String {
    let fate = if row.applied {
        ", applied"
    } else if row.pull_request.is_some() {
        ", pushed"
    } else if row.discarded {
        ", discarded"
    } else {
        ""
    };
    format!("{}{fate}", row.label)
}

pub fn show_totals(totals: &[Totals], output: &Output) {
    output.show(&json!({"vendors": totals}), || {
        if totals.is_empty() {
            return "There are no attempts to count.".to_owned();
        }
        let cells = |vendor: &Totals| {
            let mut cells = vec![vendor.vendor.clone()];
            cells.extend([vendor.attempts, vendor.ready, vendor.picked].map(|count| count.to_string()));
            cells.extend([vendor.median_cost(), vendor.median_time()]);
            cells
        };
        let header = ["VENDOR", "ATTEMPTS", "READY", "PICKED", "MEDIAN COST", "MEDIAN TIME"];
        let table = output::table_with_header(&header, totals.iter().map(cells));
        format!("{table}These are counts and no ratings, since no two tasks are alike.")
    });
}
