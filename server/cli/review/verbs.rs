//! Carries out the subcommands of `convene review`, which act on reviews that exist already.

use super::{
    Verb, Which,
    printer::{Notes, Printer},
    progress::{self, Role},
    report::one_line,
};
use crate::{
    cli::{Output, client::Client, follow::Follower, must_be_a_person, output, starter},
    host::{self, Home, git},
    http::api::{
        reviews::{CommandReview, GetReviewScores, HasChangedSinceReview, ListReviews, ReviewRow, ReviewView},
        runs::{CancelRun, HandledView, RunName},
    },
    model::{Env, Error, ErrorKind, Result, now_ms, spend::Spend, text},
    reviews::{
        ReviewCommand, ReviewWorkflow, github::PostOptions, json, model::FindingId, scores::Score, summary::Summary,
    },
    runs::RunState,
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

/// How many of the project's reviews are searched for the latest one of this checkout.
const REVIEWS_SEARCHED: u32 = 50;
const DAY_MS: i64 = 86_400_000;

/// A connection to the server, from the folder that the command works in.
pub(super) struct Connection<'a> {
    pub client: Client,
    pub cwd: PathBuf,
    pub home: &'a Home,
    pub printer: &'a Printer,
}

impl Verb {
    pub(super) async fn run(self, cwd: PathBuf, home: &Home, printer: &Printer) -> Result<ExitCode> {
        match self {
            Self::Dismiss { .. } => must_be_a_person("dismiss or restore a finding")?,
            Self::Post { .. } => must_be_a_person("post a review")?,
            _ => {}
        }
        let connection = Connection { client: starter::server_for(home, &cwd).await?, cwd, home, printer };
        match self {
            Self::Show { which, wait, .. } => return connection.show(which, wait).await,
            Self::Resume { which, credit, .. } => return connection.resume(which, credit.env()).await,
            Self::List { limit } => connection.list(limit).await?,
            Self::Cancel(which) => connection.cancel(which).await?,
            Self::Dismiss { which, finding, reason, .. } => connection.dismiss(which, finding, reason).await?,
            Self::Post { which, pr, dry_run } => {
                connection.post(which, PostOptions { pr, is_dry_run: dry_run }).await?
            }
            Self::Stats { days, all } => connection.stats(days, all).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Connection<'_> {
    async fn show(&self, which: Which, waits: bool) -> Result<ExitCode> {
        let mut view: ReviewView = self.client.run(&self.id_of(which).await?).await?;
        let is_announced = waits && view.run.state == RunState::Running;
        if is_announced {
            progress::announce(&view, Role::Joined);
            view = progress::follow(Follower::new(&self.client, self.home)?, view, Role::Joined).await;
        }
        Ok(self.report(view, is_announced).await)
    }

    async fn resume(&self, which: Which, env: Env) -> Result<ExitCode> {
        let call = CommandReview { id: self.id_of(which).await?, command: ReviewCommand::Resume, env };
        let follower = Follower::new(&self.client, self.home)?;
        let HandledView { view, took_effect } = self.client.call(&call).await?;
        let role = if took_effect { Role::Resumed } else { Role::Joined };
        let is_announced = view.run.state == RunState::Running;
        if is_announced {
            progress::announce(&view, role);
        } else if !took_effect {
            Output::alert(&format!("{} has nothing to ask again, so nobody was called.", view.run.id));
        }
        let view = progress::follow(follower, view, role).await;
        Ok(self.report(view, is_announced).await)
    }

    /// Prints a review that may be older than the code.
    async fn report(&self, view: ReviewView, is_announced: bool) -> ExitCode {
        let aside = self.printer.files();
        let call = HasChangedSinceReview { id: view.run.id.to_string(), aside, env: host::own_env() };
        // A review can still be read when its folder, or the server, has gone.
        let has_changed_since = self.client.call(&call).await.ok();
        self.printer.report(view, Notes { is_announced, is_fixed_next: false, is_repeat: false, has_changed_since })
    }

    async fn cancel(&self, which: Which) -> Result<()> {
        let id = match which.id {
            Some(id) => id,
            None => self.only_open_review().await?,
        };
        let view: ReviewView =
            self.client.call(&CancelRun { run: RunName::of::<ReviewWorkflow>(&id) }).await?.typed()?;
        let review = &view.run;
        self.printer.output().show(&json::document(&Summary::of(review), &view.url), || {
            if review.state == RunState::Cancelled {
                format!("{} is cancelled. `convene review resume {}` goes on with it.", review.id, review.short_id())
            } else {
                format!("{} had ended already.", review.id)
            }
        });
        Ok(())
    }

    /// Without a reason, the finding counts again.
    async fn dismiss(&self, which: Which, finding: String, reason: Option<String>) -> Result<()> {
        let finding_id = FindingId::parse(&finding);
        let is_dismissal = reason.is_some();
        let news = if is_dismissal { "is dismissed" } else { "is not dismissed" };
        let command = match reason {
            Some(reason) => ReviewCommand::Dismiss { finding, reason },
            None => ReviewCommand::Restore { finding },
        };
        let call = CommandReview { id: self.id_of(which).await?, command, env: host::own_env() };
        let view = self.client.call(&call).await?.view;
        if is_dismissal && view.run.config.change.branch.is_none() {
            Output::alert("warning: This review is of no branch, so the dismissal will not carry over to a later one.");
        }
        let summary = Summary::of(&view.run);
        self.printer.output().show(&json::document(&summary, &view.url), || {
            let mut lines = Vec::new();
            if let Some(finding) = summary.findings.iter().find(|finding| Some(finding.id) == finding_id.as_ref()) {
                lines.push(format!("{} of {} {news}: {}", finding.id, view.run.id, one_line(&finding.lead().title)));
            }
            lines.push(summary.headline());
            lines.join("\n")
        });
        Ok(())
    }

    async fn list(&self, limit: u32) -> Result<()> {
        let reviews = self.rows(limit).await?;
        let row = |review: &ReviewRow| {
            let title = text::head(&one_line(&review.title), 60);
            let headline = match review.state {
                RunState::Running | RunState::Finished => review.headline.clone(),
                state => format!("{} ({state})", review.headline),
            };
            vec![review.review_id.to_string(), title, headline]
        };
        self.printer.output().show(&json!({"reviews": reviews}), || {
            if reviews.is_empty() {
                return "This project has no reviews.".to_owned();
            }
            output::table(&reviews.iter().map(row).collect::<Vec<_>>())
        });
        Ok(())
    }

    async fn stats(&self, days: Option<u16>, is_for_all_projects: bool) -> Result<()> {
        let project = if is_for_all_projects { None } else { Some(git::project(&self.cwd).id) };
        let since_ms = days.map_or(0, |days| now_ms() - i64::from(days) * DAY_MS);
        let scores = self.client.call(&GetReviewScores { project, since_ms }).await?;
        let row = |score: &Score| {
            let counts = [score.reviews, score.found, score.found_alone_and_confirmed, score.rejected, score.dismissed];
            let mut cells = vec![score.reviewer.clone()];
            cells.extend(counts.map(|count| count.to_string()));
            cells.extend([score.spend.turns.to_string(), cost(&score.spend)]);
            cells
        };
        self.printer.output().show(&json!({"reviewers": scores}), || {
            if scores.is_empty() {
                return "There are no reviews to count.".to_owned();
            }
            let header = ["Reviewer", "Reviews", "Found", "Alone, confirmed", "Rejected", "Dismissed", "Turns", "Cost"];
            output::table_with_header(&header, scores.iter().map(row))
        });
        Ok(())
    }

    /// The id that was typed, or else that of the review which was last asked for in this checkout. Another worktree's
    /// review is never the default, since its verdict and its findings' ids are about other code.
    pub async fn id_of(&self, which: Which) -> Result<String> {
        if let Some(id) = which.id {
            return Ok(id);
        }
        let latest = self.rows_of_checkout().await?.into_iter().rev().max_by_key(|review| review.asked_ms);
        latest.map(|review| review.review_id.to_string()).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "There is no recent review in this checkout.")
                .hint("`convene review` starts one, and `convene review list` shows the project's.")
        })
    }

    async fn only_open_review(&self) -> Result<String> {
        let mut open = self.rows_of_checkout().await?;
        open.retain(|review| !review.state.has_ended());
        let ids: Vec<&str> = open.iter().map(|review| review.review_id.as_str()).collect();
        match ids[..] {
            [] => Err(Error::new(ErrorKind::NotFound, "No review is running in this checkout.")),
            [id] => Ok(id.to_owned()),
            _ => Err(Error::invalid(format!("Several reviews are running: {}.", ids.join(", "))).hint("Name one.")),
        }
    }

    async fn rows_of_checkout(&self) -> Result<Vec<ReviewRow>> {
        let mut rows = self.rows(REVIEWS_SEARCHED).await?;
        rows.retain(|review| git::checkout(&review.cwd) == git::checkout(&self.cwd));
        Ok(rows)
    }

    async fn rows(&self, limit: u32) -> Result<Vec<ReviewRow>> {
        self.client.call(&ListReviews { project: git::project(&self.cwd).id, limit }).await
    }
}

/// The money that was spent, with the turns that are missing from it.
fn cost(spend: &Spend) -> String {
    let mut parts = vec![spend.cost()];
    parts.extend(spend.cost_usd.and(spend.unpriced()));
    parts.extend(spend.covered().map(|covered| format!("subscriptions covered {covered}")));
    parts.join(" · ")
}
