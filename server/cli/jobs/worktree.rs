//! `convene jobs diff`, `apply` and `discard`: show, merge or remove the changes in a job's worktree.

use crate::{
    cli::{Output, client::Client},
    host,
    http::api::worktrees::{ApplyWorktree, DiffWorktree, DiscardWorktree},
    jobs::model::Job,
    model::{
        Result, text,
        worktree::{Applied, Discarded, by_products_warning, ignored_warning, left_out_warning, readable},
    },
};
use serde_json::json;
use std::process::ExitCode;

pub async fn diff(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let diff = client.call(&DiffWorktree { job: job.id.clone(), env: host::own_env() }).await?;
    let changes = &diff.changes;
    if output.json {
        let report = json!({
            "job_id": job.id,
            "worktree": job.worktree.as_ref().map(|worktree| worktree.summary()),
            "tree": changes.tree,
            "files": changes.files,
            "left_out": changes.left_out,
            "ignored": diff.ignored,
            "too_large": diff.too_large,
            "by_products": diff.by_products,
            "local_copies": diff.local_copies,
            "patch": String::from_utf8_lossy(&changes.patch),
        });
        output.show(&report, String::new);
    } else if changes.files.is_empty() {
        output.note(&format!("No file that git would track has changed in {}.", folder_of(job)));
    } else {
        output.raw(&changes.patch, || readable(&changes.patch).join("\n") + "\n");
    }
    let mut warnings = diff.omissions();
    if !changes.left_out.is_empty() {
        warnings.push(left_out_warning(&changes.left_out));
    }
    if let Some(worktree) = &job.worktree {
        warnings.extend(worktree.recovery_notice.clone());
        warnings.extend(worktree.kept.sentences());
    }
    for warning in warnings {
        output.warn(warning);
    }
    Ok(ExitCode::SUCCESS)
}

/// With a `tree`, the apply is refused if the worktree holds any other.
pub async fn apply(client: &Client, job: &Job, tree: Option<String>, output: &Output) -> Result<ExitCode> {
    let applied = client.call(&ApplyWorktree { job: job.id.clone(), tree, env: host::own_env() }).await?;
    let mut report = json!(applied);
    report["job_id"] = json!(job.id);
    let summary = match &applied.outcome {
        Applied::Written { files } => {
            format!("Changed {}, and staged nothing:\n  {}", text::count(files.len(), "file"), files.join("\n  "))
        }
        Applied::Unchanged => "Nothing was written: the worktree has nothing new for your files.".into(),
        Applied::Conflict { conflicts } => {
            let error = Applied::conflict(conflicts);
            report["error_kind"] = json!(error.kind);
            report["error"] = json!(error.message);
            report["hints"] = json!(error.hints);
            error.to_string()
        }
    };
    output.show(&report, || summary);
    if let Some(warning) = applied.undone_warning() {
        output.warn(warning);
    }
    if !applied.ignored.is_empty() {
        output.note(&format!("warning: {} Look in {}.", ignored_warning(&applied.ignored), folder_of(job)));
    }
    if !applied.by_products.is_empty() {
        output.warn(by_products_warning(&applied.by_products));
    }
    if !applied.left_out.is_empty() {
        output.note(&format!("warning: {}", left_out_warning(&applied.left_out)));
    }
    let is_whole = applied.left_out.is_empty() && !matches!(applied.outcome, Applied::Conflict { .. });
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn discard(client: &Client, job: &Job, force: bool, output: &Output) -> Result<ExitCode> {
    let Discarded { was_there, branch_removed, kept } =
        client.call(&DiscardWorktree { job: job.id.clone(), force, env: host::own_env() }).await?;
    let status = if was_there { "discarded" } else { "already_discarded" };
    let mut summary = vec![String::from(match (was_there, branch_removed) {
        (true, true) => "Removed the worktree and its branch.",
        (true, false) => "Removed the worktree. Its branch is in use elsewhere, and stays.",
        (false, _) => "The worktree had been removed already.",
    })];
    if was_there && job.worktree.as_ref().is_some_and(|worktree| worktree.applied.is_none()) {
        summary.push("Nothing from it had been applied to your checkout.".into());
    }
    summary.extend(kept.sentences());
    let report = json!({"status": status, "job_id": job.id, "branch_removed": branch_removed, "kept": kept});
    output.show(&report, || summary.join("\n"));
    Ok(ExitCode::SUCCESS)
}

fn folder_of(job: &Job) -> String {
    job.worktree.as_ref().map(|worktree| worktree.path.display().to_string()).unwrap_or_default()
}
