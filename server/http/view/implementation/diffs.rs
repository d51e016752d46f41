//! Renders each attempt's diff, and the switch between them.
//!
//! A diff is of the tree that Convene last read, so it shows what was checked and reviewed, and what Apply would write.

use super::{ImplementationSnapshot, attempt::Size};
use crate::{
    host::git::worktree,
    http::App,
    http::view::{
        Avatar,
        changes::Diff,
        diff::{DiffRow, language_of},
        render,
    },
    implement::{attempt::Attempt, summary::Summary},
    model::{Env, Result, denied::Access, id::ProjectId, worktree::Worktree},
    runtime::project,
};
use askama::Template;

/// What one attempt's diff is made from.
pub struct DiffSource {
    number: usize,
    project: ProjectId,
    worktree: Option<Worktree>,
    tree: Option<String>,
    /// The page of the job, which shows the worktree as it is now.
    job_url: Option<String>,
    is_for_guest: bool,
}

#[derive(Template)]
#[template(path = "implementation/diff.html")]
struct AttemptDiff {
    number: usize,
    diff: Option<Diff>,
    error: Option<String>,
    job_url: Option<String>,
}

impl DiffSource {
    pub(super) fn new(snapshot: &ImplementationSnapshot, attempt: &Attempt) -> Self {
        Self {
            number: attempt.index + 1,
            project: snapshot.run.project.clone(),
            worktree: attempt.worktree().cloned(),
            tree: attempt.latest_inspection().map(|inspection| inspection.tree.clone()),
            job_url: attempt.first_job().and_then(|turn| snapshot.link(&format!("/jobs/{}", turn.job))),
            is_for_guest: !snapshot.context.is_owner,
        }
    }

    /// Two sources with the same key are rendered alike.
    pub fn key(&self) -> String {
        format!("{} {} {}", self.number, self.tree.as_deref().unwrap_or_default(), self.job_url.is_some())
    }

    pub async fn render(self, app: &App) -> Result<String> {
        let mut shown = AttemptDiff { number: self.number, diff: None, error: None, job_url: self.job_url.clone() };
        match self.read(&app.env_of(&self.project)).await {
            Ok(diff) => shown.diff = diff,
            Err(error) => shown.error = Some(error.message),
        }
        render(&shown)
    }

    async fn read(&self, env: &Env) -> Result<Option<Diff>> {
        let (Some(checkout), Some(tree)) = (&self.worktree, &self.tree) else { return Ok(None) };
        let mut diff = Diff::of(worktree::diff_to_tree(checkout, tree, env).await?);
        if self.is_for_guest {
            let denied = project::denied_paths(&checkout.origin(), env)?;
            for shown in &mut diff.files {
                let mut paths = shown.file.renamed_from.iter().chain([&shown.file.path]);
                if paths.any(|path| denied.denial(Access::Read, &checkout.repo.join(path)).is_some()) {
                    shown.lines.clear();
                    shown.note = Some("withheld");
                }
            }
        }
        Ok(Some(diff))
    }
}

#[derive(Template)]
#[template(path = "implementation/diff-switch.html")]
pub struct DiffSwitch {
    options: Vec<SwitchOption>,
}

struct SwitchOption {
    number: usize,
    label: String,
    avatar: Avatar,
    size: Option<Size>,
    is_chosen: bool,
}

impl DiffSwitch {
    pub fn new(snapshot: &ImplementationSnapshot, summary: &Summary) -> Self {
        // The best attempt changes as a run goes on, and the diff must not change under its reader.
        let chosen = if summary.outcome.is_some() { summary.chosen } else { summary.run.data.picked.unwrap_or(0) };
        let mut options = Vec::new();
        for (index, attempt) in summary.attempts.iter().enumerate() {
            options.push(SwitchOption {
                number: index + 1,
                label: super::name_of(summary, index),
                avatar: snapshot.avatar(attempt.agent()),
                size: attempt.attempt.latest_inspection().map(Size::of),
                is_chosen: index == chosen,
            });
        }
        Self { options }
    }
}
