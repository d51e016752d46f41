//! The user's checkout, seen through a git that runs none of its filters and writes only to the private store.

use super::objects::ObjectStore;
use crate::{
    host::{
        Home,
        git::{self, Git, trees},
    },
    model::{Env, Error, Result},
    reviews::change::{Selection, Target},
};
use std::path::{Path, PathBuf};

pub struct Repository {
    /// The top of the checkout. Outside git, this is the working folder.
    pub top: PathBuf,
    pub cwd: PathBuf,
    /// The checkout's own git folder. There is none outside git.
    pub git_dir: Option<PathBuf>,
    pub is_shallow: bool,
    /// Whether this is a partial clone, which may lack the contents of some files.
    pub is_partial: bool,
    /// Runs at the top of the checkout, with the user's refs and settings.
    pub git: Git,
    pub store: ObjectStore,
    /// The project's folder in the state folder, which holds its store and its snapshots.
    pub state: PathBuf,
    pub env: Env,
}

/// How long the objects that are written are kept.
enum Retention {
    Lasting,
    Brief,
}

impl Repository {
    pub async fn open(home: &Home, selection: &Selection, env: &Env) -> Result<Self> {
        Box::pin(Self::open_with(home, selection, env, Retention::Lasting)).await
    }

    /// As [`Self::open`], but whatever is written is removed when the value is dropped.
    pub async fn open_briefly(home: &Home, selection: &Selection, env: &Env) -> Result<Self> {
        Box::pin(Self::open_with(home, selection, env, Retention::Brief)).await
    }

    async fn open_with(home: &Home, selection: &Selection, env: &Env, retention: Retention) -> Result<Self> {
        let cwd = &selection.cwd;
        let state = home.reviews().join(git::project(cwd).id.to_string());
        let open_store = |format: &str, borrowed: Option<&Path>| match retention {
            Retention::Lasting => ObjectStore::open(&state, format, borrowed, env),
            Retention::Brief => ObjectStore::temporary(format, borrowed, env),
        };
        let Some(top) = git::checkout(cwd) else {
            if !matches!(selection.target, Target::Document(_) | Target::Patch) {
                return Err(Error::invalid(format!("{} is in no git repository, so it has no change.", cwd.display()))
                    .hint("Review a document with --file, or pipe a diff to `convene review -`."));
            }
            let store = open_store("sha1", None)?;
            return Ok(Self {
                top: cwd.clone(),
                cwd: cwd.clone(),
                git_dir: None,
                is_shallow: false,
                is_partial: false,
                git: store.git_in(cwd),
                store,
                state,
                env: env.clone(),
            });
        };

        let git = Git::new(top, env)?;
        let question =
            ["rev-parse", "--show-object-format", "--is-shallow-repository", "--git-dir", "--git-path", "objects"];
        let (answer, git) = tokio::try_join!(git.run(question), git.clone().without_filters())?;
        let lines: Vec<&[u8]> = answer.split(|byte| *byte == b'\n').collect();
        let [format, is_shallow, git_dir, objects, _] = lines[..] else {
            return Err(Error::invalid(format!("Git's folder for {} has a line break in its name.", top.display())));
        };
        let objects = top.join(trees::to_path(objects));
        let store = open_store(if format == b"sha256" { "sha256" } else { "sha1" }, Some(&objects))?;
        Ok(Self {
            top: top.to_owned(),
            cwd: cwd.clone(),
            git_dir: Some(top.join(trees::to_path(git_dir))),
            is_shallow: is_shallow == b"true",
            is_partial: has_promised_objects(&objects),
            git: store.receive_from(git).offline(),
            store,
            state,
            env: env.clone(),
        })
    }

    /// The working folder, from the top of the checkout.
    pub fn subfolder(&self) -> &Path {
        self.cwd.strip_prefix(&self.top).unwrap_or(Path::new(""))
    }
}

fn has_promised_objects(objects: &Path) -> bool {
    let mut packs = std::fs::read_dir(objects.join("pack")).into_iter().flatten().flatten();
    packs.any(|file| file.path().extension().is_some_and(|extension| extension == "promisor"))
}
