//! Points a dispatch with `--resume` at the place where its session began.

use crate::{
    host::Home,
    jobs::{SessionOrigin, model::Spec},
    model::{Result, worktree::Worktree},
    store::Store,
};

/// Returns the worktree that the session goes on in, if it has one. Without `--cwd`, the folder is the session's own.
///
/// The server decides this again for itself, once it has followed a project that has moved. So only a dry run heeds an
/// error from here, and a database that cannot be read is not an error.
pub fn place(spec: &mut Spec, has_cwd_flag: bool, home: &Home) -> Result<Option<Worktree>> {
    let Some(session) = &spec.resume else { return Ok(None) };
    let Ok(Some(origin)) = Store::peek(&home.database(), |db| SessionOrigin::find(db, session)) else {
        return Ok(None);
    };
    if !has_cwd_flag && origin.uses_local_files() && origin.folder().is_dir() {
        spec.cwd = origin.folder().to_owned();
    }
    origin.place(spec)?;
    Ok(origin.worktree().cloned())
}
