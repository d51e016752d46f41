//! `convene jobs list`: the latest jobs, as JSON or as a table that fits the terminal.

use crate::{
    cli::{Folder, Output, client::Client, output},
    host::{Home, git},
    http::api::jobs::{JobList, ListJobs},
    jobs::{JobFilter, record::JobRow},
    model::{Result, duration, now_ms, text},
};
use clap::Args;
use serde_json::json;
use std::path::PathBuf;

const LEAST_TASK_WIDTH: usize = 8;

#[derive(Args)]
pub struct ListArgs {
    /// How many to list, besides older ones that have not ended [default: 30 on a terminal, else 1000]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// The jobs of every project [default in JSON, and with a job folder]
    #[arg(long)]
    all: bool,
    /// Only this project's jobs [default on a terminal]
    #[arg(long, conflicts_with = "all")]
    here: bool,
}

pub async fn run(
    client: &Client,
    args: ListArgs,
    job_dir: Option<PathBuf>,
    home: &Home,
    output: &Output,
) -> Result<()> {
    let is_narrowed = args.here || !(args.all || output.json || job_dir.is_some());
    let filter = JobFilter {
        job_dir: job_dir.as_ref().map(|dir| dir.to_string_lossy().into_owned()),
        project: if is_narrowed { Some(git::project(&Folder::default().resolve()?).id) } else { None },
    };
    let limit = args.limit.unwrap_or(if output.json { 1000 } else { 30 });
    let JobList { rows, total } = client.call(&ListJobs { filter, limit }).await?;
    let report = json!({"job_dir": job_dir.unwrap_or(home.jobs()).to_string_lossy(), "jobs": rows, "total": total});
    output.show(&report, || match total {
        0 if is_narrowed => {
            "This project has no jobs yet. `convene dispatch` starts one, and --all lists others.".into()
        }
        0 => "No jobs yet. `convene dispatch` starts one.".into(),
        _ => table(&rows, !is_narrowed),
    });
    if total > rows.len() {
        output.note(&format!("{} older jobs are left out; --limit lists more.", total - rows.len()));
    }
    Ok(())
}

pub fn table(rows: &[JobRow], names_projects: bool) -> String {
    let width = output::terminal_width();
    let mut lines = vec![Vec::from(["JOB", "AGE", "VERDICT", "AGENT", "WORKTREE", "PROJECT"].map(String::from))];
    for row in rows {
        lines.push(vec![
            format!("{:.8}", row.job_id.as_str()),
            duration::age(now_ms() - row.prepared_at as i64 * 1000),
            fit(&row.verdict, 15),
            fit(&row.agent, if names_projects { 10 } else { 14 }),
            row.worktree_state.clone().unwrap_or_default(),
            fit(row.project.as_deref().unwrap_or_default(), 10),
        ]);
    }
    for line in &mut lines {
        line.truncate(if names_projects { 6 } else { 5 });
    }
    let column_width = |column: usize| lines.iter().map(|line| line[column].chars().count() + 2).max().unwrap_or(0);
    let used: usize = (0..lines[0].len()).map(column_width).sum();
    let task_width = width.saturating_sub(used).max(LEAST_TASK_WIDTH);
    let tasks = ["TASK"].into_iter().chain(rows.iter().map(|row| row.title.as_str()));
    for (line, task) in lines.iter_mut().zip(tasks) {
        line.push(fit(task, task_width));
    }
    output::table(&lines)
}

/// Cuts a text to one line of at most `width` columns. East Asian scripts and emoji take two for each character.
fn fit(text: &str, width: usize) -> String {
    let columns = |c: char| if c >= '\u{2e80}' { 2 } else { 1 };
    let mut line = text::label(Some(&text::strip_escapes(text)), width + 1).unwrap_or_default();
    if line.chars().map(columns).sum::<usize>() <= width {
        return line;
    }
    while line.chars().map(columns).sum::<usize>() >= width {
        line.pop();
    }
    format!("{}…", line.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_short() {
        assert_eq!(
            ["a\n\x1b[1mb", "abcdef", "abcdefg", "한글한글"].map(|text| fit(text, 6)),
            ["a b", "abcdef", "abcde…", "한글…"]
        );
    }
}
