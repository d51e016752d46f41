//! `convene decisions`: lists, adds, withdraws and exports what has been decided in a project.

use super::{Folder, Output, client::Client, output, starter};
use crate::{
    deliberations::decision_record::{self, DecisionStatus, DecisionSummary},
    host::{Home, files, git},
    http::api::decisions::{AddDecision, DecisionRecord, ExportDecisions, ListDecisions, WithdrawDecision},
    model::{
        Error, Result,
        id::{self, ProjectId},
        text,
    },
    roster::edit,
    runtime::project,
};
use clap::{Args, Subcommand};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

const FILE_LIMIT: usize = 16 << 20;
const EXAMPLES: &str = "Examples:
  convene decisions
  convene decisions add Events \"Write each event to an outbox table.\"
  convene decisions withdraw Events
  convene decisions export --out docs/decisions";

/// List, add, withdraw and export what has been decided in this project
///
/// With no subcommand, it lists the decisions in force. Every agent is given those that you wrote or approved.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Decisions {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Subcommand)]
enum Verb {
    /// List the decisions in force, newest first
    List {
        /// Also those that are no longer in force
        #[arg(long)]
        all: bool,
    },
    /// Write a decision, which replaces the one on the same topic
    Add(NewDecision),
    /// End a decision; its text is kept, and no earlier one comes back
    Withdraw {
        /// Its topic, or its id
        topic: String,
        /// Withdraw one that holds in all projects
        #[arg(long)]
        all_projects: bool,
    },
    /// Print the decisions in force as Markdown records, each with the vote that reached it
    Export(Export),
}

#[derive(Args)]
struct NewDecision {
    /// What it is about, in a few words
    topic: String,
    /// What was decided, in quotes
    #[arg(required_unless_present = "text_file")]
    text: Option<String>,
    /// Read that text from a file, or from stdin with `-`
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    text_file: Option<PathBuf>,
    /// Make it hold in every project that has none of its own on the topic
    #[arg(long)]
    all_projects: bool,
}

#[derive(Args)]
struct Export {
    /// Only the decision with this topic or id
    topic: Option<String>,
    /// Also those that are no longer in force
    #[arg(long, conflicts_with = "topic")]
    all: bool,
    /// Write a file for each into this folder; in a file that is there already, only the status is updated
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Decisions {
    pub fn is_for_people(&self) -> bool {
        matches!(self.verb, Some(Verb::Export(Export { out: None, .. })))
    }

    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let client = starter::server_for(home, &cwd).await?;
        let connection = Connection { client, output, project: git::project(&cwd).id };
        match self.verb.unwrap_or(Verb::List { all: false }) {
            Verb::List { all } => connection.list(all).await?,
            Verb::Add(new) => connection.add(new, cwd).await?,
            Verb::Withdraw { topic, all_projects } => connection.withdraw(&topic, all_projects).await?,
            Verb::Export(export) => connection.export(export).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Connection<'a> {
    client: Client,
    output: &'a Output,
    project: ProjectId,
}

impl Connection<'_> {
    async fn known(&self) -> Result<Vec<DecisionSummary>> {
        self.client.call(&ListDecisions { project: self.project.clone() }).await
    }

    async fn list(&self, all: bool) -> Result<()> {
        let mut decisions = self.known().await?;
        decisions.retain(|decision| all || decision.is_in_force());
        self.output.show(&json!({"decisions": decisions}), || {
            if decisions.is_empty() {
                return "No decision is in force here. `convene vote` reaches one, and `convene decisions add` writes one."
                    .into();
            }
            decisions.iter().map(readable).collect::<Vec<_>>().join("\n")
        });
        Ok(())
    }

    async fn add(&self, new: NewDecision, cwd: PathBuf) -> Result<()> {
        let text = match &new.text_file {
            Some(file) => project::read_for_agent(file, FILE_LIMIT)?,
            None => new.text.unwrap_or_default(),
        };
        let text = text::unix_newlines(text.trim());
        let id = format!("decision-{}", id::random_hex::<16>());
        let before = self.known().await?;
        let request =
            AddDecision { id: id.clone(), cwd, topic: new.topic, text, is_for_all_projects: new.all_projects };
        self.client.call(&request).await?;

        let after = self.known().await?;
        let added = with_id(&after, &id)?;
        let mut replaced = Vec::new();
        for earlier in before.iter().filter(|earlier| is_current(earlier)) {
            if with_id(&after, &earlier.id)?.status == DecisionStatus::Replaced {
                replaced.push(earlier);
            }
        }
        self.output.show(&json!({"status": "success", "decision": added, "replaced": replaced}), || {
            let mut shown = readable(added);
            for earlier in &replaced {
                shown += &format!("It replaces {}: {}\n", earlier.short_id(), text::title(&earlier.text));
            }
            shown
        });
        Ok(())
    }

    async fn withdraw(&self, topic: &str, all_projects: bool) -> Result<()> {
        let known = self.known().await?;
        let (in_scope, others): (Vec<_>, Vec<_>) =
            known.iter().filter(|it| is_current(it)).partition(|it| it.all_projects == all_projects);
        let found = decision_record::find(&in_scope, topic);
        if found.is_err()
            && let Ok(other) = decision_record::find(&others, topic)
        {
            let (scope, advice) = if other.all_projects {
                ("holds in all projects", "To end it in all of them, add --all-projects.")
            } else {
                ("is this project's own", "Leave out --all-projects.")
            };
            return Err(Error::invalid(format!("The decision on `{}` {scope}.", other.topic)).hint(advice));
        }
        let id = found?.id.clone();
        self.client.call(&WithdrawDecision { id: id.clone(), project: self.project.clone() }).await?;

        let after = self.known().await?;
        let withdrawn = with_id(&after, &id)?;
        self.output.show(&json!({"status": "success", "decision": withdrawn}), || readable(withdrawn));
        Ok(())
    }

    async fn export(&self, export: Export) -> Result<()> {
        let known = self.known().await?;
        let mut wanted: Vec<&DecisionSummary> = known.iter().filter(|it| export.all || it.is_in_force()).collect();
        if let Some(topic) = &export.topic {
            wanted = vec![decision_record::find(&wanted, topic)?];
        }
        let ids = wanted.iter().map(|decision| decision.id.clone()).collect();
        let records = self.client.call(&ExportDecisions { project: self.project.clone(), ids }).await?;
        let Some(folder) = &export.out else {
            if records.is_empty() {
                self.output.note("No decision is in force here.");
            }
            let documents: Vec<&str> = records.iter().map(|record| record.markdown.as_str()).collect();
            return self.output.deliver("markdown", &documents.join("\n"), None);
        };

        let updated = update_statuses(folder, &known)?;
        let written = write_new_records(folder, &records)?;
        self.output.show(&json!({"status": "success", "written": written, "updated": updated}), || {
            let row = |what: &str, file: &PathBuf| vec![what.to_owned(), file.display().to_string()];
            let mut rows: Vec<_> = written.iter().map(|file| row("Wrote", file)).collect();
            rows.extend(updated.iter().map(|file| row("Updated the status in", file)));
            if !rows.is_empty() {
                output::table(&rows)
            } else if records.is_empty() {
                "No decision is in force here, so nothing was written.".into()
            } else {
                format!("{} is up to date.", folder.display())
            }
        });
        Ok(())
    }
}

/// Whether the decision holds here, or would but for this project's own.
fn is_current(decision: &DecisionSummary) -> bool {
    matches!(decision.status, DecisionStatus::InForce | DecisionStatus::Overridden)
}

fn with_id<'a>(known: &'a [DecisionSummary], id: &str) -> Result<&'a DecisionSummary> {
    known.iter().find(|decision| decision.id == id).ok_or_else(|| Error::internal(format!("{id} is not stored")))
}

/// Corrects the records in `folder` whose decisions have lapsed, so that none says "in force" wrongly. Returns their files.
fn update_statuses(folder: &Path, known: &[DecisionSummary]) -> Result<Vec<PathBuf>> {
    let mut updated = Vec::new();
    for decision in known {
        let file = folder.join(decision.file_name());
        if !file.is_file() {
            continue;
        }
        let bytes = files::read(&file, FILE_LIMIT)?;
        let stored = files::decode(&file, &bytes)?;
        let current = decision.with_current_status(&stored);
        if current != stored {
            files::replace(&file, &edit::encode_like(&bytes, &current))?;
            updated.push(file);
        }
    }
    Ok(updated)
}

/// Writes each record that has no file in `folder` yet. Returns the new files.
fn write_new_records(folder: &Path, records: &[DecisionRecord]) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for record in records {
        let file = folder.join(record.decision.file_name());
        if !file.exists() {
            files::write_new(&file, &record.markdown)?;
            written.push(file);
        }
    }
    Ok(written)
}

fn readable(decision: &DecisionSummary) -> String {
    let mut facts = vec![decision.short_id().to_owned(), decision.date(), decision.source("you")];
    if !decision.is_in_force() {
        facts.push(decision.status.to_string());
    }
    let body: String = decision.text.lines().map(|line| format!("  {line}\n")).collect();
    format!("{}  ({})\n{body}", decision.topic, facts.join(" · "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::platform;
    use std::fs;

    #[test]
    fn an_export_changes_a_records_status_and_nothing_else() {
        let decision = DecisionSummary {
            id: "decision-1a2b3c4d".into(),
            topic: "Events".into(),
            text: "Use an outbox.".into(),
            status: DecisionStatus::Withdrawn,
            all_projects: false,
            ratified: true,
            author: "human".into(),
            sessions: Vec::new(),
            vote: None,
            created_ms: 0,
        };
        let folder = tempfile::tempdir().unwrap();
        let real = folder.path().join("events.md");
        platform::make_link(&real, &folder.path().join(decision.file_name())).unwrap();
        let without_status = "# Events\n\n## Decision\n\nStatus: 202 is the reply.\n";
        for (before, after) in [
            ("\u{feff}# Events\r\nStatus: in force\r\nMine.", "\u{feff}# Events\r\nStatus: withdrawn\r\nMine."),
            ("Status: in force\n", "Status: withdrawn\n"),
            ("Status: in force, says the team\n", "Status: withdrawn, says the team\n"),
            ("Status: on trial\n", "Status: withdrawn (on trial)\n"),
            (without_status, without_status),
        ] {
            fs::write(&real, before).unwrap();
            let permissions = real.metadata().unwrap().permissions();
            for _ in 0..2 {
                update_statuses(folder.path(), std::slice::from_ref(&decision)).unwrap();
                assert_eq!(fs::read_to_string(&real).unwrap(), after);
            }
            assert_eq!(real.metadata().unwrap().permissions(), permissions);
        }
    }
}
