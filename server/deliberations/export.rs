//! A vote outside the database: its run folder, its `--out`, and its decision record.

use super::{Vote, entry::Event, ledger::Ledger, policy::Choice};
use crate::{
    host::files,
    model::{Result, council::SeatCard, text},
};

/// Within a round, it leaves the ledger's files as they are, so that no seat can read there how another has just voted.
pub(super) fn write_sealed(vote: &Vote, url: &str) -> Result<()> {
    let machine = &vote.ledger.machine;
    if machine.state.is_terminal() || machine.ballots(machine.round()).next().is_none() {
        return write(vote, url);
    }
    files::update_all(vote.run.venue.out.clone().map(|file| (file, vote.outcome("run", url).to_string())))
}

pub fn write(vote: &Vote, url: &str) -> Result<()> {
    let (Vote { run, ledger }, folder) = (vote, &vote.run.venue.run_dir);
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
    written.extend(run.venue.out.clone().map(|file| (file, vote.outcome("run", url).to_string())));
    files::update_all(written)
}

/// Markdown, for the repository.
pub fn record(ledger: &Ledger) -> String {
    let (machine, policy) = (&ledger.machine, &ledger.machine.policy);
    let utc = |ms: i64| {
        jiff::Timestamp::from_millisecond(ms).unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    };
    let list = |items: Vec<String>| items.iter().map(|item| format!("- {item}\n")).collect::<String>();
    let option = |it: &Choice| {
        format!("`{}`{}", it.id, it.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default())
    };
    let seat = |it: &SeatCard| format!("{}: {}, definition `{}`", it.agent, it.line(), it.definition_sha256);
    let mut parts = vec![
        format!("# {}\n", policy.topic),
        format!("{} As of {}.\n", machine.headline(), utc(ledger.entries.last().map_or(0, |last| last.at_ms))),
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
