//! Jobs, and the steering that they were sent.

use super::{Db, Tx, turns};
use crate::model::{
    Error, ErrorKind, Result,
    id::TurnId,
    job::{Job, Steering},
    now_ms,
    room::{EventKind, Project},
};
use rusqlite::{Params, Row, params};

impl Db<'_> {
    /// By id, or by a unique prefix of one.
    pub fn job(&self, id: &str) -> Result<Job> {
        let mut found = self.select_jobs("?1 != '' AND jobs.id >= ?1 AND jobs.id < ?1 || 'g' LIMIT 2", [id])?;
        match (found.pop(), found.is_empty()) {
            (Some(job), true) => Ok(job),
            (Some(_), false) => Err(Error::invalid(format!("More than one job's id begins with `{id}`."))),
            (None, _) => Err(Error::new(ErrorKind::NotFound, format!("There is no job `{id}`."))
                .hint("`convene jobs list` shows them.")),
        }
    }

    /// Newest first, and only those older than job `before`.
    pub fn jobs(&self, job_dir: Option<&str>, before: Option<&str>, limit: u32) -> Result<Vec<Job>> {
        self.select_jobs(
            "(?1 IS NULL OR job_dir = ?1) AND (?2 IS NULL OR jobs.seq < (SELECT seq FROM jobs WHERE id = ?2))
             ORDER BY jobs.seq DESC LIMIT ?3",
            params![job_dir, before, limit],
        )
    }

    pub fn unfinished_jobs(&self) -> Result<u32> {
        self.value("SELECT count(*) FROM turns CROSS JOIN jobs USING (id) WHERE ending IS NULL", [])
    }

    /// Background jobs that have ended, but whose result file has not been written.
    pub fn jobs_to_export(&self) -> Result<Vec<Job>> {
        self.select_jobs("job_dir IS NOT NULL AND NOT exported AND ending IS NOT NULL", [])
    }

    pub fn project_of(&self, job: &TurnId) -> Result<Project> {
        self.project(&self.value::<String>("SELECT project FROM turns WHERE id = ?", [job])?)
    }

    pub fn prompt_of(&self, job: &TurnId) -> Result<String> {
        self.value("SELECT prompt FROM turn_io WHERE turn = ?", [job])
    }

    pub fn resume_key(&self, job: &TurnId) -> Result<Option<String>> {
        self.value("SELECT resume_key FROM jobs WHERE id = ?", [job])
    }

    /// Oldest first.
    pub fn steering(&self, job: &TurnId) -> Result<Vec<Steering>> {
        self.all("SELECT at_ms, live, text FROM steering WHERE job = ? ORDER BY seq", [job], |row| {
            Ok(Steering { at_ms: row.get(0)?, live: row.get(1)?, text: row.get(2)? })
        })
    }

    fn select_jobs(&self, filter: &str, params: impl Params) -> Result<Vec<Job>> {
        let select = "SELECT *, (SELECT id FROM jobs next WHERE next.resumes = jobs.id) AS resumed_by FROM jobs JOIN turns USING (id)";
        self.all(&format!("{select} WHERE {filter}"), params, read)
    }
}

impl Tx<'_> {
    pub fn queue_job(
        &self,
        job: &Job,
        project: &Project,
        parent: Option<&TurnId>,
        prompt: &str,
        resume_key: Option<&str>,
    ) -> Result<()> {
        self.note_project(project)?;
        self.insert_turn(&job.turn, &project.id, parent, prompt)?;
        let [agents_dir, job_dir] =
            [&job.agents_dir, &job.job_dir].map(|dir| dir.as_ref().map(|dir| dir.to_string_lossy()));
        self.run(
            "INSERT INTO jobs (id, title, agents_dir, strict_agents_dir, job_dir, nonce, resumes, resume_key)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                job.id(),
                job.title,
                agents_dir,
                job.strict_agents_dir,
                job_dir,
                job.nonce,
                job.resumes,
                resume_key
            ],
        )?;
        job.resumes.iter().try_for_each(|earlier| self.record_of_turn(EventKind::JobResumed, earlier, None))?;
        self.record_of_turn(EventKind::TurnQueued, job.id(), None)
    }

    pub fn mark_exported(&self, job: &TurnId) -> Result<()> {
        self.run("UPDATE jobs SET exported = 1 WHERE id = ?", [job]).map(drop)
    }

    /// Returns a key for [`Self::mark_steered_live`].
    pub fn add_steering(&self, job: &TurnId, text: &str, actor: &str) -> Result<i64> {
        self.run("INSERT INTO steering (job, at_ms, text) VALUES (?, ?, ?)", params![job, now_ms(), text])?;
        let key = self.value("SELECT last_insert_rowid()", [])?;
        self.record_of_turn(EventKind::SteeringQueued, job, Some(actor)).map(|()| key)
    }

    pub fn mark_steered_live(&self, job: &TurnId, key: i64) -> Result<()> {
        self.run("UPDATE steering SET live = 1 WHERE seq = ?", [key])?;
        self.record_of_turn(EventKind::SteeringDelivered, job, None)
    }
}

fn read(row: &Row) -> rusqlite::Result<Job> {
    let path = |column| Ok::<_, rusqlite::Error>(row.get::<_, Option<String>>(column)?.map(Into::into));
    Ok(Job {
        turn: turns::read(row)?,
        title: row.get("title")?,
        agents_dir: path("agents_dir")?,
        strict_agents_dir: row.get("strict_agents_dir")?,
        job_dir: path("job_dir")?,
        nonce: row.get("nonce")?,
        resumes: row.get("resumes")?,
        resumed_by: row.get("resumed_by")?,
    })
}
