//! A vote outside the database: its run folder, its `--out`, and its decision record.

use super::{Vote, entry::Event, model::Activity, policy::Choice};
use crate::{
    councils::model::SeatCard,
    host::{Home, files, sealed},
    model::{Result, text},
};
use std::path::{Path, PathBuf};

/// Keeps the vote's own run folder and `--out` up to date, as far as that tells its seats nothing.
pub(super) fn write(vote: &Vote, url: &str, home: &Home) -> Result<()> {
    let machine = &vote.ledger.machine;
    let run_dir = &vote.run.venue.run_dir;
    let mut written = Vec::from_iter(out_file(vote, url));
    if is_sealed(vote, run_dir) {
        return files::update_all(written).and(sealed::withdraw(run_dir, &vote.run.id, home));
    }
    // Within a round, the ledger's files stay as they are, so that no seat can read there how another has just voted.
    if machine.state.is_terminal() || machine.ballots(machine.round()).next().is_none() {
        written.extend(run_folder(vote));
    }
    let restored = sealed::restore(run_dir, &vote.run.id, home);
    files::update_all(written).and(restored)
}

/// Writes the vote to a run folder and an `--out` that the server does not keep up to date.
pub fn write_copy(vote: &Vote, url: &str) -> Result<()> {
    let mut written = Vec::from_iter(out_file(vote, url));
    if !is_sealed(vote, &vote.run.venue.run_dir) {
        written.extend(run_folder(vote));
    }
    files::update_all(written)
}

/// Whether the vote's seats, who are at work, could read what is written at `path`.
pub fn is_sealed(vote: &Vote, path: &Path) -> bool {
    vote.activity() == Activity::Voting && sealed::is_in_project(path, &vote.run.venue.cwd)
}

fn out_file(vote: &Vote, url: &str) -> Option<(PathBuf, String)> {
    let file = vote.run.venue.out.clone()?;
    let outcome = vote.outcome("run", url);
    let text = if is_sealed(vote, &file) { sealed::placeholder(&outcome) } else { outcome.to_string() };
    Some((file, text))
}

fn run_folder(vote: &Vote) -> Vec<(PathBuf, String)> {
    let (ledger, folder) = (&vote.ledger, &vote.run.venue.run_dir);
    let mut written = vec![
        (folder.join("receipt.json"), ledger.machine.policy.receipt().to_string()),
        (folder.join("generation.txt"), format!("{}\n", ledger.machine.generation)),
        (folder.join("ledger.jsonl"), ledger.export()),
    ];
    let lines = ledger.lines();
    for generation in 1..=ledger.machine.generation {
        let own = ledger.entries.iter().zip(&lines).filter(|(entry, _)| entry.generation == generation);
        written.push((
            folder.join(format!("journal-g{generation}.jsonl")),
            own.map(|(_, line)| format!("{line}\n")).collect(),
        ));
    }
    written
}

/// Markdown, for the repository.
pub fn record(vote: &Vote) -> String {
    let ledger = &vote.ledger;
    let policy = &ledger.machine.policy;
    let utc = |ms: i64| {
        jiff::Timestamp::from_millisecond(ms).unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    };
    let list = |items: Vec<String>| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
    let option = |it: &Choice| {
        format!("`{}`{}", it.id, it.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default())
    };
    let seat = |it: &SeatCard| format!("{}: {}, definition `{}`", it.agent, it.line(), it.definition_sha256);
    let headline = vote.headline_for("the owner");
    let last_entry = utc(ledger.entries.last().map_or(0, |last| last.at_ms));
    let dated = if vote.run.not_in_force.is_some() { "The vote ended at" } else { "As of" };
    let mut parts = vec![
        format!("# {}\n", policy.topic),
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
    parts.push(format!("## Rules\n\n{}\n## Seats\n\n{}", list(rules), list(policy.seats.iter().map(seat).collect())));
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
