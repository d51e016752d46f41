//! A council as a Markdown document, and the short form of that for a terminal.

use super::{model::Council, progress::CouncilProgress, ranking::Ranking, review::label};
use crate::model::text::quoted;

/// Says what is missing, and then gives the synthesis, the ranking and who changed their mind.
pub fn verdict(council: &Council) -> String {
    let progress = CouncilProgress::of(council);
    let list = |lines: Vec<String>| lines.iter().map(|line| format!("- {line}")).collect::<Vec<_>>().join("\n");
    let mut parts = vec![format!("{}.", progress.headline()), list(progress.causes())];
    if let Some(verdict) = progress.verdict() {
        parts.push(verdict.text().trim().to_owned());
        parts.push(format!("Chaired by {}, who saw no names. {}.", verdict.agent(), progress.legend()));
    }
    if let Some(ranking) = Ranking::of(&progress) {
        parts.push(format!("Mean rank in the blind review: {}.", ranking.line(str::to_owned)));
        parts.extend(ranking.caveat());
    }
    let positions = progress.all_positions();
    let changed: Vec<&str> = positions.iter().filter(|it| it.changed() == Some(true)).map(|it| it.agent).collect();
    if !changed.is_empty() {
        parts.push(format!("Changed their mind: {}.", changed.join(", ")));
    }
    parts.push(list(progress.warnings().iter().map(|warning| format!("Warning: {warning}")).collect()));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

pub fn document(council: &Council) -> String {
    let progress = CouncilProgress::of(council);
    let Council { config, data, .. } = council;
    let mut parts = vec![format!("<!-- convene {} -->\n# {}", council.id, council.title), verdict(council)];
    let mut section = |title: &str, text: &str| parts.push(format!("{title}\n\n{}", text.trim_end()));
    section("## Question", &quoted(&config.question));
    for note in &data.notes {
        section("### Context added", &quoted(note));
    }
    if let Some(background) = &config.background {
        section("### Discussion before it", &quoted(background));
    }
    if let Some(ranking) = Ranking::of(&progress) {
        section("## How they ranked each other", &matrix(&ranking));
    }
    for step in progress.numbered() {
        let receipt = &step.turn().receipt;
        let model = step.turn().progress.served_model.as_deref().unwrap_or("model unverified");
        let setup = format!("{} · {model} · {}", receipt.backend, receipt.tier);
        section(&format!("## Position of {}", step.agent()), &format!("{setup}\n\n{}", quoted(step.text())));
        if let Some(review) = progress.reviews.slot(step.agent()).and_then(|slot| slot.answer()) {
            let others = council.given(review.inputs()).skip(1).enumerate();
            let legend: Vec<_> = others.map(|(at, other)| format!("{} is {}", label(at), other.agent())).collect();
            section("### Its review", &format!("Advisor {}.\n\n{}", legend.join(", "), quoted(review.text())));
        }
    }
    for (index, question) in data.follow_ups.iter().enumerate() {
        section("## Follow-up", &quoted(question));
        for answer in council.answers_to(index) {
            let failure = answer.turn().failure().map(|failure| failure.message.clone());
            section(&format!("### {}", answer.agent()), &failure.unwrap_or_else(|| quoted(answer.text())));
        }
    }
    section("---", &format!("`{}` · {}", council.id, council.spend().line()));
    parts.join("\n\n") + "\n"
}

fn matrix(ranking: &Ranking) -> String {
    let row = |first: &str, cells: Vec<String>, last: &str| format!("| {first} | {} | {last} |\n", cells.join(" | "));
    let judges = || ranking.ballots.iter();
    let mut table = row("", judges().map(|ballot| format!("by {}", ballot.judge)).collect(), "mean rank");
    table += &row("---", judges().map(|_| "---".into()).collect(), "---");
    for score in &ranking.scores {
        let places =
            judges().map(|ballot| ballot.place_of(score.agent).map_or("–".into(), |place| place.to_string()));
        table += &row(score.agent, places.collect(), &score.mean_rank.map_or("–".into(), |mean| format!("{mean:.1}")));
    }
    table
}
