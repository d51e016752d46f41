//! Tells whether an earlier apply is still in the user's files, among whatever else they have edited or committed.

use super::{Git, trees, user_files::UserCheckout};
use crate::model::{Result, worktree::ApplyRecord};
use std::{
    cmp::Ordering,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// Past this many pairs of characters, two texts are taken to have nothing in common.
const COMPARISON_LIMIT: usize = 1_000_000;

/// Whether an earlier apply is in the user's files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    /// Some or all of the apply is there.
    Present,
    Undone,
    /// The user has rewritten the apply's very lines, either over it or after undoing it. Or only the files that it
    /// created are left, as after `git checkout .`, `git reset --hard` or `git stash`.
    Unclear,
}

pub struct Sighting {
    pub presence: Presence,
    /// The files in which the apply was not found.
    pub missing_from: Vec<PathBuf>,
}

/// Looks for an apply in the user's files. It has been undone if undoing it now would change nothing.
pub async fn look_for(checkout: &UserCheckout, apply: &ApplyRecord) -> Result<Sighting> {
    let git = &checkout.git;
    let undo = trees::diff(git, &apply.after, &apply.before).await?;
    let own = checkout.read(&undo).await?.tree;
    let merge = trees::merge(git, &own, &undo).await?;
    let still_changed: BTreeSet<PathBuf> =
        trees::diff(git, &own, &merge.tree).await?.into_iter().map(|file| file.path).collect();

    let created: BTreeSet<PathBuf> =
        undo.iter().filter(|file| file.new.is_none()).map(|file| file.path.clone()).collect();
    let intact: BTreeSet<PathBuf> =
        still_changed.iter().filter(|path| !merge.conflicts.contains(path)).cloned().collect();
    let only_created_are_left = !created.is_empty() && created.len() < undo.len() && intact == created;

    let mut is_present = !intact.is_empty() && !only_created_are_left;
    let mut is_unclear = only_created_are_left;
    let mut missing_from = Vec::new();
    for file in undo {
        if only_created_are_left && created.contains(&file.path) {
            continue;
        }
        let presence = if merge.conflicts.contains(&file.path) {
            presence_by_distance(
                distance(git, &own, &apply.before, &file.path).await,
                distance(git, &own, &apply.after, &file.path).await,
                distance(git, &apply.before, &apply.after, &file.path).await,
            )
        } else if still_changed.contains(&file.path) {
            Presence::Present
        } else {
            Presence::Undone
        };
        is_present |= presence == Presence::Present;
        is_unclear |= presence == Presence::Unclear;
        if presence != Presence::Present {
            missing_from.push(file.path);
        }
    }
    let presence = if is_present {
        Presence::Present
    } else if is_unclear {
        Presence::Unclear
    } else {
        Presence::Undone
    };
    Ok(Sighting { presence, missing_from })
}

/// Decides whether the apply is in a file where the user's edits overlap it, by whether the file is nearer to the
/// version before or after the apply. The user's edits add about as much to either distance, so the two differ by up to
/// the size of the apply. A difference of less than half that size is inconclusive.
fn presence_by_distance(to_before: usize, to_after: usize, size_of_apply: usize) -> Presence {
    if to_before.abs_diff(to_after) * 2 < size_of_apply {
        return Presence::Unclear;
    }
    match to_before.cmp(&to_after) {
        Ordering::Less => Presence::Undone,
        Ordering::Equal => Presence::Unclear,
        Ordering::Greater => Presence::Present,
    }
}

/// The edit distance in characters between one file's versions in two trees. It is 0 for a file that cannot be compared
/// as text.
async fn distance(git: &Git, from: &str, to: &str, path: &Path) -> usize {
    let patch = git.run_on(["diff-tree", "-r", "--patch", "--unified=0", from, to], &[path.to_owned()]).await;
    edit_distance(&String::from_utf8_lossy(&patch.unwrap_or_default()))
}

fn edit_distance(patch: &str) -> usize {
    let mut total = 0;
    for hunk in patch.split("\n@@ ").skip(1) {
        let side = |sign: char| -> String {
            hunk.split_inclusive('\n').skip(1).filter_map(|line| line.strip_prefix(sign)).collect()
        };
        let removed = side('-');
        let added = side('+');
        total += if removed.len().saturating_mul(added.len()) <= COMPARISON_LIMIT {
            strsim::levenshtein(removed.trim_end_matches('\n'), added.trim_end_matches('\n'))
        } else {
            removed.len().max(added.len())
        };
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(own: &str, expected: Presence) {
        let between = |from: &str, to: &str| edit_distance(&format!("--- a/f\n+++ b/f\n@@ -1 +1 @@\n-{from}\n+{to}\n"));
        let before = "place(order)";
        let after = "place(order).or_retry(3)";
        assert_eq!(
            presence_by_distance(between(own, before), between(own, after), between(before, after)),
            expected,
            "{own}"
        );
    }

    #[test]
    fn an_edit_of_the_applied_line_counts_as_the_version_that_it_was_made_to() {
        check("place(order).or_retry(5)", Presence::Present);
        check("await place(order).or_retry(3)", Presence::Present);
        check("await place(order)", Presence::Undone);
        check("place(order).or_fail()", Presence::Unclear);
    }

    #[test]
    fn a_binary_file_proves_nothing() {
        let distance = edit_distance("diff --git a/f b/f\nBinary files a/f and b/f differ\n");
        assert_eq!(presence_by_distance(distance, distance, distance), Presence::Unclear);
    }
}
