//! `convene clean`: lists the worktrees that jobs have left, and once confirmed discards those that can go.

use super::{Folder, Output, must_be_a_person, output, starter};
use crate::{
    clean::{Entry, Removal},
    host::{self, Home, git},
    http::api::worktrees::{CleanWorktree, ListWorktrees},
    model::{Error, Result, text, worktree::Kept},
};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use std::process::ExitCode;

/// List jobs' worktrees and branches, and remove those whose work is safe elsewhere
///
/// A worktree can go if nothing is using it, and it has no changes, or they are all applied or merged. It asks first on a
/// terminal, and otherwise only lists. Ignored files and commits are kept, as by `jobs discard`.
#[derive(Args)]
pub struct Clean {
    /// Those of every project
    #[arg(long, conflicts_with = "cwd")]
    all: bool,
    /// Remove without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    folder: Folder,
}

/// A worktree, and what was done with it.
#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    entry: Entry,
    discarded: bool,
    kept: Option<Kept>,
    error: Option<Error>,
}

impl Clean {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        must_be_a_person("clean up worktrees")?;
        let folder = self.folder.resolve()?;
        let client = starter::server_for(home, &folder).await?;
        let project = if self.all { None } else { Some(git::project(&folder).id) };
        let entries = client.call(&ListWorktrees { project, env: host::own_env() }).await?;
        if !output.json {
            output.stream(&self.table(&entries, output::terminal_width()));
        }

        let removable = total(entries.iter().filter(|entry| entry.can_go));
        let has_removable = entries.iter().any(|entry| entry.can_go);
        let asks = has_removable && !self.yes && output.can_ask();
        let is_confirmed = self.yes || (asks && output.agrees(&format!("\nRemove {removable}?")));
        let mut rows = Vec::new();
        for entry in entries {
            let mut row = Row { entry, discarded: false, kept: None, error: None };
            if is_confirmed && row.entry.can_go {
                let removal = client.call(&CleanWorktree { id: row.entry.id.clone(), env: host::own_env() }).await?;
                row.record(removal, output);
            }
            rows.push(row);
        }

        let discarded = || rows.iter().filter(|row| row.discarded).map(|row| &row.entry);
        let report = json!({
            "status": if is_confirmed { "cleaned" } else { "listed" },
            "worktrees": rows,
            "discarded": discarded().count(),
            "freed_bytes": discarded().map(|entry| entry.bytes).sum::<u64>(),
        });
        output.show(&report, || match (rows.is_empty(), has_removable) {
            (true, _) if self.all => "There are no worktrees.".into(),
            (true, _) => "This project has no worktrees. --all lists those of every project.".into(),
            (false, false) => "\nNone can go. `convene jobs discard JOB` removes one all the same.".into(),
            _ if is_confirmed => format!("Removed {}.", total(discarded())),
            _ if asks => "Nothing was removed.".into(),
            _ => format!("\nWith --yes, this removes {removable}."),
        });
        Ok(if rows.iter().any(|row| row.error.is_some()) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    /// If a row would be wider than `width`, each verdict goes under its row. Nothing is cut.
    fn table(&self, entries: &[Entry], width: usize) -> String {
        if entries.is_empty() {
            return String::new();
        }
        let mut rows = vec![Vec::from(["JOB", "BRANCH", "SIZE", "VERDICT"].map(String::from))];
        for entry in entries {
            let branch = if self.all { format!("{}: {}", entry.project, entry.branch) } else { entry.branch.clone() };
            let verdict = format!("{}: {}", if entry.can_go { "can go" } else { "stays" }, entry.reason);
            let job = format!("{:.8}", entry.job_id.as_str());
            rows.push(vec![job, text::visible(&branch), text::size(entry.bytes), text::visible(&verdict)]);
        }
        let table = output::table(&rows);
        if table.lines().all(|line| console::measure_text_width(line) <= width) {
            return table;
        }
        let verdicts: Vec<String> = rows.iter_mut().filter_map(Vec::pop).collect();
        let mut stacked = String::new();
        for (number, (line, verdict)) in output::table(&rows).lines().zip(verdicts).enumerate() {
            stacked += &if number == 0 { format!("{line}\n") } else { format!("{line}\n          {verdict}\n") };
        }
        stacked
    }
}

impl Row {
    fn record(&mut self, removal: Removal, output: &Output) {
        let branch = &self.entry.branch;
        match removal {
            Removal::Discarded(kept) => {
                for sentence in kept.sentences() {
                    output.note(&format!("{branch}: {sentence}"));
                }
                self.discarded = true;
                self.kept = Some(kept);
            }
            Removal::Stays(reason) => {
                output.warn(format!("{branch} stays after all: {reason}."));
                self.entry.can_go = false;
                self.entry.reason = reason;
            }
            Removal::Failed(error) => {
                output.note(&format!("error: {branch}: {error}"));
                self.error = Some(error);
            }
        }
    }
}

/// As in `2 worktrees (1.4 GiB)`.
fn total<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let sizes: Vec<u64> = entries.map(|entry| entry.bytes).collect();
    format!("{} ({})", text::count(sizes.len(), "worktree"), text::size(sizes.iter().sum()))
}
