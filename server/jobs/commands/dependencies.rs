//! Decides whether a worktree needs its set-up again, because a file that set-up reads has changed.

use crate::{
    host::git::{Git, trees, worktree},
    model::{Env, Result, worktree::Worktree},
    roster::project_config::ProjectConfig,
};
use std::path::Path;

/// The files in which the common package managers declare dependencies.
const DECLARATIONS: [&str; 20] = [
    "Cargo.lock",
    "Cargo.toml",
    "Gemfile",
    "Gemfile.lock",
    "Pipfile",
    "Pipfile.lock",
    "bun.lock",
    "composer.json",
    "composer.lock",
    "go.mod",
    "go.sum",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "uv.lock",
    "yarn.lock",
];

pub(super) async fn need_setup(worktree: &Worktree, config: &ProjectConfig, env: &Env) -> Result<bool> {
    let Some(earlier) = &worktree.set_up_tree else { return Ok(true) };
    if worktree.is_setup_unfinished {
        return Ok(true);
    }
    let git = Git::pinned(&worktree.git_dir, &worktree.path, env)?;
    // Git prunes a tree that no commit holds, in time.
    if !trees::all_exist(&git, &[earlier]).await? {
        return Ok(true);
    }
    let now = worktree::capture(worktree, env).await?.tree;
    let changes = trees::diff(&git, earlier, &now).await?;
    Ok(changes.iter().any(|file| is_read_by_setup(&file.path, config)))
}

/// Whether the file declares dependencies, or a set-up command names it.
fn is_read_by_setup(path: &Path, config: &ProjectConfig) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if DECLARATIONS.contains(&&*name) || (name.starts_with("requirements") && name.ends_with(".txt")) {
        return true;
    }
    let Ok(inside) = path.strip_prefix(&config.folder) else { return false };
    let mut words = config.setup.iter().flat_map(|command| shlex::split(command).unwrap_or_default());
    words.any(|word| inside == Path::new(word.trim_start_matches("./")) || (word == "make" && name == "Makefile"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_up_reads_declarations_and_the_files_that_it_names() {
        let setup = vec!["./scripts/install.sh && make deps".to_owned(), "pip install -r 'deps/dev.txt'".to_owned()];
        let config = ProjectConfig { folder: "api".into(), setup, ..ProjectConfig::default() };
        for (path, is_read) in [
            ("web/package.json", true),
            ("api/requirements-dev.txt", true),
            ("api/scripts/install.sh", true),
            ("api/deps/dev.txt", true),
            ("api/Makefile", true),
            ("scripts/install.sh", false),
            ("api/src/package.js", false),
            ("api/requirements.md", false),
        ] {
            assert_eq!(is_read_by_setup(Path::new(path), &config), is_read, "{path}");
        }
    }
}
