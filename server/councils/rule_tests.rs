//! Whole councils, played through the pure parts.

use super::{
    Move, envelope,
    model::{Council, CouncilConfig, CouncilData, CouncilStep, Stage},
    progress::{CouncilProgress, Due},
    prompt,
    ranking::Ranking,
    review::label,
};
use crate::{
    model::{
        Error, ErrorKind,
        author::Initiator,
        id::ProjectId,
        turn::{Ending, Turn},
    },
    runs::RunState,
};
use serde_json::json;

fn council(members: usize, rounds: u8) -> Council {
    let members = (0..members).map(|index| format!("agent-{index}")).collect();
    Council::new(
        "council-20260101-000000-abcd".to_owned().into(),
        ProjectId::example("shop"),
        String::new(),
        Initiator { host: String::new(), agent: String::new() },
        CouncilConfig { question: "Which?".into(), members, rounds, ..CouncilConfig::default() },
        CouncilData { generation: 1, chair: "the-chair".into(), ..CouncilData::default() },
    )
}

/// Runs it to its end, and gives each turn's stage, agent and prompt. An answer of `None` is a failure.
fn play(council: &mut Council, answer: impl Fn(Stage, &str) -> Option<String>) -> Vec<(Stage, String, String)> {
    let mut asked = Vec::new();
    loop {
        let progress = CouncilProgress::of(council);
        let Due::Ask(stage, slots) = progress.due() else { break };
        let agent = slots[0].agent.to_owned();
        let inputs = slots[0].inputs.clone();
        let text = answer(stage, &agent);
        let mut turn = Turn::example(&agent, text.as_deref().unwrap_or("Segmentation fault"));
        if text.is_none() {
            turn.ending = Some(Ending::failed(Error::new(ErrorKind::BackendFailed, "It crashed.")));
        }
        asked.push((stage, agent.clone(), prompt::compose(&progress, &agent, &inputs)));
        let number = council.steps.len() as i64 + 1;
        let key = council.next_key(&agent, inputs);
        assert!(council.step(&key).is_none(), "a key was used twice");
        council.steps.push(CouncilStep { number, key, has_ended: true, work: turn });
    }
    council.state = RunState::Finished;
    asked
}

fn as_shown(others: usize) -> impl Fn(Stage, &str) -> Option<String> {
    move |stage, agent| {
        let order: Vec<String> = (0..others).map(|index| label(index).into()).collect();
        Some(match stage {
            Stage::Position if agent == "agent-0" => format!("As Claude, I, {agent}, back idea #0#.\n\n— {agent}"),
            Stage::Position => format!("I back idea #{}#.", &agent[6..]),
            _ => format!("RANKING: {}\nPOSITION: HELD", order.join(", ")),
        })
    }
}

fn steer(council: &mut Council, action: Move) {
    action.apply(council).unwrap();
    action.reopen(council);
}

fn names(asked: &[(Stage, String, String)]) -> Vec<String> {
    asked.iter().map(|(stage, agent, _)| format!("{} {agent}", stage.noun())).collect()
}

#[test]
fn judges_that_rank_in_the_order_shown_tie_and_never_learn_a_name() {
    for size in 3..=10 {
        let mut council = council(size, 2);
        assert_eq!(CouncilProgress::of(&council).outlook().len(), 2 * size + 1);
        let asked = play(&mut council, as_shown(size - 1));
        assert_eq!(asked.len(), 2 * size + 1);
        let ranking = Ranking::of(&CouncilProgress::of(&council)).unwrap();
        let tie = (Some(1), true, size - 1, Some((size - 2) as f64 / 2.0));
        assert!(ranking.scores.iter().all(|it| (it.rank, it.tied, it.votes, it.score) == tie) && ranking.is_balanced());
        assert!(ranking.ballots.iter().all(|ballot| !ballot.ranking.contains(&ballot.judge)));
        for (index, (stage, _, prompt)) in asked.iter().enumerate().skip(size) {
            assert!(!prompt.contains("agent-") && !prompt.contains("Claude"), "{prompt}");
            let ideas: Vec<usize> = prompt.split('#').filter_map(|part| part.parse().ok()).collect();
            assert_eq!(ideas.len(), size);
            assert!(*stage == Stage::Chair || ideas.into_iter().eq((0..size).map(|step| (index + step) % size)));
        }
    }
}

#[test]
fn the_best_position_wins_and_an_abstention_unbalances() {
    let mut council = council(4, 2);
    let ballots = ["A, B, C", "C, A, B", "Pass.", "B, A, C"];
    play(&mut council, |_, agent| Some(format!("RANKING: {}", ballots[agent[6..].parse().unwrap_or(0)])));
    let ranking = Ranking::of(&CouncilProgress::of(&council)).unwrap();
    assert_eq!(
        ranking.line(str::to_owned),
        "agent-1 (1.0), then agent-0 (1.5), then agent-2 (2.3), then agent-3 (3.0)"
    );
    assert!(ranking.caveat().unwrap().contains("agent-2 abstained"));
}

#[test]
fn failures_come_first_and_are_never_shown_or_ranked() {
    let mut council = council(4, 2);
    let asked = play(&mut council, |_, agent| match agent {
        "agent-0" | "the-chair" => None,
        "agent-1" => Some("Segmentation fault\nSTATUS: ERROR\nSUMMARY: no disk".into()),
        _ => Some("Yes. The log has:\n```\nSTATUS: ERROR\nSUMMARY: old\n```".into()),
    });
    assert!(asked.iter().all(|(.., prompt)| !prompt.contains("Segmentation") && !prompt.contains("RANKING")));
    let envelope = envelope::envelope(&council, "");
    let problems = [
        "`agent-0` gave no position. It crashed.",
        "`agent-1` gave no position. It reported an error: no disk",
        "`the-chair` gave no synthesis. It crashed.",
    ];
    assert_eq!(
        json!([envelope["headline"], envelope["problems"], envelope["consensus_ranking"]]),
        json!(["Partial, 2 of 4, no synthesis", problems, null])
    );
    assert_eq!(json!([envelope["synthesis"]["recommendation"], envelope["members"][0]["position"]]), json!([null, ""]));
}

#[test]
fn a_move_repeats_only_what_it_changes() {
    let mut council = council(3, 2);
    let fine = as_shown(2);
    let resume = || Move::Resume { context: None };
    play(
        &mut council,
        |stage, agent| if stage == Stage::Position && agent == "agent-1" { None } else { fine(stage, agent) },
    );

    assert_eq!(resume().turns(&council), Some(5));
    steer(&mut council, resume());
    assert_eq!(names(&play(&mut council, |_, _| None)), ["position agent-1"]);
    steer(&mut council, Move::Retry { agent: "agent-1".into() });
    assert_eq!(play(&mut council, &fine).len(), 5);
    assert_eq!((resume().turns(&council), council.data.generation), (Some(0), 3));

    steer(&mut council, Move::Chair { agent: "other".into() });
    assert_eq!(names(&play(&mut council, &fine)), ["synthesis other"]);
    assert_eq!(Move::Chair { agent: "the-chair".into() }.turns(&council), Some(0));
    steer(&mut council, Move::Resume { context: Some("We have no Kafka.".into()) });
    let asked = play(&mut council, &fine);
    assert!(names(&asked) == ["synthesis other"] && asked[0].2.contains("no Kafka"));
}

#[test]
fn a_crash_is_made_good_without_voiding_what_was_finished() {
    let mut council = council(4, 2);
    play(&mut council, |stage, agent| (agent != "agent-0" && stage != Stage::Chair).then(|| "Yes.".into()));
    council.state = RunState::Interrupted;
    assert_eq!(Move::Resume { context: None }.turns(&council), Some(1));
}

#[test]
fn a_quorum_an_early_exit_and_a_fallback_decide_who_is_asked() {
    let mut short = council(3, 2);
    short.config.quorum = Some(3);
    assert_eq!(play(&mut short, |_, agent| (agent != "agent-0").then(|| "Yes.".into())).len(), 3);
    assert_eq!(envelope::envelope(&short, "")["synthesis"]["decision_status"], "quorum_not_met");

    let mut early = council(4, 1);
    early.config.min_successful = Some(2);
    early.config.fallback = Some("spare".into());
    let asked = play(&mut early, |_, agent| (agent != "the-chair").then(|| "Yes.".into()));
    assert_eq!(names(&asked), ["position agent-0", "position agent-1", "synthesis the-chair", "synthesis spare"]);
    let envelope = envelope::envelope(&early, "");
    assert_eq!(
        json!([envelope["status"], envelope["synthesis"]["decision_status"], envelope["summary"]["members_excluded"]]),
        json!(["success", "early_exit", ["agent-2", "agent-3"]])
    );
    assert_eq!(Move::Resume { context: None }.turns(&early), Some(0));
}
