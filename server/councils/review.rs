//! Reads a judge's answer: its reasons, its ranking, and its own position again.

use regex::Regex;
use std::sync::LazyLock;

/// Matches a line that opens with `RANKING` or `POSITION`, with any Markdown formatting around the word.
static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    let dress = r"[ \t*_`]*";
    let opening = r"(?im)^[ \t>#*_`-]*(?:\d+[.)][ \t*_`]*)?(?:(?:my|final|own) )*";
    Regex::new(&format!(r"{opening}(?<key>ranking|position)(?: \([^)\n]*\))?{dress}(?:[:：]|\r?$){dress}"))
        .expect("a fixed pattern")
});

const REVERSED: &str = "its ranking is not best first";

pub struct Review<'a> {
    /// Indices into the positions that the judge was shown, best first, or the reason why there is no ranking.
    pub ranking: Result<Vec<usize>, &'static str>,
    /// Whether the judge changed its own position, if it said.
    pub changed: Option<bool>,
    pub restated: Option<&'a str>,
}

/// The letter of the position at this index, in the order that a judge is shown them.
pub fn label(index: usize) -> char {
    ('A'..='Z').nth(index).unwrap_or('?')
}

impl<'a> Review<'a> {
    /// `others` is how many positions the judge was shown besides its own.
    pub fn read(text: &'a str, others: usize) -> Self {
        let mut review = Self { ranking: Err("it gave no RANKING line"), changed: None, restated: None };
        for found in KEYWORD.captures_iter(text) {
            let line = found.get_match();
            let rest = &text[line.end()..];
            // A line in a block quote may be another agent's, so it never overrides a valid line before it.
            let is_quoted = line.as_str().contains('>');
            if found["key"].eq_ignore_ascii_case("ranking") {
                let ranking = if is_reversed(line.as_str()) { Err(REVERSED) } else { ranking(rest, others) };
                if (ranking.is_ok() && !is_quoted) || review.ranking.is_err() {
                    review.ranking = ranking;
                }
            } else if (!is_quoted || review.changed.is_none())
                && let Some(Stance { changed, restated }) = stance(rest)
            {
                review.changed = Some(changed);
                review.restated = Some(restated).filter(|restated| !restated.is_empty());
            }
        }
        review
    }
}

/// Reads a ranking from the rest of the line, or else from the list under it.
fn ranking(rest: &str, others: usize) -> Result<Vec<usize>, &'static str> {
    let (line, below) = rest.split_once('\n').unwrap_or((rest, ""));
    if is_reversed(line) {
        return Err(REVERSED);
    }
    let mut order = labels(line).ok_or("its ranking is not a list of labels")?;
    if order.is_empty() {
        let item = |line: &str| {
            let named = ["—", "–", " - ", ":"].iter().fold(line, |line, gap| line.split(gap).next().unwrap_or(line));
            labels(named).filter(|labels| !labels.is_empty())
        };
        order = below.lines().filter(|line| !line.trim().is_empty()).map_while(item).flatten().take(others).collect();
    }
    match &order {
        order if order.iter().any(|index| *index >= others) => Err("its ranking has a label that it was not shown"),
        order if (1..order.len()).any(|at| order[..at].contains(&order[at])) => Err("its ranking has a label twice"),
        order if order.len() < others => Err("its ranking leaves a position out"),
        _ => Ok(order),
    }
}

/// Reads labels such as `B, A, C` as indices. Returns `None` if the line is not a plain list of labels.
fn labels(line: &str) -> Option<Vec<usize>> {
    let mut plain = String::new();
    for (index, part) in line.to_lowercase().split(['(', ')']).enumerate() {
        match part.chars().filter(|c| c.is_alphabetic()).count() {
            // A bare number may be a rank or a score.
            0 if index % 2 == 1 && line.contains('(') => return None,
            2.. if index % 2 == 1 && line.contains('(') => {}
            _ => plain.extend([part, " "]),
        }
    }
    // The signs for a tie stay in the words, so that a ranking with a tie is refused.
    let words = plain.split(|c: char| !c.is_alphanumeric() && !"=<≈/~".contains(c));
    let is_filler =
        |word: &&str| ["advisor", "adviser", "and", "then"].contains(word) || word.bytes().all(|b| b.is_ascii_digit());
    let label = |word: &str| match word.as_bytes() {
        [letter @ b'a'..=b'z'] => Some(usize::from(letter - b'a')),
        _ => None,
    };
    words.filter(|word| !is_filler(word)).map(label).collect()
}

fn is_reversed(line: &str) -> bool {
    ["worst to", "worst first", "best last", "weakest to"].iter().any(|words| line.to_lowercase().contains(words))
}

/// What follows `POSITION:`.
struct Stance<'a> {
    changed: bool,
    restated: &'a str,
}

fn stance(rest: &str) -> Option<Stance<'_>> {
    let rest = rest.trim_start();
    let (word, after) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
    let changed = match &*word.to_lowercase() {
        "held" | "unchanged" => false,
        "changed" => true,
        _ => return None,
    };
    Some(Stance {
        changed,
        restated: after
            .trim_start_matches(['*', '_', '`', '.', ':'])
            .trim_start_matches([',', ' ', '—', '–', '-'])
            .trim(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ranking_is_read_however_it_is_dressed() {
        for text in [
            "RANKING: B, A, C",
            "RANKING: B (strongest), A (ok), and C (weak)\n> RANKING: C, A, B",
            "Ranking:\n1. Advisor B — strongest evidence\n\n2. Advisor A: fine\n3. Advisor C - thin",
            "1. A is weak.\n2. B is best.\n\n**RANKING: B, A, C**",
            "3. **Ranking:** Advisor B > Advisor A > Advisor C.\r\nMore.",
            "> `RANKING: b, a, c` (best first)",
            "## Final ranking\n\n1. Advisor B\n2. **Advisor A**\n3. C\n\nPOSITION: HELD",
            "RANKING: A, B, C\nOn reflection:\nRANKING: B, A, C\nRanking: that is all.",
        ] {
            assert_eq!(Review::read(text, 3).ranking, Ok(vec![1, 0, 2]), "{text}");
        }
    }

    #[test]
    fn anything_else_is_an_abstention_with_its_cause() {
        for (text, cause) in [
            ("I like B best, then A, then C.", "no RANKING line"),
            ("RANKING: B, B, C", "twice"),
            ("RANKING: B, A, D", "not shown"),
            ("RANKING: A (3), B (1), C (2)", "not a list"),
            ("RANKING: C, A, B (worst to best)", "best first"),
            ("RANKING: B, A", "leaves a position out"),
            ("RANKING: B = A, C", "not a list"),
            ("RANKING: B is a clear winner over C", "not a list"),
        ] {
            assert!(Review::read(text, 3).ranking.unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn its_own_position_is_told_from_its_reasons() {
        let review = Review::read("A is right.\nPosition: matters\n**POSITION: CHANGED**\n- Use an outbox.\n", 1);
        assert_eq!((review.changed, review.restated), (Some(true), Some("- Use an outbox.")));
        let held = Review::read("POSITION: held.", 1);
        let silent = Review::read("Fine.", 1);
        assert_eq!((held.changed, held.restated, silent.changed), (Some(false), None, None));
    }

    crate::model::mangle::survives!(
        ["1. B is good.\n**RANKING: B > Advisor A, C** (worst first)\nPOSITION: CHANGED\nNow."],
        |text| drop(Review::read(text, 3))
    );
}
