//! Reads a judge's answer: its reasons, its ranking, and its own position again.

use regex::Regex;
use std::sync::LazyLock;

/// A line that opens with one of the two keywords, however it is dressed in Markdown.
static KEYWORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let dress = r"[ \t*_`]*";
    let opening = r"(?im)^[ \t>#*_`-]*(?:\d+[.)][ \t*_`]*)?(?:(?:my|final|own) )*";
    Regex::new(&format!(r"{opening}(?<key>ranking|position)(?: \([^)\n]*\))?{dress}(?:[:：]|\r?$){dress}")).ok()
});

pub struct Review<'a> {
    /// All that stands before its own position.
    pub reasons: &'a str,
    /// Places in the order that the judge was shown, best first; or why that is not known.
    pub ranking: Result<Vec<usize>, &'static str>,
    /// `None` if it did not say.
    pub changed: Option<bool>,
    pub restated: Option<&'a str>,
}

/// `A` for the first that a judge is shown.
pub fn label(index: usize) -> char {
    ('A'..='Z').nth(index).unwrap_or('?')
}

impl<'a> Review<'a> {
    /// `others` is how many positions the judge was shown besides its own.
    pub fn read(text: &'a str, others: usize) -> Self {
        let mut review = Self { reasons: text, ranking: Err("it gave no RANKING line"), changed: None, restated: None };
        for found in KEYWORD.iter().flat_map(|keyword| keyword.captures_iter(text)) {
            let (line, rest) = (found.get_match(), &text[found.get_match().end()..]);
            if found["key"].eq_ignore_ascii_case("ranking") {
                let ranking = ranking(rest, others);
                review.ranking = if ranking.is_ok() || review.ranking.is_err() { ranking } else { review.ranking };
            } else if let Some((changed, restated)) = stance(rest) {
                (review.reasons, review.changed) = (text[..line.start()].trim_end(), Some(changed));
                review.restated = Some(restated).filter(|restated| !restated.is_empty());
            }
        }
        review
    }
}

/// From the rest of the line, or else from the list under it.
fn ranking(rest: &str, others: usize) -> Result<Vec<usize>, &'static str> {
    let (line, below) = rest.split_once('\n').unwrap_or((rest, ""));
    let mut order = labels(line).ok_or("its ranking is not a list of labels")?;
    if order.is_empty() {
        order =
            below.trim_start().lines().map_while(|line| labels(line).filter(|it| !it.is_empty())).flatten().collect();
    }
    match &order {
        order if order.iter().any(|index| *index >= others) => Err("its ranking has a label that it was not shown"),
        order if (1..order.len()).any(|at| order[..at].contains(&order[at])) => Err("its ranking has a label twice"),
        order if order.len() < others => Err("its ranking leaves a position out"),
        _ => Ok(order),
    }
}

fn labels(line: &str) -> Option<Vec<usize>> {
    let is_remark = |(_, remark): &(&str, &str)| remark.chars().filter(|c| c.is_alphabetic()).count() > 1;
    let line = line.rsplit_once('(').filter(is_remark).map_or(line, |(list, _)| list).to_lowercase();
    // A tie or a reversed order is no ranking that can be counted.
    let words = line.split(|c: char| !c.is_alphanumeric() && !"=<≈/~".contains(c));
    let is_filler =
        |word: &&str| ["advisor", "adviser", "then"].contains(word) || word.bytes().all(|b| b.is_ascii_digit());
    let label = |word: &str| match word.as_bytes() {
        [letter @ b'a'..=b'z'] => Some(usize::from(letter - b'a')),
        _ => None,
    };
    words.filter(|word| !is_filler(word)).map(label).collect()
}

fn stance(rest: &str) -> Option<(bool, &str)> {
    let rest = rest.trim_start();
    let (word, after) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
    let changed = match &*word.to_lowercase() {
        "held" | "unchanged" => false,
        "changed" => true,
        _ => return None,
    };
    Some((changed, after.trim_start_matches(['*', '_', '`', '.', ':', ',', ' ', '—', '–', '-']).trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ranking_is_read_however_it_is_dressed() {
        for text in [
            "RANKING: B, A, C",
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
        assert_eq!(
            (review.reasons, review.changed, review.restated),
            ("A is right.\nPosition: matters", Some(true), Some("- Use an outbox."))
        );
        let (held, silent) = (Review::read("POSITION: held.", 1), Review::read("Fine.", 1));
        assert_eq!((held.changed, held.restated, silent.changed), (Some(false), None, None));
    }
}
