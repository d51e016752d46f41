//! A council as files: its run folder, in Summon's layout, and its `--out`.

use super::{
    envelope::{self, stage_name},
    model::Council,
    progress::CouncilProgress,
    ranking::Ranking,
};
use crate::{
    jobs::envelope::Envelope,
    model::{id, record, turn::TurnState},
    runs::{Export, RunState},
};
use serde_json::{Value, json};
use std::path::PathBuf;

pub fn of(council: &Council, url: &str) -> Export {
    Export {
        run: council.id.clone(),
        folder: council.data.run_dir.clone(),
        files: run_folder(council, url),
        out: council.data.out.clone(),
        outcome: envelope::envelope(council, url),
        agents_cwd: if council.state == RunState::Running { Some(council.config.cwd.clone()) } else { None },
    }
}

fn run_folder(council: &Council, url: &str) -> Vec<(PathBuf, String)> {
    let progress = CouncilProgress::of(council);
    let config = &council.config;
    let generation = council.data.generation;
    let receipt = json!({
        "mode": "council",
        "run_id": council.id,
        "question": config.question,
        "question_sha256": id::sha256(&config.question),
        "members": config.members,
        "chairman": config.chairman,
        "rounds": config.rounds,
        "cwd": config.cwd,
        "agents_dir": config.agents_dir,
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
    for step in council.steps.iter().filter(|step| step.turn().ending.is_some()) {
        let stage = stage_name(council, step).replace('/', "_");
        let name = if progress.counts(step) {
            format!("g{generation}-{stage}.json")
        } else {
            format!("superseded/g{}/{stage}-{}.json", step.key.generation, step.number)
        };
        files.push((name, json!(Envelope::of(step.turn())).to_string()));
    }
    files.into_iter().map(|(name, text)| (name.into(), text)).collect()
}

fn journal(progress: &CouncilProgress) -> String {
    let council = progress.council;
    let generation = council.data.generation;
    let mut events: Vec<(i64, &str, Value)> = Vec::new();
    for step in &council.steps {
        let turn = step.turn();
        let stage = stage_name(council, step);
        if step.key.generation < generation {
            let event = if progress.counts(step) { "carried_forward" } else { "superseded" };
            events.push((
                council.data.began_ms,
                event,
                json!({"stage": stage, "from_generation": step.key.generation}),
            ));
            continue;
        }
        let attempt = json!({"stage": stage, "attempt_id": turn.id, "agent": step.agent()});
        events.extend(turn.started_ms.map(|at| (at, "attempt_started", attempt.clone())));
        let ended = turn.ending.as_ref().and_then(|ending| ending.at_ms);
        if let Some(at) = ended
            && turn.state() != TurnState::Interrupted
        {
            let event = if turn.started_ms.is_some() { "attempt_finished" } else { "attempt_skipped" };
            events.push((at, event, json!({"stage": stage, "attempt_id": turn.id, "status": turn.state()})));
        }
    }
    let reviewed = progress.reviews.done().filter_map(|review| review.turn().ending.as_ref()?.at_ms).max();
    if let Some(at) = Ranking::of(progress).and(reviewed) {
        events.push((at.max(council.data.began_ms), "stage_computed", json!({"stage": "rankings"})));
    }
    events.sort_by_key(|(at, ..)| *at);
    let line = |(at, event, mut fields): (i64, &str, Value)| {
        fields["event"] = event.into();
        fields["generation"] = generation.into();
        fields["ts"] = record::seconds(at).into();
        format!("{}\n", record::sealed(fields))
    };
    events.into_iter().map(line).collect()
}
