//! Serves an implementation's page, and handles the owner's forms on it.

use super::{Frame, PageQuery, Subject, Workspace, changes, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        access::Reader,
        api::implementations::{self, job_at_rest, must_be_at_rest},
        extract::{InImplementation, Query},
        form::{self, Form},
        routing::{get, post},
        view::{self, ImplementationParts, ImplementationSnapshot, RunSnapshot},
    },
    implement::{
        ImplementCommand, ImplementWorkflow, Resumption,
        attempt::Attempt,
        model::{Implementation, OnLimit},
        rules::{Ending, Status},
        work::ReviewResult,
    },
    jobs::{PublishOptions, model::Job},
    model::{Error, Result, budget::Budget, text},
    reviews::{ReviewCommand, ReviewWorkflow},
    runs::RunState,
    runtime::{Caller, credit},
    store::Db,
};
use askama::Template;
use axum::{
    Router,
    extract::{Path, State},
    response::{Html, Redirect},
};
use serde::Deserialize;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/implementations/{run}", get(page))
        .route("/implementations/{run}/cancel", post(cancel))
        .route("/implementations/{run}/resume", post(resume))
        .route("/implementations/{run}/steer", post(steer))
        .route("/implementations/{run}/pick", post(pick))
        .route("/implementations/{run}/apply", post(apply))
        .route("/implementations/{run}/pull-request", post(publish))
        .route("/implementations/{run}/discard", post(discard))
}

#[derive(Template)]
#[template(path = "pages/implementation.html")]
struct ImplementationPage<'a> {
    frame: Frame,
    snapshot: &'a ImplementationSnapshot,
    parts: ImplementationParts,
    diffs: Vec<String>,
}

async fn page(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let snapshot = ImplementationSnapshot::read(&shared, &reader, db, &id)?;
        let Implementation { id, project, config, .. } = &snapshot.run;
        let workspace = Workspace::near(db.project(project)?, &config.cwd);
        Ok((Frame::read_as(&reader, db, workspace, Subject::of_run::<ImplementWorkflow>(id), &query)?, snapshot))
    };
    let (frame, snapshot) = app.store.read(read).await?;
    let mut diffs = Vec::new();
    for source in snapshot.diffs() {
        diffs.push(source.render(&app).await?);
    }
    let render = move || {
        view::render(&ImplementationPage { frame, parts: snapshot.render_parts()?, snapshot: &snapshot, diffs })
    };
    off_thread(render).await.map(Html)
}

async fn cancel(State(app): State<App>, InImplementation(run): InImplementation) -> Result<Redirect> {
    stop(&app, &run).await?;
    Ok(go_to(&app, &run.path()))
}

/// Ends a run that is open, and takes one that a crash cut off out of Waiting for you.
async fn stop(app: &App, run: &Implementation) -> Result<()> {
    if run.state == RunState::Interrupted {
        send(app, run, ImplementCommand::GiveUp).await.map(drop)
    } else if run.state.has_ended() {
        Ok(())
    } else {
        app.runs.cancel(&run.id, None).await
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResumeForm {
    #[serde(deserialize_with = "form::trimmed")]
    attempt: Option<String>,
    choice: ResumeChoice,
    /// The review whose disputed findings the page showed.
    review: String,
    #[serde(deserialize_with = "form::trimmed")]
    turns: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    usd: Option<String>,
}

/// The button that was pressed.
#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ResumeChoice {
    #[default]
    Again,
    Wait,
    Switch,
    Credit,
    Network,
    /// The owner sides with the reviewer in a dispute.
    Reviewer,
    Author,
}

async fn resume(
    State(app): State<App>,
    InImplementation(run): InImplementation,
    Form(form): Form<ResumeForm>,
) -> Result<Redirect> {
    let mut caller = app.owner_in(&run.project);
    let mut resumption = Resumption { attempt: form.attempt, ..Resumption::default() };
    resumption.limits.budget = Budget::default().with(form.turns.as_deref(), form.usd.as_deref())?;
    match form.choice {
        ResumeChoice::Again => {}
        ResumeChoice::Wait => resumption.limits.on_limit = Some(OnLimit::Wait),
        ResumeChoice::Switch => resumption.limits.on_limit = Some(OnLimit::Switch),
        ResumeChoice::Credit => credit::allow(&mut caller.env),
        ResumeChoice::Network => resumption.consent.setup_network = true,
        ResumeChoice::Reviewer => {
            let dispute = Dispute::of(&run, &form.review)?;
            let steer =
                ImplementCommand::Steer { text: dispute.order_to_fix(), attempt: Some(dispute.attempt_number()) };
            return send_as(&app, &run, steer, caller).await;
        }
        ResumeChoice::Author => {
            let dispute = Dispute::of(&run, &form.review)?;
            for dismissal in dispute.dismissals() {
                app.runs.command::<ReviewWorkflow>(&dispute.review.id, dismissal, caller.clone()).await?;
            }
            resumption.attempt = Some(dispute.attempt_number());
        }
    }
    send_as(&app, &run, ImplementCommand::Resume(resumption), caller).await
}

/// The blocking findings of an attempt's latest review, all of which its author disputes.
struct Dispute<'a> {
    attempt: Attempt<'a>,
    review: &'a ReviewResult,
}

impl<'a> Dispute<'a> {
    fn of(run: &'a Implementation, review_id: &str) -> Result<Self> {
        for attempt in run.attempts() {
            if attempt.status() == Status::Ended(Ending::Disputed)
                && let Some(review) = attempt.latest_review()
                && review.id.as_str() == review_id
            {
                return Ok(Self { attempt, review });
            }
        }
        Err(Error::conflict("That dispute has been settled already."))
    }

    fn attempt_number(&self) -> String {
        (self.attempt.index + 1).to_string()
    }

    /// The findings are quoted, so that the reviewer's words do not pass for the owner's.
    fn order_to_fix(&self) -> String {
        let quotes: Vec<String> = self.review.blocking().map(|finding| text::quoted(&finding.title)).collect();
        format!("I side with the reviewer. Fix what you disputed:\n\n{}", quotes.join("\n"))
    }

    fn dismissals(&self) -> Vec<ReviewCommand> {
        let mut commands = Vec::new();
        for finding in self.review.blocking() {
            let objection = text::head(self.attempt.dispute_of(finding).unwrap_or_default(), 800);
            let reason = format!("I side with the author, who said: {objection}");
            commands.push(ReviewCommand::Dismiss { finding: finding.id.to_string(), reason });
        }
        commands
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SteerForm {
    #[serde(deserialize_with = "form::trimmed")]
    attempt: Option<String>,
    message: String,
}

async fn steer(
    State(app): State<App>,
    InImplementation(run): InImplementation,
    Form(form): Form<SteerForm>,
) -> Result<Redirect> {
    send(&app, &run, ImplementCommand::Steer { text: form.message, attempt: form.attempt }).await
}

/// A form about one attempt's work.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AttemptForm {
    attempt: String,
    /// The tree whose diff the page showed.
    tree: String,
    #[serde(deserialize_with = "form::trimmed")]
    base: Option<String>,
    /// The owner agrees to publish their own work with the attempt's.
    #[serde(deserialize_with = "form::checked")]
    confirmed: bool,
}

async fn pick(
    State(app): State<App>,
    InImplementation(run): InImplementation,
    Form(form): Form<AttemptForm>,
) -> Result<Redirect> {
    send(&app, &run, ImplementCommand::Pick { attempt: form.attempt }).await
}

async fn apply(
    State(app): State<App>,
    InImplementation(run): InImplementation,
    Form(form): Form<AttemptForm>,
) -> Result<Redirect> {
    let job = job_with_tree(&app, &run, &form).await?;
    changes::apply_shown(&app, &job, &form.tree).await?;
    send(&app, &run, ImplementCommand::Refresh).await
}

/// Opens a pull request. If the push is held instead, the page then shows why, with a button that confirms it.
async fn publish(
    State(app): State<App>,
    InImplementation(run): InImplementation,
    Form(form): Form<AttemptForm>,
) -> Result<Redirect> {
    job_with_tree(&app, &run, &form).await?;
    let options = PublishOptions { tree: Some(form.tree), base: form.base, is_confirmed: form.confirmed };
    implementations::publish(&app, &run, &form.attempt, options, &app.env_of(&run.project)).await?;
    send(&app, &run, ImplementCommand::Refresh).await
}

async fn discard(State(app): State<App>, InImplementation(run): InImplementation) -> Result<Redirect> {
    must_be_at_rest(&run)?;
    stop(&app, &run).await?;
    for index in 0..run.config.authors.len() {
        if run.attempt(index).latest_job().is_some() {
            let job = job_at_rest(&app, &run, index).await?;
            app.jobs.discard(&job, false, &app.env_of(&run.project)).await?;
        }
    }
    send(&app, &run, ImplementCommand::Refresh).await
}

/// The job of the form's attempt, provided that its worktree still holds the tree that the page showed.
async fn job_with_tree(app: &App, run: &Implementation, form: &AttemptForm) -> Result<Job> {
    let job = job_at_rest(app, run, run.find_attempt(&form.attempt)?).await?;
    if app.jobs.diff(&job, &app.env_of(&run.project)).await?.changes.tree == form.tree {
        return Ok(job);
    }
    Err(Error::conflict("Nothing was done: the worktree's files are no longer those of this diff.")
        .hint(format!("`convene implement resume {}` checks and reviews them as they are now.", run.short_id())))
}

async fn send(app: &App, run: &Implementation, command: ImplementCommand) -> Result<Redirect> {
    send_as(app, run, command, app.owner_in(&run.project)).await
}

async fn send_as(app: &App, run: &Implementation, command: ImplementCommand, caller: Caller) -> Result<Redirect> {
    app.runs.command::<ImplementWorkflow>(&run.id, command, caller).await?;
    Ok(go_to(app, &run.path()))
}
