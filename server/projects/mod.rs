//! Follows a project whose folder has been renamed or moved, so that it keeps its id and all that is stored under it.
//!
//! A project has moved when its folder turns up somewhere else and is no longer where it was. While the original is
//! still in place, a copy is another project.

mod store;

use crate::{
    host::{
        Home, files, git,
        location::{self, FolderIdentity, Likeness, Move},
    },
    model::{Result, id::ProjectId, path::normalize, project::Project, worktree::Worktree},
    store::{Store, Tx},
};
use std::path::Path;
use store::Location;

/// Held from deciding that a project has moved until that is stored.
static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub struct Projects<'a> {
    pub home: &'a Home,
    pub store: &'a Store,
}

impl Projects<'_> {
    /// Records the identity of each project's folder that has none yet, so that it is recognised if it moves.
    pub async fn identify_all(&self) -> Result<()> {
        let identify = |tx: &Tx| {
            for location in tx.locations()? {
                if location.identity == FolderIdentity::default() && location.root.is_dir() {
                    tx.set_folder_identity(&location.project, &FolderIdentity::of(&location.root))?;
                }
            }
            Ok(())
        };
        self.store.write_unsynced(identify).await
    }

    /// Notices whether the project of `folder` has moved. It is called with the canonical folder that the user is
    /// working in, before its project is looked up.
    pub async fn visit(&self, folder: &Path) -> Result<()> {
        let Project { id, root, .. } = git::project(folder);
        let identity = FolderIdentity::of(&root);
        if self.location(id).await?.is_some_and(|known| known.root == root && known.identity == identity) {
            return Ok(());
        }
        let _alone = ONE_AT_A_TIME.lock().await;
        // Something else may have taken the place of a project that was renamed.
        self.follow_rename(location::project_id(&root)).await?;
        let id = location::project_id(&root);
        let known = self.store.read(|db| db.locations()).await?;
        let resident = known.iter().find(|location| location.project == id && location.root == root);
        let is_resident = resident.is_some_and(|it| it.identity.likeness(&identity) != Likeness::Unrelated);
        if !is_resident && let Some(arrival) = moved_here(&known, &root, &identity) {
            return self.relocate(arrival, &root).await;
        }
        // A project that moved before its folder's identity was recorded is still known by the worktrees that it holds.
        let former = self.relink_worktrees(&root).await?;
        if resident.is_some() {
            // A new clone in the place of one that is gone takes over its project, as does a folder after `git init`.
            return self.store.write(move |tx| tx.set_folder_identity(&id, &identity)).await;
        }
        match known.iter().find(|location| former.contains(&location.project) && !location.root.exists()) {
            Some(arrival) => self.relocate(arrival, &root).await,
            None => Ok(()),
        }
    }

    /// Looks for a project whose folder is missing, in case the folder has only been renamed.
    pub async fn look_for(&self, project: ProjectId) -> Result<()> {
        let _alone = ONE_AT_A_TIME.lock().await;
        self.follow_rename(project).await
    }

    async fn follow_rename(&self, project: ProjectId) -> Result<()> {
        let Some(known) = self.location(project).await? else { return Ok(()) };
        if is_in_place(&known) {
            return Ok(());
        }
        match known.identity.find_renamed(&known.root) {
            Some(root) => self.relocate(&known, &root).await,
            None => Ok(()),
        }
    }

    /// Moves a known project to `root`. The project's own row changes last, so a move that a crash cuts off is done
    /// again at the next visit.
    async fn relocate(&self, known: &Location, root: &Path) -> Result<()> {
        let moved = Move { from: known.root.clone(), to: root.to_owned() };
        self.relink_worktrees(root).await?;
        location::transfer_id(self.home, &known.project, &moved)?;
        let project = Project { id: known.project.clone(), root: root.to_owned(), ..git::project(root) };
        tracing::info!(from = %moved.from.display(), to = %moved.to.display(), "a project has moved");
        self.store.write(move |tx| tx.move_project(&project, &moved)).await
    }

    /// Reconnects the worktrees that have lost their repository to the one at `root`, if it is theirs. Returns the ids of
    /// their projects.
    async fn relink_worktrees(&self, root: &Path) -> Result<Vec<ProjectId>> {
        let mut projects = Vec::new();
        for (project, worktree) in self.store.read(|db| db.worktrees_by_project()).await? {
            if worktree.discarded.is_none()
                && let Some(relinked) = relink(worktree, root)?
            {
                self.store.write(move |tx| tx.update_worktree(&relinked)).await?;
                projects.push(project);
            }
        }
        Ok(projects)
    }

    async fn location(&self, project: ProjectId) -> Result<Option<Location>> {
        self.store.read(move |db| db.location(&project)).await
    }
}

/// The known project whose folder is now the one at `root`.
fn moved_here<'a>(known: &'a [Location], root: &Path, identity: &FolderIdentity) -> Option<&'a Location> {
    let has_left = |location: &Location| location.root == root || !is_in_place(location);
    let has_come = |location: &&Location| match location.identity.likeness(identity) {
        Likeness::Unrelated => false,
        Likeness::Same => has_left(location),
        // A backup is not the project for as long as the original can be found.
        Likeness::Copy => has_left(location) && location.identity.find_renamed(&location.root).is_none(),
    };
    known.iter().filter(has_come).max_by_key(|location| location.identity.likeness(identity))
}

/// Whether a project's folder is still where it was. A link that was left at the old path does not count, since
/// projects go by their canonical paths.
fn is_in_place(location: &Location) -> bool {
    location.root.canonicalize().is_ok_and(|real| real == location.root)
        && location.identity.likeness(&FolderIdentity::of(&location.root)) != Likeness::Unrelated
}

/// Reconnects a worktree that has lost its repository, if the one at `root` is that repository.
///
/// Git keeps a folder for each worktree, which names the worktree's path. That folder moves with the repository, and is
/// not cloned.
fn relink(mut worktree: Worktree, root: &Path) -> Result<Option<Worktree>> {
    if worktree.git_dir.canonicalize().is_ok_and(|real| real == worktree.git_dir) {
        return Ok(None);
    }
    let (Some(name), Some(old_git_folder)) = (worktree.git_dir.file_name(), worktree.git_dir.ancestors().nth(2)) else {
        return Ok(None);
    };
    let git_dir = location::git_folder(root).join("worktrees").join(name);
    let dot_git = worktree.path.join(".git");
    let Ok(named) = files::read_text(&git_dir.join("gitdir"), 64 << 10) else { return Ok(None) };
    // With `worktree.useRelativePaths`, git wrote the path as seen from the old place.
    if normalize(&worktree.git_dir.join(named.trim())) != dot_git {
        return Ok(None);
    }
    if worktree.path.is_dir() {
        files::write_private(&dot_git, &format!("gitdir: {}\n", git_dir.display()))?;
    }
    if Path::new(named.trim()).is_relative() {
        files::write_private(&git_dir.join("gitdir"), &format!("{}\n", dot_git.display()))?;
    }
    let old_root = if old_git_folder.ends_with(".git") { old_git_folder.parent() } else { None };
    let moved = Move { from: old_root.unwrap_or(old_git_folder).to_owned(), to: root.to_owned() };
    if let Some(repo) = moved.follow(&worktree.repo) {
        worktree.repo = repo;
    }
    worktree.git_dir = git_dir;
    git::worktree::link_to_repository(&worktree)?;
    Ok(Some(worktree))
}
