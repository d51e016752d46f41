//! Writes the prompt of an agent that takes a job over: the task, what was done, and what is left.

use super::{Jobs, briefing, model::Job};
use crate::{
    model::{Env, Result, text},
    store::Db,
};

const STEPS_LISTED: usize = 60;
/// This many characters are passed on of an agent's last words, and of a field of its report.
const WORDS_LIMIT: usize = 4000;

/// A job and the jobs that it continues.
pub(super) struct History {
    /// Oldest first.
    pub jobs: Vec<Job>,
    task: String,
    /// The steering and the messages of resumes, oldest first.
    instructions: Vec<String>,
}

impl Jobs {
    /// The prompt with which any agent can go on with `job` in a new session. `message` is what the owner adds.
    pub async fn hand_over_prompt(&self, job: &Job, message: Option<&str>, env: &Env) -> Result<String> {
        let last = job.clone();
        let History { jobs, task, mut instructions } = self.store.read(move |db| History::read(db, last)).await?;
        instructions.extend(message.map(String::from));
        instructions.retain(|instruction| !instruction.trim().is_empty());
        let opening =
            "You are taking over a task from another agent, in the same folder. Check what is done, and finish it.";
        let mut parts = vec![opening.to_owned(), format!("## The task\n\n{task}")];
        let mut add = |heading: &str, paragraphs: Vec<String>| {
            if !paragraphs.is_empty() {
                parts.push(format!("## {heading}\n\n{}", paragraphs.join("\n\n")));
            }
        };
        add("The work so far", Vec::from_iter(self.work_so_far(&jobs, env).await?));
        add("The earlier agent's own account, which nobody has checked", account(&jobs));
        add("What is left", what_is_left(job));
        add("What the user has said since the task, oldest first", instructions);
        Ok(parts.join("\n\n"))
    }

    async fn work_so_far(&self, jobs: &[Job], env: &Env) -> Result<Option<String>> {
        let (Some(first), Some(last)) = (jobs.first(), jobs.last()) else { return Ok(None) };
        match (&last.worktree, &first.first.receipt.git_head) {
            (Some(worktree), _) if worktree.discarded.is_none() => self.describe_changes(worktree, env).await.map(Some),
            (None, Some(base)) if jobs.iter().any(Job::could_write) => {
                briefing::describe_checkout(&last.spec.cwd, base, env).await.map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl History {
    pub fn read(db: &Db, last: Job) -> Result<Self> {
        let mut jobs = vec![last];
        while let Some(earlier) = predecessor(db, &jobs[0])?
            && jobs.iter().all(|job| job.id != earlier.id)
        {
            jobs.insert(0, earlier);
        }
        let mut instructions = Vec::new();
        for (position, job) in jobs.iter().enumerate() {
            match &job.spec.resume_message {
                _ if position == 0 => {}
                Some(message) => instructions.push(message.clone()),
                None => instructions.push(db.prompt_of(&job.id)?),
            }
            instructions.extend(db.steering(&job.id)?.into_iter().map(|message| message.text));
        }
        Ok(Self { task: db.prompt_of(&jobs[0].id)?, jobs, instructions })
    }
}

/// The job that this one resumes, or else the one that began the session which it was dispatched into.
fn predecessor(db: &Db, job: &Job) -> Result<Option<Job>> {
    let turn = match (&job.resumes, &job.spec.resume) {
        (Some(earlier), _) => Some(earlier.clone()),
        (None, Some(session)) => db.first_turn_in_session(session)?.map(|turn| turn.id),
        (None, None) => None,
    };
    turn.map_or(Ok(None), |turn| db.job_of_turn(&turn))
}

/// The latest steps that the agents took, and their last words.
fn account(jobs: &[Job]) -> Vec<String> {
    let mut steps = Vec::new();
    let mut last_words = "";
    for turn in jobs.iter().flat_map(Job::attempts) {
        for step in &turn.progress.steps {
            steps.push(format!("- {} {}", step.verb(false), text::label(Some(&step.subject), 200).unwrap_or_default()));
        }
        if !turn.progress.text.trim().is_empty() {
            last_words = text::tail(&turn.progress.text, WORDS_LIMIT);
        }
    }
    let mut paragraphs = Vec::new();
    if !steps.is_empty() {
        let latest = steps[steps.len().saturating_sub(STEPS_LISTED)..].join("\n");
        paragraphs.push(format!("Its latest steps:\n\n{}", text::quoted(&latest).trim_end()));
    }
    if !last_words.is_empty() {
        paragraphs.push(format!("Its last words:\n\n{}", text::quoted(last_words).trim_end()));
    }
    paragraphs
}

fn what_is_left(job: &Job) -> Vec<String> {
    let mut paragraphs = briefing::setbacks(job);
    if let Some(follow_up) = job.envelope().report().and_then(|report| report.get("follow_up"))
        && !["", "none"].contains(&&*follow_up.trim_end_matches('.').to_lowercase())
    {
        let quote = text::quoted(&text::head(follow_up, WORDS_LIMIT));
        paragraphs.push(format!("The earlier agent says that this remains:\n\n{}", quote.trim_end()));
    }
    paragraphs
}
