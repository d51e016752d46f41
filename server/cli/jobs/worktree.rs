//! `convene jobs diff`, `apply` and `discard`.

use crate::{
    cli::{Output, client::Client},
    host,
    model::{
        Result,
        job::Job,
        text,
        worktree::{Applied, Changes, Discarded, left_out_warning, readable},
    },
};
use serde_json::json;
use std::process::ExitCode;

pub async fn diff(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let Changes { tree, files, patch, left_out } =
        client.post(&format!("/jobs/{}/diff", job.id), &host::own_env()).await?;
    if output.json {
        let (worktree, patch) =
            (job.worktree.as_ref().map(|worktree| worktree.summary()), String::from_utf8_lossy(&patch));
        output.show(
            &json!({"job_id": job.id, "worktree": worktree, "tree": tree, "files": files, "left_out": left_out, "patch": patch}),
            String::new,
        );
    } else if files.is_empty() {
        let path = job.worktree.as_ref().map(|worktree| worktree.path.display().to_string()).unwrap_or_default();
        output.note(&format!("Nothing has changed in {path}, leaving aside any files that git ignores."));
    } else {
        output.raw(&patch, || readable(&patch).join("\n") + "\n");
    }
    if !left_out.is_empty() {
        output.note(&format!("warning: {}", left_out_warning(&left_out)));
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn apply(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let (applied, left_out): (Applied, Vec<String>) =
        client.post(&format!("/jobs/{}/apply", job.id), &host::own_env()).await?;
    let mut report = json!(applied);
    (report["job_id"], report["left_out"]) = (json!(job.id), json!(left_out));
    let (code, said) = match applied {
        Applied::Written { files } => {
            let (count, list) = (text::count(files.len(), "file"), files.join("\n  "));
            (ExitCode::SUCCESS, format!("Changed {count}, and staged nothing:\n  {list}"))
        }
        Applied::Unchanged => (ExitCode::SUCCESS, "The worktree has nothing that has not been applied.".into()),
        Applied::Conflict { conflicts } => {
            let error = Applied::conflict(&conflicts);
            report
                .as_object_mut()
                .into_iter()
                .zip(json!(error).as_object().cloned())
                .for_each(|(report, more)| report.extend(more));
            (ExitCode::FAILURE, error.to_string())
        }
    };
    output.show(&report, || said);
    if left_out.is_empty() {
        return Ok(code);
    }
    output.note(&format!("warning: {}", left_out_warning(&left_out)));
    Ok(ExitCode::FAILURE)
}

pub async fn discard(client: &Client, job: &Job, force: bool, output: &Output) -> Result<ExitCode> {
    let Discarded { was_there, branch_removed } =
        client.post(&format!("/jobs/{}/discard", job.id), &(host::own_env(), force)).await?;
    let (status, said) = match (was_there, branch_removed) {
        (true, true) => ("discarded", "Removed the worktree and its branch."),
        (true, false) => ("discarded", "Removed the worktree. Its branch is checked out elsewhere, and stays."),
        (false, _) => ("already_discarded", "The worktree had been removed already."),
    };
    output.show(&json!({"status": status, "job_id": job.id, "branch_removed": branch_removed}), || said.into());
    Ok(ExitCode::SUCCESS)
}
