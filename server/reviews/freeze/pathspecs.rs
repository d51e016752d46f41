//! Narrows a change to the files that git pathspecs match.

use super::{
    comparison::{Comparison, FilePair},
    objects::PLAIN_MODE,
    repository::Repository,
    working_files::FILES_LIMIT,
};
use crate::{
    host::git::trees::{self, Entry, TemporaryIndex},
    model::{Error, Result},
};
use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

/// The files of a change that `pathspecs` match by either of their names. With no pathspecs, that is all of them.
pub async fn select<'a>(
    repository: &Repository,
    comparison: &'a Comparison,
    head_tree: &str,
    pathspecs: &[String],
) -> Result<Vec<&'a FilePair>> {
    let mut files: Vec<&FilePair> = comparison.files.values().collect();
    if !pathspecs.is_empty() {
        let matched = matches(repository, comparison, head_tree, pathspecs).await?;
        // An index cannot hold both a file and the folder that takes its place, so the folder stands for both.
        let with_folders: HashSet<&Path> = matched.iter().flat_map(|path| path.ancestors()).collect();
        files.retain(|file| file.names().any(|name| with_folders.contains(name)));
    }
    if files.len() > FILES_LIMIT {
        let message = format!("The change has {} files, and a review takes at most {FILES_LIMIT}.", files.len());
        return Err(Error::invalid(message).hint("Check its base, or narrow it with `-- PATHS`."));
    }
    Ok(files)
}

/// Has git match the pathspecs against an index of the changed paths.
async fn matches(
    repository: &Repository,
    comparison: &Comparison,
    head_tree: &str,
    pathspecs: &[String],
) -> Result<Vec<PathBuf>> {
    let index = TemporaryIndex::empty(&repository.store.git_in(&repository.top))?;
    // Only the names matter, and git does not look at the object.
    let entry = Entry { mode: PLAIN_MODE.to_owned(), object: head_tree.to_owned() };
    let touched: BTreeSet<&Path> = comparison.touched().collect();
    let touched: Vec<(&Path, &Entry)> = touched.into_iter().map(|path| (path, &entry)).collect();
    let git = index.git.clone().in_folder(&repository.cwd);
    let mut command = vec!["ls-files", "-z", "--full-name", "--error-unmatch", "--"];
    command.extend(pathspecs.iter().map(String::as_str));

    index.insert(&touched).await?;
    let mut output = git.try_run_list(&command).await?;
    if output.code == Some(1) {
        // A pathspec may match only files that have not changed, which is no mistake.
        index.git.run(["read-tree", head_tree]).await?;
        index.insert(&touched).await?;
        output = git.try_run_list(&command).await?;
    }
    if output.code == Some(0) {
        return Ok(trees::records(&output.stdout).map(trees::to_path).collect());
    }
    let complaint = output.stderr.lines().next().unwrap_or_default();
    let unmatched = complaint.strip_prefix("error: pathspec '").and_then(|rest| rest.rsplit_once("' did not match"));
    Err(match unmatched {
        Some((pathspec, _)) => Error::invalid(format!("`{pathspec}` matches no file in this repository."))
            .hint(format!("Paths start from {}, and files that git ignores do not count.", repository.cwd.display())),
        None => Error::invalid(format!("Git refuses the paths: {}.", complaint.trim_start_matches("fatal: "))),
    })
}
