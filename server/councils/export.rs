//! Copies a council to its run folder and its `--out`, in Summon's layout. The database stays the truth.

use super::{
    envelope::{self, stage_name},
    model::{Council, CouncilStep, State},
    progress::CouncilProgress,
    ranking::Ranking,
};
use crate::{
    host::{Home, files, sealed},
    jobs::envelope::Envelope,
    model::{Result, id, record, turn::TurnState},
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub fn write(council: &Council, url: &str, home: &Home) -> Result<()> {
    let mut written = Vec::new();
    if let Some(out) = &council.course.out {
        let envelope = envelope::envelope(council, url);
        let text = if is_sealed(council, out) { sealed::placeholder(&envelope) } else { envelope.to_string() };
        written.push((out.clone(), text));
    }
    let run_dir = &council.course.run_dir;
    let moved = if is_sealed(council, run_dir) {
        sealed::withdraw(run_dir, &council.id, home)
    } else {
        written.extend(run_folder(council, url).into_iter().map(|(name, text)| (run_dir.join(name), text)));
        sealed::restore(run_dir, &council.id, home)
    };
    files::update_all(written).and(moved)
}

/// Writes one more copy of the run folder, which the server does not keep up to date.
pub fn copy_to(folder: &Path, council: &Council, url: &str) -> Result<()> {
    files::update_all(run_folder(council, url).into_iter().map(|(name, text)| (folder.join(name), text)))
}

/// Whether the council's members, who are at work, could read what is written at `path`.
pub fn is_sealed(council: &Council, path: &Path) -> bool {
    council.state == State::Running && sealed::is_in_project(path, &council.charter.cwd)
}

fn run_folder(council: &Council, url: &str) -> Vec<(PathBuf, String)> {
    let (progress, charter, generation) = (CouncilProgress::of(council), &council.charter, council.course.generation);
    let receipt = json!({
        "mode": "council",
        "run_id": council.id,
        "question": charter.question,
        "question_sha256": id::sha256(&charter.question),
        "members": charter.members,
        "chairman": charter.chairman,
        "rounds": charter.rounds,
        "cwd": charter.cwd,
        "agents_dir": charter.agents_dir,
        "created_at": record::seconds(council.created_ms),
    });
    let mut files = vec![
        ("receipt.json".into(), receipt.to_string()),
        ("generation.txt".into(), format!("{generation}\n")),
        (format!("state-g{generation}.json"), envelope::status(council, url).to_string()),
        (format!("journal-g{generation}.jsonl"), journal(&progress)),
    ];
    if let Some(ranking) = Ranking::of(&progress) {
        let counted = json!({"status": "success", "consensus_ranking": ranking.scores, "ballots": ranking.ballots});
        files.push((format!("g{generation}-rankings.json"), counted.to_string()));
    }
    for sitting in council.sittings.iter().filter(|sitting| sitting.turn.ending.is_some()) {
        let stage = stage_name(council, sitting).replace('/', "_");
        let name = match is_current(&progress, sitting) {
            true => format!("g{generation}-{stage}.json"),
            false => format!("superseded/g{}/{stage}-{}.json", sitting.generation, sitting.number),
        };
        files.push((name, json!(Envelope::of(&sitting.turn)).to_string()));
    }
    files.into_iter().map(|(name, text)| (name.into(), text)).collect()
}

fn is_current(progress: &CouncilProgress, sitting: &CouncilStep) -> bool {
    progress.slot_of(sitting).is_some() || sitting.brief.stage.follow_up().is_some()
}

fn journal(progress: &CouncilProgress) -> String {
    let (council, generation) = (progress.council, progress.council.course.generation);
    let mut events: Vec<(i64, &str, Value)> = Vec::new();
    for sitting in &council.sittings {
        let (turn, stage) = (&sitting.turn, stage_name(council, sitting));
        if sitting.generation < generation {
            let event = if is_current(progress, sitting) { "carried_forward" } else { "superseded" };
            events.push((
                council.course.began_ms,
                event,
                json!({"stage": stage, "from_generation": sitting.generation}),
            ));
            continue;
        }
        let attempt = json!({"stage": stage, "attempt_id": turn.id, "agent": sitting.agent()});
        events.extend(turn.started_ms.map(|at| (at, "attempt_started", attempt.clone())));
        let ended = turn.ending.as_ref().and_then(|ending| ending.at_ms);
        if let Some(at) = ended.filter(|_| turn.state() != TurnState::Interrupted) {
            let event = if turn.started_ms.is_some() { "attempt_finished" } else { "attempt_skipped" };
            events.push((at, event, json!({"stage": stage, "attempt_id": turn.id, "status": turn.state()})));
        }
    }
    let reviewed = progress.reviews.done().filter_map(|review| review.turn.ending.as_ref()?.at_ms).max();
    if let Some(at) = Ranking::of(progress).and(reviewed) {
        events.push((at.max(council.course.began_ms), "stage_computed", json!({"stage": "rankings"})));
    }
    events.sort_by_key(|(at, ..)| *at);
    let line = |(at, event, mut fields): (i64, &str, Value)| {
        (fields["event"], fields["generation"]) = (event.into(), generation.into());
        fields["ts"] = record::seconds(at).into();
        format!("{}\n", record::sealed(fields))
    };
    events.into_iter().map(line).collect()
}
