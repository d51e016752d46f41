//! Works out the task from what the caller named: a text, a decision, an issue, or the findings of a review.

use super::model::TaskSource;
use crate::{
    host::{
        git,
        github::{Gh, repository::Repository},
    },
    model::{Env, Error, ErrorKind, Result, text, worktree::Start},
    reviews::{
        change::Target,
        findings::{self, Finding},
        freeze,
        model::Review,
    },
    runs::{RunState, Runs},
    runtime::Caller,
};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The most characters of an issue's text, and of each finding's, that go in a task.
const ISSUE_LIMIT: usize = 50_000;
const FINDING_LIMIT: usize = 2_000;

/// Names a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskInput {
    /// The task itself, or what the caller adds to one of the sources below.
    pub text: Option<String>,
    /// What led to it, such as a room's discussion.
    pub background: Option<String>,
    /// The topic of one of the project's decisions.
    pub decision: Option<String>,
    pub issue: Option<u64>,
    /// A review, as a person typed its id.
    pub review: Option<String>,
    /// The ids of that review's findings to fix. With none, it is all that count.
    pub findings: Vec<String>,
}

#[derive(Default)]
pub struct Task {
    /// Its first line is its title, and the subject of its commit.
    pub text: String,
    pub source: Option<TaskSource>,
    /// The code that the task is about, if it must start from there.
    pub start: Option<Start>,
    pub warnings: Vec<String>,
}

impl TaskInput {
    pub async fn resolve(&self, cwd: &Path, runs: &Runs, caller: &Caller) -> Result<Task> {
        if self.review.is_none() && !self.findings.is_empty() {
            return Err(Error::invalid("--findings needs --from-review."));
        }
        let own_words = self.text.as_deref().map(|words| text::unix_newlines(words.trim()));
        let mut task = match (&self.decision, self.issue, &self.review) {
            (Some(topic), None, None) => of_decision(topic, cwd, runs).await?,
            (None, Some(number), None) => of_issue(number, cwd, &caller.env).await?,
            (None, None, Some(review)) => of_review(review, &self.findings, cwd, runs, &caller.env).await?,
            (None, None, None) => {
                let missing = Error::invalid("The task is missing.")
                    .hint("For example: convene implement \"Retry failed webhooks\"");
                return Ok(Task { text: own_words.ok_or(missing)?, ..Task::default() });
            }
            _ => return Err(Error::invalid("Give at most one of --from-decision, --issue and --from-review.")),
        };
        if let Some(words) = own_words.filter(|words| !words.is_empty()) {
            task.text = format!("{}\n\n{words}", task.text.trim_end());
        }
        Ok(task)
    }
}

async fn of_decision(topic: &str, cwd: &Path, runs: &Runs) -> Result<Task> {
    let project = git::project(cwd).id;
    let id = project.clone();
    let known = runs.store().read(move |db| db.decisions(&id)).await?;
    let in_force = || known.iter().filter(|it| it.current && !it.is_overridden_in(&project, &known));
    let Some(decision) = in_force().find(|it| it.topic.to_lowercase() == topic.trim().to_lowercase()) else {
        let message = format!("This project has no decision on `{}` in force.", text::visible(topic));
        return Err(Error::new(ErrorKind::NotFound, message)
            .suggest(topic, in_force().map(|decision| decision.topic.as_str()))
            .hint("`convene decisions` lists them."));
    };
    Ok(Task {
        text: format!("Carry out the decision on {}\n\n{}", decision.topic, decision.text),
        source: Some(TaskSource::Decision { topic: decision.topic.clone() }),
        ..Task::default()
    })
}

async fn of_issue(number: u64, cwd: &Path, env: &Env) -> Result<Task> {
    let issue = Repository::find(Gh::new(cwd, env)?).await?.issue(number).await?;
    let title = text::label(Some(&issue.title), 200).unwrap_or(format!("Resolve issue {number}"));
    let body = text::head(&text::unix_newlines(issue.body.as_deref().unwrap_or_default()), ISSUE_LIMIT);
    let mut warnings = Vec::new();
    if issue.state != "open" {
        warnings.push(format!("Issue #{number} is closed."));
    }
    Ok(Task {
        text: format!("{title}\n\n{}", text::quoted(&body)),
        source: Some(TaskSource::Issue { number, url: issue.url }),
        start: None,
        warnings,
    })
}

async fn of_review(typed: &str, ids: &[String], cwd: &Path, runs: &Runs, env: &Env) -> Result<Task> {
    let review: Review = runs.find(typed.to_owned()).await?;
    if review.project != git::project(cwd).id {
        let message = format!("That review is of another project, in {}.", review.config.selection.cwd.display());
        return Err(Error::invalid(message).hint("Run the command there."));
    }
    if review.state == RunState::Running {
        return Err(Error::conflict("That review is still running.").hint("Wait for it, or cancel it."));
    }
    let mut chosen: Vec<Finding> = findings::of(&review).into_iter().filter(Finding::counts).collect();
    if !ids.is_empty() {
        chosen = ids.iter().map(|id| findings::named(&review, id)).collect::<Result<_>>()?;
    }
    let title = match &chosen[..] {
        [] => return Err(Error::invalid(format!("{} has no finding to fix.", review.id))),
        [only] => format!("Fix: {}", text::first_line(&only.lead().title)),
        [first, ..] => format!("Fix {} findings: {}, and more", chosen.len(), text::first_line(&first.lead().title)),
    };
    let lead = "A review of this code reports the following. Fix each that is real, and say why if one is not.";
    let mut parts = vec![title, lead.to_owned()];
    parts.extend(chosen.iter().map(describe));

    let selection = &review.config.selection;
    let mut warnings = Vec::new();
    if matches!(selection.target, Target::Job(_) | Target::PullRequest(_) | Target::Patch) {
        warnings
            .push("The branch will hold the reviewed change and its fix. Applying it brings only the fix.".to_owned());
    }
    Ok(Task {
        text: parts.join("\n\n"),
        start: Some(freeze::start_at(runs.home(), selection, &review.config.change, env).await?),
        source: Some(TaskSource::Review(review.id.clone())),
        warnings,
    })
}

fn describe(finding: &Finding) -> String {
    let report = finding.lead();
    let place = finding.place().map(|place| format!(" in {}", place.label())).unwrap_or_default();
    let words = format!("{}\n\n{}", report.title, text::head(&report.body, FINDING_LIMIT));
    format!("A {} finding{place}:\n\n{}", finding.severity(), text::quoted(&words).trim_end())
}
