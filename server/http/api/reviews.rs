//! Calls that start, list and change reviews. Reading and cancelling one are in [`super::runs`].

use super::{
    Call, CallRouter, Route, Sender,
    runs::{self, HandledView, RunName, RunView},
};
use crate::{
    host::git,
    http::App,
    model::{
        Env, Error, Result,
        id::{ProjectId, RunId},
    },
    reviews::{
        Preview, ReviewCommand, ReviewRequest, ReviewWorkflow,
        change::Material,
        freeze,
        model::Review,
        scores::Score,
        store,
        summary::{Summary, Verdict},
    },
    runs::RunState,
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub type ReviewView = RunView<ReviewWorkflow>;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<StartReview>()
        .serve::<PreviewReview>()
        .serve::<ListReviews>()
        .serve::<CommandReview>()
        .serve::<GetReviewMaterial>()
        .serve::<HasChangedSinceReview>()
        .serve::<GetReviewScores>()
}

/// Its response has `took_effect` false if an earlier review is given at no cost.
#[derive(Serialize, Deserialize)]
pub struct StartReview {
    pub request: ReviewRequest,
    pub env: Env,
}

impl Call for StartReview {
    const ROUTE: Route = Route::Post("/reviews/start");
    type Response = HandledView<ReviewWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let caller = sender.caller(&app, &git::project(&self.request.selection.cwd).id, self.env);
        Ok(HandledView::of(&app, self.request.start(&app.runs, caller).await?))
    }
}

#[derive(Serialize, Deserialize)]
pub struct PreviewReview {
    pub request: ReviewRequest,
    pub env: Env,
}

impl Call for PreviewReview {
    const ROUTE: Route = Route::Post("/reviews/preview");
    type Response = Preview;

    async fn handle(self, app: App, sender: Sender) -> Result<Preview> {
        let caller = sender.caller(&app, &git::project(&self.request.selection.cwd).id, self.env);
        self.request.preview(&app.runs, caller).await
    }
}

/// Lists a project's reviews, newest first.
#[derive(Serialize, Deserialize)]
pub struct ListReviews {
    pub project: ProjectId,
    pub limit: u32,
}

#[derive(Serialize, Deserialize)]
pub struct ReviewRow {
    pub review_id: RunId,
    pub url: String,
    pub title: String,
    pub branch: Option<String>,
    pub cwd: PathBuf,
    pub created_ms: i64,
    /// When the review was last asked for, which is later than `created_ms` if it has been repeated.
    pub asked_ms: i64,
    pub state: RunState,
    pub verdict: Option<Verdict>,
    pub headline: String,
}

impl Call for ListReviews {
    const ROUTE: Route = Route::Get("/reviews/list");
    type Response = Vec<ReviewRow>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<ReviewRow>> {
        let read = move |db: &Db| {
            let latest = crate::runs::latest::<ReviewWorkflow>(db, &self.project, self.limit)?;
            latest.iter().map(|run| Review::read(db, &run.id)).collect()
        };
        let reviews: Vec<Review> = app.store.read(read).await?;
        let row = |review: &Review| {
            let summary = Summary::of(review);
            ReviewRow {
                review_id: review.id.clone(),
                url: app.runs.url(review),
                title: review.title.clone(),
                branch: review.config.change.branch.clone(),
                cwd: review.config.selection.cwd.clone(),
                created_ms: review.created_ms,
                asked_ms: review.data.repeated_ms.unwrap_or(review.created_ms),
                state: review.state,
                verdict: summary.verdict,
                headline: summary.headline(),
            }
        };
        Ok(reviews.iter().map(row).collect())
    }
}

/// Resumes a review, or rules on one of its findings.
#[derive(Serialize, Deserialize)]
pub struct CommandReview {
    pub id: String,
    pub command: ReviewCommand,
    pub env: Env,
}

impl Call for CommandReview {
    const ROUTE: Route = Route::Post("/reviews/command");
    type Response = HandledView<ReviewWorkflow>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        let review = runs::read::<ReviewWorkflow>(&app, &sender, &self.id).await?;
        sender.must_be_owner(match self.command {
            ReviewCommand::Resume | ReviewCommand::ResumeAsStep => "resume a review",
            ReviewCommand::Dismiss { .. } | ReviewCommand::Restore { .. } => "dismiss or restore a finding",
            ReviewCommand::Repeat(_) => return Err(Error::invalid("To repeat a review, start it again.")),
        })?;
        let caller = sender.caller(&app, &review.project, self.env);
        Ok(HandledView::of(&app, app.runs.command(&review.id, self.command, caller).await?))
    }
}

/// Reads the diff and the other texts that a review's agents were given.
#[derive(Serialize, Deserialize)]
pub struct GetReviewMaterial {
    pub id: String,
}

impl Call for GetReviewMaterial {
    const ROUTE: Route = Route::Get("/reviews/material");
    type Response = Material;

    async fn handle(self, app: App, sender: Sender) -> Result<Material> {
        let id = RunName::of::<ReviewWorkflow>(&self.id).find(&app, &sender).await?;
        app.store.read(move |db| store::material(db, &Review::read(db, &id)?)).await
    }
}

/// Asks whether the code is no longer what the review saw.
#[derive(Serialize, Deserialize)]
pub struct HasChangedSinceReview {
    pub id: String,
    /// Files that the asking command writes, which are no change.
    pub aside: Vec<PathBuf>,
    pub env: Env,
}

impl Call for HasChangedSinceReview {
    const ROUTE: Route = Route::Get("/reviews/changed");
    type Response = bool;

    async fn handle(self, app: App, sender: Sender) -> Result<bool> {
        let review = runs::read::<ReviewWorkflow>(&app, &sender, &self.id).await?;
        let env = sender.caller(&app, &review.project, self.env).env;
        let mut selection = review.config.selection;
        selection.aside.extend(self.aside);
        freeze::has_changed_since(&app.runs, &selection, &review.config.change, &env).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetReviewScores {
    /// `None` counts the reviews of every project.
    pub project: Option<ProjectId>,
    pub since_ms: i64,
}

impl Call for GetReviewScores {
    const ROUTE: Route = Route::Get("/reviews/scores");
    type Response = Vec<Score>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Score>> {
        app.store.read(move |db| store::scores(db, self.project.as_ref(), self.since_ms)).await
    }
}
