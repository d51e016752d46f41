//! Opens a room on one finding of a review, with those who reported or verified it. Nobody is called.

use crate::{
    model::{Error, Result, text},
    reviews::{
        change::Material,
        diff::{Line, LineKind},
        findings::{self, Finding},
        markdown::{code_block, code_span},
        model::{Place, Review},
        store,
    },
    rooms::{Note, OpenedRoom, Opening, Rooms, model::Room},
    roster::Search,
    runs::Runs,
    runtime::{self, Caller},
};

/// How many lines of the diff are quoted on each side of a finding's own, and how many in all.
const CONTEXT_LINES: usize = 12;
const QUOTED_LINES: usize = 120;
/// How many characters are quoted of one line, and of one reviewer's text.
const LINE_LIMIT: usize = 400;
const TEXT_LIMIT: usize = 20_000;

/// A finding has one room, which a second call leads to again. `typed` is the finding's id.
pub async fn discuss_finding(
    rooms: &Rooms,
    runs: &Runs,
    review: &Review,
    typed: &str,
    caller: &Caller,
) -> Result<Room> {
    let finding = findings::named(review, typed)?;
    let stored = review.clone();
    let (material, project) =
        runs.store().read(move |db| Ok((store::material(db, &stored)?, db.project(&stored.project)?))).await?;
    let notes = notes_on(&finding, &material, &format!("{}#{}", runs.url(review), finding.id));

    let cwd = &review.config.selection.cwd;
    let opening = Opening {
        name: Some(format!("{}-{}", review.id, finding.id)),
        title: Some(text::title(&finding.lead().title)),
        cwd: if cwd.is_dir() { cwd.clone() } else { project.root },
        initiator_host: Some("browser".into()),
        participants: notes.iter().filter_map(|note| note.from.clone()).collect(),
        ..Opening::default()
    };
    refuse_rewritten_agents(review, &opening, runs, caller)?;
    let OpenedRoom { room, is_new } = rooms.open(opening, caller).await?;
    if is_new {
        for note in notes {
            rooms.post(room.clone(), note, caller).await?;
        }
    }
    Ok(room)
}

/// A room reads its agents from the checkout, where the change under review may have rewritten one.
fn refuse_rewritten_agents(review: &Review, opening: &Opening, runs: &Runs, caller: &Caller) -> Result<()> {
    let participants = opening.participants.iter().filter_map(|name| review.reviewer(name));
    for reviewer in participants.filter(|reviewer| reviewer.is_from_base) {
        let name = reviewer.name();
        let catalog = runtime::roster(&Search::default(), &opening.cwd, &caller.env, runs.home())?;
        if catalog.find(name)?.origin.sha256 != reviewer.agent.definition_sha256 {
            return Err(Error::conflict(format!("The agent file of `{name}` is not the one that it reviewed with."))
                .hint(format!("Read that file, run `convene agents trust {name}`, and review again.")));
        }
    }
    Ok(())
}

/// What each agent said, in its own name, so that nobody takes it or the quoted code for the owner's words.
fn notes_on(finding: &Finding, material: &Material, url: &str) -> Vec<Note> {
    let note = |from: &str, text: String| Note { text, from: Some(from.to_owned()), ..Note::default() };
    let mut notes = Vec::new();
    for report in &finding.reports {
        let title = text::head(&report.title, LINE_LIMIT);
        let mut text = format!("**{title}** ({})\n\n", report.severity);
        if notes.is_empty() {
            text += &format!("From [the review]({url}). ");
            text += &finding.place().map_or("It names no place.".to_owned(), |place| quote(place, material));
            text += "\n\n";
        }
        text += &text::head(&report.body, TEXT_LIMIT);
        if let Some(suggestion) = &report.suggestion {
            text += &format!("\n\nI suggest:\n\n{}", code_block(&text::head(suggestion, TEXT_LIMIT)));
        }
        notes.push(note(&report.reviewer, text));
    }
    for check in &finding.checks {
        let text = format!("My verdict as verifier: {}. {}", check.judgement, text::head(&check.reason, TEXT_LIMIT));
        notes.push(note(&check.verifier, text));
    }
    notes
}

/// Quotes the diff around a place, or else the place's own lines, since the room's folder may not hold that code.
fn quote(place: &Place, material: &Material) -> String {
    let label = code_span(&place.label());
    let Some(lines) = &place.lines else { return format!("It is about {label}.") };
    let diff = material.diff_of(&place.path).map_or(&[][..], |diff| &diff.lines);
    let is_named = |line: &Line| lines.include(line);
    let quoted: Vec<String> = match (diff.iter().position(is_named), diff.iter().rposition(is_named)) {
        (Some(first), Some(last)) => diff
            [first.saturating_sub(CONTEXT_LINES)..diff.len().min(last + 1 + CONTEXT_LINES)]
            .iter()
            .map(marked)
            .collect(),
        _ => lines.code.iter().map(|line| format!(" {line}")).collect(),
    };
    let quoted: Vec<String> = quoted.iter().take(QUOTED_LINES).map(|line| text::head(line, LINE_LIMIT)).collect();
    // A block's language follows its opening fence.
    let block = code_block(&quoted.join("\n")).replacen('\n', "diff\n", 1);
    format!("This is {label} as it was reviewed:\n\n{block}")
}

fn marked(line: &Line) -> String {
    let mark = match line.kind {
        LineKind::Heading => "",
        LineKind::Context => " ",
        LineKind::Added => "+",
        LineKind::Removed => "-",
    };
    format!("{mark}{}", line.text)
}
