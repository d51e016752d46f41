//! The call that posts a review on a pull request.

use super::{Call, CallRouter, Route, Sender, runs};
use crate::{
    http::App,
    model::{Env, Result},
    reviews::{
        ReviewWorkflow,
        github::{self, PostOptions, Posted},
        model::FailOn,
    },
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<PostReview>()
}

#[derive(Serialize, Deserialize)]
pub struct PostReview {
    pub id: String,
    pub options: PostOptions,
    /// The threshold for the posted verdict, if it is not the review's own.
    pub fail_on: Option<FailOn>,
    pub env: Env,
}

impl Call for PostReview {
    const ROUTE: Route = Route::Post("/reviews/post");
    type Response = Posted;

    async fn handle(self, app: App, sender: Sender) -> Result<Posted> {
        sender.must_be_owner("post a review")?;
        let mut review = runs::read::<ReviewWorkflow>(&app, &sender, &self.id).await?;
        review.config.fail_on = self.fail_on.unwrap_or(review.config.fail_on);
        let env = sender.caller(&app, &review.project, self.env).env;
        github::post(&review, self.options, &env).await
    }
}
