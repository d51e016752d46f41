//! `convene jobs diff`, `apply` and `discard`.

use crate::{
    cli::{Output, client::Client},
    host,
    model::{
        Result,
        job::Job,
        text,
        worktree::{Applied, Changes},
    },
};
use serde_json::json;
use std::process::ExitCode;

pub async fn diff(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let Changes { tree, files, patch } = client.post(&format!("/jobs/{}/diff", job.id), &host::own_env()).await?;
    if output.json {
        let (worktree, patch) =
            (job.worktree.as_ref().map(|worktree| worktree.summary()), String::from_utf8_lossy(&patch));
        output.show(
            &json!({"job_id": job.id, "worktree": worktree, "tree": tree, "files": files, "patch": patch}),
            String::new,
        );
    } else if files.is_empty() {
        output.note("The worktree has no changes.");
    } else {
        output.raw(&patch);
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn apply(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let applied: Applied = client.post(&format!("/jobs/{}/apply", job.id), &host::own_env()).await?;
    let mut report = json!(applied);
    report["job_id"] = json!(job.id);
    let (code, said) = match applied {
        Applied::Applied { files } => {
            let (count, list) = (text::count(files.len(), "file"), files.join("\n  "));
            (
                ExitCode::SUCCESS,
                format!("Changed {count}, and staged nothing:\n  {list}\nThe worktree stays until you discard it."),
            )
        }
        Applied::Unchanged => (ExitCode::SUCCESS, "Your checkout already has all that the worktree changed.".into()),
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
    Ok(code)
}

pub async fn discard(client: &Client, job: &Job, output: &Output) -> Result<ExitCode> {
    let (status, said) = match client.post(&format!("/jobs/{}/discard", job.id), &host::own_env()).await? {
        true => ("discarded", "Removed the worktree and its branch."),
        false => ("already_discarded", "The worktree had been removed already."),
    };
    output.show(&json!({"status": status, "job_id": job.id}), || said.into());
    Ok(ExitCode::SUCCESS)
}
