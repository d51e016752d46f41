//! Chooses which digest of the code goes into the request hashes of a manifest run, and so whether the result files of
//! its last run still count.

use super::model::Trees;
use crate::model::id;
use std::collections::BTreeSet;

const KEPT_DESPITE_CHANGES: &str =
    "The answers of the last run are kept, although the code has changed since it began.";
const KEPT_UNCHECKED: &str = "The answers of the last run are kept, although the code could not be checked.";
const UNKNOWN: &str = "The code could not be checked for changes since the last run, so its jobs run again.";
const STALE: &str = "The code has changed since the last run, so its jobs run again. --keep-results would skip them.";

/// Returns the digests to use for this run, and any warnings. `trees` is the code as it is now. `last` has the digests
/// that the last run began with and, if it finished, those that it ended with.
///
/// The jobs' own edits must not make their answers stale. So the last run's digests are reused while that run is
/// unfinished, and afterwards for as long as the code is as that run left it.
pub fn pin(mut trees: Trees, last: Option<(Trees, Option<Trees>)>) -> (Trees, BTreeSet<String>) {
    let (began, left) = last.unwrap_or_default();
    let mut warnings = BTreeSet::new();
    for (cwd, now) in &mut trees {
        let Some(began) = began.get(cwd) else { continue };
        let unknown = now.unknown_because.clone();
        match left.as_ref().and_then(|left| left.get(cwd)) {
            Some(left) if left.code == now.code => now.clone_from(began),
            Some(left) => {
                warnings.insert(match unknown.as_ref().or(left.unknown_because.as_ref()) {
                    Some(cause) => format!("{UNKNOWN} {cause} --keep-results would skip them."),
                    None => STALE.to_owned(),
                });
                // The jobs' edits were reverted, so a new digest keeps their old answers from being reused.
                if began.digest == now.digest {
                    now.digest = id::sha256(&left.digest);
                }
            }
            None => {
                match unknown.as_ref().or(began.unknown_because.as_ref()) {
                    Some(cause) => warnings.extend([format!("{KEPT_UNCHECKED} {cause}")]),
                    None if began.code != now.code => warnings.extend([KEPT_DESPITE_CHANGES.to_owned()]),
                    None => {}
                }
                now.clone_from(began);
            }
        }
    }
    (trees, warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_stands_until_somebody_else_changes_the_code() {
        let tree = |digest: &str| {
            Trees::from([(
                "/p".into(),
                crate::manifests::model::Tree { digest: digest.into(), code: digest.into(), unknown_because: None },
            )])
        };
        for (now, left, pinned, warning) in [
            ("began", None, "began", None),
            ("edited", None, "began", Some(KEPT_DESPITE_CHANGES)),
            ("left", Some("left"), "began", None),
            ("edited", Some("left"), "edited", Some(STALE)),
            ("began", Some("left"), &id::sha256("left"), Some(STALE)),
        ] {
            let (trees, warnings) = pin(tree(now), Some((tree("began"), left.map(tree))));
            assert_eq!(
                (&*trees[std::path::Path::new("/p")].digest, warnings),
                (pinned, warning.into_iter().map(String::from).collect())
            );
        }
        assert_eq!(pin(tree("now"), None), (tree("now"), BTreeSet::new()));
    }
}
