//! Measures how alike reports are in their words: the cosine of their terms, each weighted by its rarity.

use crate::reviews::model::Report;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

/// Rarity among a few reports says little, since their shared words would all look common. So it is reckoned as if there
/// were at least this many.
const MIN_REPORTS: usize = 10;
/// The weight of a word that any finding might use, or that only repeats the code which a report points at.
const WEAK: f64 = 0.5;
/// The weight of each run of letters in a word. Runs match the forms of a word that its stem misses.
const FRAGMENT: f64 = 0.5;
/// The weight of a kind of fault, which is all that two short reports in different words may share.
const KIND: f64 = 1.5;
/// The most words of a report that are compared.
const MAX_WORDS: usize = 300;

const STOP_WORDS: &str = "a about above after again all also an and any are as at be because been before being below \
    between both but by can cannot could did do does doing don doesn during each eg either else etc even for from further \
    had has have having here how however ie if in instead into is isn it its itself just like may might more most must no \
    nor not now of on once one only onto or other our out over own per rather same shall should since so some still such \
    than that the their them then there therefore these they this those though through thus to too under unless until up \
    upon very via was we were what when where whereas whether which while who why will with within without won would yet \
    you your";

const REVIEW_WORDS: &str = "add affect allow already always appear apply argument avoid bad behavior behaviour block \
    break bug call caller case cause change check class code condition confuse consider consistent contain correct create \
    critical current data default define different directly due ensure error exist expect explicit fail failure fault \
    field file fix function get give handle happen implement improve include incorrect inconsistent intend introduce issue \
    keep lack lead leave line logic make mean method mislead miss name need never new occur operation parameter pass \
    pattern possible potential prevent problem produce proper provide reference remove replace require result return risk \
    run runtime set silently specific suggest take throw trigger try unexpected update use user value variable verify way \
    work wrong";

/// Each entry has words with which reviewers describe one kind of fault.
const SYNONYMS: [&str; 12] = [
    "null nil none undefined nullptr",
    "crash panic throw exception raise",
    "bounds boundary offbyone overrun past beyond last final",
    "race concurrent simultaneous atomic interleave",
    "await async asynchronous promise",
    "injection inject unescaped unsanitized sanitize escape concatenate interpolate parameterized",
    "leak unclosed close release",
    "authorization authorize unauthorized permission privilege",
    "invert reverse opposite backwards negate swap flip",
    "duplicate twice double repeat",
    "skip ignore omit drop discard swallow",
    "secret password credential",
];

const SUFFIXES: [&str; 19] = [
    "ations", "ation", "ating", "ated", "ates", "ate", "ions", "ion", "ings", "ing", "ies", "ied", "ers", "er", "ed",
    "es", "s", "e", "y",
];

static STOPS: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
static REVIEW_STEMS: LazyLock<HashSet<String>> = LazyLock::new(|| REVIEW_WORDS.split(' ').map(stem).collect());
static KIND_OF_STEM: LazyLock<HashMap<String, usize>> = LazyLock::new(|| {
    let kinds = SYNONYMS.iter().enumerate();
    kinds.flat_map(|(kind, words)| words.split(' ').map(move |word| (stem(word), kind))).collect()
});

/// The likeness of each pair of some reports, from 0 to 1.
pub struct Likeness(Vec<Vec<f64>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    Stem(String),
    Fragment(String),
    /// An index into [`SYNONYMS`].
    Kind(usize),
}

/// How one report uses one term.
struct Usage {
    report: usize,
    count: f64,
    weight: f64,
}

impl Likeness {
    pub fn of(reports: &[&Report]) -> Self {
        // The map is ordered so that the sums, and with them any ties, come out the same every time.
        let mut index: BTreeMap<Term, Vec<Usage>> = BTreeMap::new();
        for (number, report) in reports.iter().enumerate() {
            for (term, weight) in terms(report) {
                let usages = index.entry(term).or_default();
                match usages.last_mut().filter(|usage| usage.report == number) {
                    Some(usage) => usage.count += 1.0,
                    None => usages.push(Usage { report: number, count: 1.0, weight }),
                }
            }
        }
        let mut products = vec![vec![0.0; reports.len()]; reports.len()];
        for usages in index.values_mut() {
            let rarity = ((reports.len().max(MIN_REPORTS) + 1) as f64 / usages.len() as f64).ln();
            for usage in usages.iter_mut() {
                usage.weight *= rarity * (1.0 + usage.count.ln());
            }
            for (at, later) in usages.iter().enumerate() {
                let row = &mut products[later.report];
                for earlier in &usages[..=at] {
                    row[earlier.report] += earlier.weight * later.weight;
                }
            }
        }
        Self(products)
    }

    pub fn between(&self, a: usize, b: usize) -> f64 {
        let product = self.0[a.max(b)][a.min(b)];
        if product > 0.0 { product / (self.0[a][a] * self.0[b][b]).sqrt() } else { 0.0 }
    }
}

/// Each use of a term in a report, with its weight.
fn terms(report: &Report) -> Vec<(Term, f64)> {
    // Any two findings on a line name what is on it, so those words say where a fault is rather than what it is.
    let code = report.place.iter().flat_map(|place| &place.lines).flat_map(|lines| &lines.code);
    let in_code: HashSet<String> = code.flat_map(|line| words(line)).map(|word| stem(&word)).collect();
    let is_title_repeated = report.body.starts_with(report.title.trim_end_matches(['…', '.']));
    let text = if is_title_repeated { report.body.clone() } else { format!("{} {}", report.title, report.body) };

    let mut terms = Vec::new();
    for word in words(&text).iter().filter(|word| !STOPS.contains(word.as_str())).take(MAX_WORDS) {
        let stem = stem(word);
        let is_review_word = REVIEW_STEMS.contains(&stem);
        let weight = if is_review_word || in_code.contains(&stem) { WEAK } else { 1.0 };
        if !is_review_word {
            terms.extend(fragments(&stem).into_iter().map(|run| (Term::Fragment(run), weight * FRAGMENT)));
        }
        if let Some(kind) = KIND_OF_STEM.get(&stem) {
            terms.push((Term::Kind(*kind), KIND));
        }
        terms.push((Term::Stem(stem), weight));
    }
    terms
}

/// Splits prose and identifiers into words in lower case: `parseHTTPBody` is `parse`, `http` and `body`.
fn words(text: &str) -> Vec<String> {
    let text = text.replace("ff-by-one", "ffbyone").replace("ff by one", "ffbyone");
    let mut words = Vec::new();
    for run in text.split(|c: char| !c.is_alphanumeric()) {
        let letters: Vec<char> = run.chars().collect();
        let mut start = 0;
        for at in 1..=letters.len() {
            if at == letters.len() || begins_word(&letters, at) {
                let word = &letters[start..at];
                // Where spaces do not mark the words, each two neighbouring characters are taken for one.
                let length = if is_unspaced(word[0]) { 2 } else { word.len() };
                words.extend(word.windows(length).map(|word| String::from_iter(word).to_lowercase()));
                start = at;
            }
        }
    }
    words.retain(|word| word.len() > 1 || word.starts_with(|c: char| c.is_ascii_digit()));
    words
}

fn begins_word(letters: &[char], at: usize) -> bool {
    let before = letters[at - 1];
    let letter = letters[at];
    let is_before_lower_case = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
    let is_hump = letter.is_uppercase() && (!before.is_uppercase() || is_before_lower_case);
    is_hump || before.is_numeric() != letter.is_numeric() || is_unspaced(before) != is_unspaced(letter)
}

/// Whether a letter is Chinese, Japanese or Korean.
fn is_unspaced(letter: char) -> bool {
    letter >= '\u{2e80}'
}

/// Takes the ending off an English word, so that `skips`, `skipped` and `skipping` are one.
fn stem(word: &str) -> String {
    let word = word.strip_suffix("ly").filter(|rest| rest.len() > 4).unwrap_or(word);
    let mut stems = SUFFIXES.iter().filter_map(|suffix| word.strip_suffix(suffix));
    let stem = stems.find(|stem| stem.len() >= 3 && !word.ends_with("ss")).unwrap_or(word);
    match stem.as_bytes() {
        [_, _, .., a, b] if a == b && a.is_ascii_alphabetic() => stem[..stem.len() - 1].to_owned(),
        _ => stem.to_owned(),
    }
}

/// The runs of four letters in a word.
fn fragments(stem: &str) -> Vec<String> {
    let letters: Vec<char> = format!("^{stem}$").chars().take(MAX_WORDS).collect();
    letters.windows(4).map(String::from_iter).collect()
}
