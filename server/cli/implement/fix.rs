//! Carries out `convene review --fix`: an implementation whose task is the findings of the review that has just ended.

use super::{plan, start};
use crate::{
    cli::{Output, check_flags::check_request, client::Client},
    host::Home,
    http::api::implementations::{PreviewImplementation, StartImplementation},
    implement::{ImplementRequest, TaskInput},
    model::{Env, Result},
    reviews::{ReviewRequest, model::Review},
};
use clap::Args;
use std::process::ExitCode;

const HEADING: &str = "With --fix";

#[derive(Args)]
pub struct FixFlags {
    /// Who writes the fix; each name is one attempt [default: one installed vendor]
    #[arg(long = "fix-with", value_name = "A,B", value_delimiter = ',', requires = "fix", help_heading = HEADING)]
    authors: Option<Vec<String>>,
    /// Check the fix with this shell command [default: the project's check]
    #[arg(long, value_name = "CMD", requires = "fix", help_heading = HEADING)]
    check: Option<String>,
    /// Fix without a check; the outcome then says "not checked"
    #[arg(long, conflicts_with = "check", requires = "fix", help_heading = HEADING)]
    no_check: bool,
    /// If the fix is ready, merge it into your checkout
    #[arg(long, requires = "fix", help_heading = HEADING)]
    apply: bool,
}

/// A fix that is known to be able to start, once its review has findings.
pub struct Fix(ImplementRequest);

impl FixFlags {
    /// Refuses a fix that could not start, and says what it can spend, before its review is paid for.
    pub async fn prepare(&self, client: &Client, review: &ReviewRequest, env: &Env) -> Result<Fix> {
        let mut request = ImplementRequest {
            cwd: review.selection.cwd.clone(),
            task: TaskInput { text: Some("Fix the findings".to_owned()), ..TaskInput::default() },
            authors: start::names("--fix-with", self.authors.as_deref())?,
            reviewers: review.reviewers.clone(),
            check: check_request(self.check.clone(), None)?,
            skips_check: self.no_check,
            ..ImplementRequest::default()
        };
        request.delivery.applies = self.apply;
        let call = PreviewImplementation { request, env: env.clone() };
        let run = client.call(&call).await?.run;
        let authors: Vec<&str> = run.config.authors.iter().map(|author| author.name()).collect();
        plan::say(&format!(
            "What the review finds goes to {}, for at most {} more.",
            authors.join(" and "),
            run.budget.line()
        ));
        Ok(Fix(call.request))
    }
}

impl Fix {
    pub async fn run(
        self,
        client: &Client,
        review: &Review,
        env: Env,
        home: &Home,
        output: &Output,
    ) -> Result<ExitCode> {
        let task = TaskInput { review: Some(review.id.to_string()), ..TaskInput::default() };
        let request = ImplementRequest { task, fail_on: Some(review.config.fail_on), ..self.0 };
        output.note("");
        start::start(client, StartImplementation { request, env }, false, home, output).await
    }
}
