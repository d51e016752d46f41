//! Closes a job whose turns are over, and writes its files.

use super::{Jobs, artifacts, model::Job, schema};
use crate::{
    host::{files, off_thread},
    model::Result,
    store::{Db, Tx},
};
use serde_json::{Value, json};
use std::{path::PathBuf, sync::Arc};

impl Jobs {
    /// Returns the change that records it. Whoever then sees the job as ended finds its files in place.
    pub(super) async fn settle(&self, mut job: Job) -> impl Fn(&Tx) -> Result<()> + Clone + Send + use<> {
        if !std::mem::replace(&mut job.has_ended, true) {
            job.findings.parse = schema::fit(&job);
            if let Some(before) = job.findings.artifacts.clone() {
                let cwd = job.spec.cwd.clone();
                let checked = tokio::task::spawn_blocking(move || artifacts::check_again(&cwd, before)).await;
                job.findings.artifacts = checked.ok().or(job.findings.artifacts);
            }
            if let Err(error) = self.write_debug_file(&job).await {
                job.findings.warnings.push(error.message);
            }
        }
        // The database is the truth, so a file that cannot be written now is only tried again at the next start.
        let exported = match job.result_file() {
            Some(file) => write(file, json!(job.envelope())).await,
            None => Ok(()),
        };
        job.findings.warnings.extend(exported.clone().err().map(|error| error.message));
        job.findings.warnings.dedup();
        let job = Arc::new(job);
        move |tx: &Tx| {
            tx.update_job(&job)?;
            job.worktree
                .iter()
                .filter(|_| job.findings.worktree_cleanup.is_some())
                .try_for_each(|it| tx.update_worktree(it))?;
            exported.iter().try_for_each(|()| tx.mark_exported(&job.id))
        }
    }

    async fn write_debug_file(&self, job: &Job) -> Result<()> {
        let Some(file) = job.debug_file() else { return Ok(()) };
        let turns: Vec<_> = job.turns().map(|(role, turn)| (role, turn.id.clone())).collect();
        let read = move |db: &Db| {
            let dump = |(role, id)| {
                let raw = db.raw_output(&id)?;
                let (command, output) = raw.split_once('\n').unwrap_or_default();
                let command = command.strip_prefix("$ ");
                Ok(json!({"role": role, "id": id, "command": command, "prompt": db.prompt_of(&id)?, "output": output}))
            };
            turns.into_iter().map(dump).collect::<Result<Vec<_>>>()
        };
        write(file, json!({"convene_debug": 1, "turns": self.store.read(read).await?, "envelope": job.envelope()}))
            .await
    }
}

async fn write(file: PathBuf, contents: Value) -> Result<()> {
    off_thread(move || files::write_private(&file, &contents.to_string())).await
}
