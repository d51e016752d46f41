//! Works out which files a path may mean, as a reviewer has written it.

use crate::reviews::{answer::Claim, change::Change, diff::Side, freeze::BASE_FOLDER};

/// Paths from the top of the checkout, none of which leads out of it. They need not exist.
#[derive(Default)]
pub struct Candidates {
    /// The files that the path names, likeliest first.
    pub named: Vec<String>,
    /// Changed files that may be meant, if a quote bears that out.
    pub guessed: Vec<String>,
    /// It is the old side if the path is that of a file's base version.
    pub side: Side,
}

impl Candidates {
    /// `roots` are the folders that an absolute path may begin with.
    pub fn of(claim: &Claim, change: &Change, roots: &[String]) -> Self {
        let changed = || change.files.iter().map(|file| &file.path);
        let mut candidates = Self::default();
        let Some(written) = &claim.path else {
            if claim.quote.is_some() {
                let shown = change.files.iter().filter(|file| file.omission.is_none());
                candidates.guessed = shown.map(|file| file.path.clone()).collect();
            }
            return candidates;
        };
        // A file's real name may hold what is otherwise cleaned away, such as a backslash.
        candidates.named.extend(change.file(written).map(|file| file.path.clone()));
        let cleaned = written.trim_matches(['`', '"', '\'']).trim_start_matches("file://").replace('\\', "/");
        let inside = roots.iter().filter_map(|root| below(&root.replace('\\', "/"), &cleaned));
        let relative = inside.min_by_key(|path| path.len());
        let Some(mut path) = without_dots(relative.unwrap_or(&cleaned)) else { return candidates };
        if let Some(in_base) = below(BASE_FOLDER, &path) {
            path = in_base.to_owned();
            candidates.side = Side::Old;
        }

        let unprefixed = below("a", &path).or(below("b", &path));
        for name in [Some(path.as_str()), unprefixed].into_iter().flatten() {
            candidates.named.push(name.to_owned());
            let renamed = change.files.iter().filter(|file| file.renamed_from.as_deref() == Some(name));
            candidates.named.extend(renamed.map(|file| file.path.clone()));
        }
        let short = unprefixed.unwrap_or(&path);
        let longer: Vec<String> = changed().filter(|file| has_suffix(file, short)).cloned().collect();
        if longer.len() == 1 {
            candidates.named.extend(longer);
        } else {
            candidates.guessed.extend(longer);
        }
        candidates.guessed.extend(changed().filter(|file| has_suffix(&path, file)).cloned());
        candidates
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.named.iter().chain(&self.guessed)
    }
}

/// What follows `folder` in `path`.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/')
}

fn has_suffix(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|folder| folder.ends_with('/'))
}

/// Makes a path relative and resolves its `.` and `..`. Gives nothing for one that climbs out of its folder.
fn without_dots(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                names.pop()?;
            }
            // A Windows drive would make the path absolute again.
            _ if names.is_empty() && name.ends_with(':') => {}
            _ => names.push(name),
        }
    }
    if names.is_empty() { None } else { Some(names.join("/")) }
}
