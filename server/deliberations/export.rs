//! A vote outside the database: its run folder, its `--out`, and its decision record.

use super::{Vote, entry::Event, ledger::Ledger, policy::Choice};
use crate::{
    model::text,
    runs::{AgentSnapshot, Export},
};
use std::path::PathBuf;

pub fn of(vote: &Vote, url: &str) -> Export {
    Export {
        run: vote.id.clone(),
        folder: vote.config.run_dir.clone(),
        files: run_folder(&vote.data.ledger),
        out: vote.config.out.clone(),
        outcome: vote.outcome("run", url),
        agents_cwd: if vote.is_voting() { Some(vote.config.cwd.clone()) } else { None },
    }
}

fn run_folder(ledger: &Ledger) -> Vec<(PathBuf, String)> {
    let mut written = vec![
        (PathBuf::from("receipt.json"), ledger.machine.policy.receipt().to_string()),
        (PathBuf::from("generation.txt"), format!("{}\n", ledger.machine.generation)),
        (PathBuf::from("ledger.jsonl"), ledger.export()),
    ];
    let lines = ledger.lines();
    for generation in 1..=ledger.machine.generation {
        let own = ledger.entries.iter().zip(&lines).filter(|(entry, _)| entry.generation == generation);
        written.push((
            PathBuf::from(format!("journal-g{generation}.jsonl")),
            own.map(|(_, line)| format!("{line}\n")).collect(),
        ));
    }
    written
}

/// The vote as a decision record in Markdown, to be kept in the repository.
pub fn record(vote: &Vote) -> String {
    format!("# {}\n\n{}", vote.machine().policy.topic, proceedings(vote))
}

/// The part of a decision record that tells how the vote went: its outcome, question, policy, ballots and ledger.
pub(super) fn proceedings(vote: &Vote) -> String {
    let ledger = &vote.data.ledger;
    let policy = &ledger.machine.policy;
    let utc = |ms: i64| {
        jiff::Timestamp::from_millisecond(ms).unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    };
    let list = |items: Vec<String>| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
    let option = |it: &Choice| {
        format!("`{}`{}", it.id, it.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default())
    };
    let voter = |it: &AgentSnapshot| format!("{}: {}, definition `{}`", it.agent, it.line(), it.definition_sha256);
    let headline = vote.headline_for("the owner");
    let last_entry = utc(ledger.entries.last().map_or(0, |last| last.at_ms));
    let dated = if vote.data.not_in_force.is_some() { "The vote ended at" } else { "As of" };
    let mut parts = vec![
        format!("{headline} {dated} {last_entry}.\n"),
        format!("## Question\n\n{}", text::quoted(&policy.question)),
    ];
    parts.extend(policy.background.as_ref().map(|background| format!("## Background\n\n{}", text::quoted(background))));
    parts.push(format!("## Options\n\n{}", list(policy.options.iter().map(option).collect())));
    let rules = vec![
        format!("Quorum: {} of {} seats (`{}`)", policy.quorum, policy.seats.len(), policy.quorum_rule),
        format!("At most {} and {}", text::count(policy.rounds, "round"), text::count(policy.max_attempts, "attempt")),
        format!("Deadline: {}", utc(policy.deadline_unix_ms)),
        format!("Approval: {}", if policy.require_human_approval { "required" } else { "not required" }),
    ];
    parts.push(format!("## Rules\n\n{}\n## Seats\n\n{}", list(rules), list(policy.seats.iter().map(voter).collect())));
    let mut round = 0;
    for entry in &ledger.entries {
        let (who, words) = ledger.words(&entry.event);
        match &entry.event {
            Event::AttemptStarted { round: now, .. } if *now > round => {
                round = *now;
                parts.push(format!("## Round {round}\n"));
            }
            Event::BallotAccepted { ballot, .. } => {
                let confidence = ballot.confidence.map(|it| format!(", with {it} confidence")).unwrap_or_default();
                parts.push(format!("**{who}** {words}{confidence}.\n"));
                parts.extend(ballot.reasoning.as_deref().map(text::quoted));
            }
            event if event.is_routine() => {}
            _ => parts.push(format!("**{who}** {}\n", text::label(Some(&words), 400).unwrap_or_default())),
        }
    }
    parts.push(format!(
        "## Ledger\n\n`{}` has {} entries. To check an export of it against this record:\n\n```sh\nconvene deliberate verify FILE --head {}\n```\n",
        policy.run_id,
        ledger.entries.len(),
        ledger.head()
    ));
    parts.join("\n")
}
