//! The form that starts a review, and the list of a project's reviews.

use super::{
    Frame, PageQuery, Subject, Workspace,
    choices::{self, Choices},
    review,
};
use crate::{
    host::{git, off_thread},
    http::{
        App,
        extract::Query,
        form::{self, KeyedForm},
        view,
    },
    jobs::model::Job,
    model::{Error, Result},
    reviews::{
        ReviewRequest, ReviewWorkflow,
        change::{Selection, Target},
        model::MOST_VERIFIERS,
    },
    runs::Workflow,
    store::{Db, Listed},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

/// How many reviewers are ticked at first.
const SUGGESTED: usize = 3;

#[derive(Template)]
#[template(path = "pages/review-form.html")]
struct ReviewFormPage {
    frame: Frame,
    agents: Choices,
    chosen: Vec<String>,
    branch: Option<String>,
    /// The job whose changes are to be reviewed, if the form was opened from its page.
    job: Option<Job>,
    reviews: Vec<Listed>,
}

#[derive(Deserialize)]
pub struct Origin {
    job: Option<String>,
}

impl ReviewFormPage {
    fn turns(&self) -> String {
        view::turns_in_words(self.chosen.len(), self.chosen.len().min(MOST_VERIFIERS))
    }
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(origin): Query<Origin>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let job = origin.job.map(|id| db.job(&id)).transpose()?;
        let reviews = db.listing(Some(&workspace.project.id), Some(ReviewWorkflow::KIND.name), u32::MAX)?;
        Ok((Frame::read(&shared, db, workspace, Subject::Other, &query)?, job, reviews))
    };
    let (frame, job, reviews) = app.store.read(read).await?;
    let render = off_thread(move || {
        let (roster, env) = choices::roster_at(&app, &frame.workspace)?;
        let agents = Choices::of(&roster, &env, &app.home);
        let chosen = suggested(&agents, job.as_ref().map(|job| job.first.receipt.backend.as_str()));
        let branch = git::branch(&frame.workspace.folder);
        view::render(&ReviewFormPage { frame, agents, chosen, branch, job, reviews })
    });
    render.await.map(Html)
}

/// The installed CLIs, or without any, the user's own agents. The vendor that wrote the change is suggested only if
/// there is no other.
fn suggested(agents: &Choices, author: Option<&str>) -> Vec<String> {
    let mut usable: Vec<_> = agents.own.iter().filter(|choice| choice.can_only_read()).collect();
    if usable.iter().any(|choice| choice.is_cli) {
        usable.retain(|choice| choice.is_cli);
    }
    if usable.len() > 1 {
        usable.retain(|choice| Some(choice.name.as_str()) != author);
    }
    usable.into_iter().take(SUGGESTED).map(|choice| choice.name.clone()).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReviewForm {
    /// The kind of change. Some kinds need the field of the same name as well.
    target: String,
    base: String,
    commits: String,
    pr: String,
    file: String,
    job: String,
    #[serde(rename = "agent")]
    reviewers: Vec<String>,
    #[serde(deserialize_with = "form::trimmed")]
    focus: Option<String>,
}

impl ReviewForm {
    fn target(&self) -> Result<Target> {
        let required = |typed: &str, what: &str| match typed.trim() {
            "" => Err(Error::invalid(format!("Name the {what}."))),
            typed => Ok(typed.to_owned()),
        };
        Ok(match self.target.as_str() {
            "branch" => Target::Branch,
            "uncommitted" => Target::Uncommitted,
            "staged" => Target::Staged,
            "base" => Target::Base(required(&self.base, "base")?),
            "commits" => Target::Commits(required(&self.commits, "commit or the range")?),
            "pr" => Target::PullRequest(review::pull_request(&self.pr)?),
            "file" => Target::Document(required(&self.file, "document")?.into()),
            "job" => Target::Job(required(&self.job, "job")?),
            _ => return Err(Error::invalid("Choose what to review.")),
        })
    }
}

pub async fn submit(
    State(app): State<App>,
    workspace: Workspace,
    KeyedForm { form, request_id }: KeyedForm<ReviewForm>,
) -> Result<Redirect> {
    if form.reviewers.is_empty() {
        return Err(Error::invalid("Tick at least one reviewer."));
    }
    let selection = Selection { cwd: workspace.folder, target: form.target()?, ..Selection::default() };
    let request = ReviewRequest { selection, reviewers: form.reviewers, focus: form.focus, ..ReviewRequest::default() };
    review::start(&app, &workspace.project.id, request, request_id).await
}
