//! Checks where a reviewer says that a finding is, against the frozen change.

mod paths;
mod quote;
mod source;
#[cfg(test)]
mod tests;

use super::{
    answer::Claim,
    change::{Change, Material},
    diff::Side,
    freeze::Snapshot,
    model::{Lines, Place},
};
use crate::host::files;
use paths::Candidates;
use quote::Quote;
use source::Source;
use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

/// Finds the place of each claim. `checkout` is the top of the user's own folder, which an absolute path may begin with.
pub async fn locate(
    claims: &[Claim],
    change: &Change,
    material: &Material,
    snapshot: &Snapshot,
    checkout: &Path,
) -> Vec<Option<Place>> {
    // A reviewer's tools may report either folder with its links resolved, as they do for `/var` on macOS.
    let roots = [snapshot.root(), checkout].into_iter().flat_map(|root| [root.to_owned(), files::resolved(root)]);
    let roots: Vec<String> = roots.map(|root| root.to_string_lossy().into_owned()).collect();
    let candidates: Vec<Candidates> = claims.iter().map(|claim| Candidates::of(claim, change, &roots)).collect();
    // A quote with no path may be in any changed file. Reading each takes a git, so only their diffs are searched.
    let with_paths = claims.iter().zip(&candidates).filter(|(claim, _)| claim.path.is_some());
    let to_read: BTreeSet<&String> = with_paths.flat_map(|(_, candidates)| candidates.all()).collect();
    let mut sources = HashMap::new();
    for path in candidates.iter().flat_map(Candidates::all).collect::<BTreeSet<_>>() {
        let text = if to_read.contains(path) { snapshot.read(path).await } else { None };
        if text.is_some() || change.file(path).is_some() {
            sources.insert(path.clone(), Source::new(text.as_deref(), material.diff_of(path)));
        }
    }
    claims.iter().zip(&candidates).map(|(claim, candidates)| place_of(claim, candidates, &sources)).collect()
}

/// `sources` has those of the candidates that exist.
fn place_of(claim: &Claim, candidates: &Candidates, sources: &HashMap<String, Source>) -> Option<Place> {
    let named = || candidates.named.iter().filter_map(|path| sources.get_key_value(path));
    let claimed = Claimed::of(claim, candidates.side);
    if let Some(quote) = claim.quote.as_deref().and_then(Quote::parse) {
        for (path, source) in named() {
            if let Some(found) = quote.find(source, claimed) {
                return Some(Place { path: path.clone(), lines: found.lines(source, claimed) });
            }
        }
        if named().next().is_none() {
            return only_place_with(&quote, claimed, &candidates.guessed, sources);
        }
    }
    let (path, source) = named().next()?;
    Some(Place { path: path.clone(), lines: claimed.and_then(|claimed| claimed.lines(source)) })
}

/// Finds a quote in files that the reviewer did not clearly name. If two have it equally well, neither is chosen.
fn only_place_with(
    quote: &Quote,
    claimed: Option<Claimed>,
    paths: &[String],
    sources: &HashMap<String, Source>,
) -> Option<Place> {
    let mut matches = Vec::new();
    for (path, source) in paths.iter().filter_map(|path| sources.get_key_value(path)) {
        if let Some(found) = quote.find(source, claimed) {
            matches.push((found.fit, Place { path: path.clone(), lines: found.lines(source, claimed) }));
        }
    }
    let best = matches.iter().map(|(fit, _)| *fit).max()?;
    matches.retain(|(fit, _)| *fit == best);
    if matches.len() == 1 { matches.pop().map(|(_, place)| place) } else { None }
}

/// The lines that a reviewer has named by their numbers.
#[derive(Clone, Copy)]
struct Claimed {
    side: Side,
    first: u32,
    last: u32,
}

impl Claimed {
    fn of(claim: &Claim, side: Side) -> Option<Self> {
        let first = claim.line?;
        Some(Self { side, first, last: claim.end_line.unwrap_or(first).max(first) })
    }

    /// A number that the new file does not have may be that of a removed line.
    fn lines(self, source: &Source) -> Option<Lines> {
        source.lines(self.side, self.first, self.last).or_else(|| source.removed_lines(self.first, self.last))
    }
}
