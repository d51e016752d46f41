//! Resumes a job for the owner. If the job is a subagent's, its supervisor gets a report, as for any other turn.

use super::model::{State, Subagent};
use crate::{
    bridge::{Bridge, Member, Settings},
    jobs::{Resume, model::Job},
    mail::model::OWNER,
    model::{Error, Result},
    store::{Db, Tx},
};
use std::sync::Arc;

impl Bridge {
    /// Continues any job that has ended, as [`crate::jobs::Jobs::resume`] does.
    pub async fn resume_job(self: &Arc<Self>, id: String, resume: Resume) -> Result<Job> {
        // `id` may be only a prefix.
        let id = self.jobs.get(id).await?.id.to_string();
        let _alone = self.resuming.take(&id).await;
        let job = self.jobs.get(id.clone()).await?;
        let Some(subagent) = self.subagent_to_resume(&job).await? else { return self.jobs.resume(id, resume).await };
        let settings = Settings::load(&self.home, &resume.env, subagent.agent, None)?;
        let owner = Member::owner(subagent.project.clone(), resume.env.clone(), settings);

        let name = subagent.name.clone();
        let before = self.store.write(move |tx| mark_running(tx, &name)).await?;
        match self.jobs.resume(id, resume).await {
            Ok(resumed) => {
                self.follow_resumed(subagent.name, resumed.clone(), owner);
                Ok(resumed)
            }
            Err(refusal) => {
                self.store.write(move |tx| tx.save_subagent(&before)).await?;
                Err(refusal)
            }
        }
    }

    /// The subagent whose latest job this is, once that job's own report has been sent.
    async fn subagent_to_resume(&self, job: &Job) -> Result<Option<Subagent>> {
        let Some(delegated) = job.source.subagent() else { return Ok(None) };
        // `Jobs::resume` refuses these, or answers a repeated request with the job that it started.
        if !job.has_ended || job.resumed_by.is_some() {
            return Ok(None);
        }
        let name = delegated.name.clone();
        let id = job.id.clone();
        let reported = move |db: &Db| {
            let subagent = db.find_subagent(&name)?;
            let is_latest = db.latest_job_of(&name)?.as_ref() == Some(&id);
            let awaits_report = |it: &Subagent| is_latest && it.is_active() && it.reported.as_ref() != Some(&id);
            Ok(if subagent.as_ref().is_some_and(awaits_report) { None } else { Some(subagent) })
        };
        self.store.wait_for(reported).await
    }
}

/// Marks the subagent as running, and returns its earlier record so that the caller can undo this.
fn mark_running(tx: &Tx, name: &str) -> Result<Subagent> {
    let before = tx.subagent(name)?;
    if before.is_active() {
        return Err(Error::conflict(format!("{} has continued this job already, as {name}.", before.supervisor))
            .hint("Write to it on the Peers page."));
    }
    tx.change_subagent(name, |subagent| {
        subagent.state = State::Running;
        subagent.outcome = None;
        // Listing the owner here keeps `stop_asks_of` from stopping the subagent when its session leaves.
        if !subagent.former.iter().any(|name| name == OWNER) {
            subagent.former.push(OWNER.into());
        }
    })?;
    Ok(before)
}
