//! Serves a review's page and its exports, and handles the owner's forms on that page.

use super::{Frame, PageQuery, Subject, Workspace, download, go_to};
use crate::{
    flows,
    host::off_thread,
    http::{
        App,
        access::Reader,
        extract::{InReview, Query},
        form::{self, Form, KeyedForm},
        routing::{get, post},
        view::{self, ReviewSnapshot, WholeReview},
    },
    model::{Error, Result, id::ProjectId},
    reviews::{
        ReviewCommand, ReviewRequest, ReviewWorkflow,
        change::Target,
        freeze,
        github::{self, PostOptions},
        json, markdown,
        model::{FindingId, Review},
        sarif,
        summary::Summary,
    },
    runs::Handled,
    store::Db,
};
use askama::Template;
use axum::{
    Json, Router,
    extract::{Path, State},
    response::{Html, Redirect, Response},
};
use serde::Deserialize;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/reviews/{review}", get(page))
        .route("/reviews/{review}/export", get(export))
        .route("/reviews/{review}/changed", get(changed))
        .route("/reviews/{review}/cancel", post(cancel))
        .route("/reviews/{review}/resume", post(resume))
        .route("/reviews/{review}/dismiss", post(dismiss))
        .route("/reviews/{review}/restore", post(restore))
        .route("/reviews/{review}/discuss", post(discuss))
        .route("/reviews/{review}/again", post(again))
        .route("/reviews/{review}/post", post(post_to_github))
}

#[derive(Template)]
#[template(path = "pages/review.html")]
struct ReviewPage<'a> {
    frame: Frame,
    snapshot: &'a ReviewSnapshot,
    whole: WholeReview,
    news: News,
    /// It is `None` unless the reader has asked, since finding out would hold up the page.
    has_changed: Option<bool>,
}

/// What the form that led to the page has to tell. It holds no text, so that a link cannot put words on the page.
#[derive(Default, Deserialize)]
#[serde(default)]
struct News {
    /// A review was asked for, and this one was given at no cost.
    repeated: bool,
    /// The pull request that the review has just been posted to, or that had all of it already.
    posted: Option<u64>,
    posted_before: Option<u64>,
    /// A browser without JavaScript asks whether the code has changed.
    check: bool,
}

async fn page(
    State(app): State<App>,
    reader: Reader,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
    Query(news): Query<News>,
) -> Result<Html<String>> {
    let shared = app.clone();
    let read = move |db: &Db| {
        let snapshot = ReviewSnapshot::read(&shared, &reader, db, &id)?;
        let Review { id, project, config, .. } = &snapshot.review;
        let workspace = Workspace::near(db.project(project)?, &config.selection.cwd);
        Ok((Frame::read_as(&reader, db, workspace, Subject::of_run::<ReviewWorkflow>(id), &query)?, snapshot))
    };
    let (frame, snapshot) = app.store.read(read).await?;
    let mut has_changed = None;
    if news.check && snapshot.context.is_owner {
        has_changed = Some(has_changed_since(&app, &snapshot.review).await?);
    }
    let render =
        move || view::render(&ReviewPage { frame, whole: snapshot.whole()?, snapshot: &snapshot, news, has_changed });
    off_thread(render).await.map(Html)
}

/// Tells the page's script whether the code has changed since the review.
async fn changed(State(app): State<App>, InReview(review): InReview) -> Result<Json<bool>> {
    has_changed_since(&app, &review).await.map(Json)
}

async fn has_changed_since(app: &App, review: &Review) -> Result<bool> {
    let config = &review.config;
    freeze::has_changed_since(&app.runs, &config.selection, &config.change, &app.env_of(&review.project)).await
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Markdown,
    Json,
    Sarif,
}

#[derive(Deserialize)]
struct Exporting {
    #[serde(default)]
    format: Format,
}

async fn export(
    State(app): State<App>,
    InReview(review): InReview,
    Query(Exporting { format }): Query<Exporting>,
) -> Result<Response> {
    let summary = Summary::of(&review);
    let url = app.runs.url(&review);
    let (extension, media_type, document) = match format {
        Format::Markdown => ("md", "text/markdown", Ok(markdown::render(&summary, &url))),
        Format::Json => ("json", "application/json", serde_json::to_string_pretty(&json::document(&summary, &url))),
        Format::Sarif => ("sarif", "application/sarif+json", serde_json::to_string_pretty(&sarif::log(&summary, &url))),
    };
    Ok(download(&format!("{}.{extension}", review.id), media_type, document.map_err(Error::internal)?))
}

async fn cancel(State(app): State<App>, InReview(review): InReview) -> Result<Redirect> {
    app.runs.cancel(&review.id, None).await?;
    Ok(go_to(&app, &review.path()))
}

async fn resume(State(app): State<App>, InReview(review): InReview) -> Result<Redirect> {
    send(&app, &review, ReviewCommand::Resume).await?;
    Ok(go_to(&app, &review.path()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FindingForm {
    finding: String,
    reason: String,
}

async fn dismiss(
    State(app): State<App>,
    InReview(review): InReview,
    Form(form): Form<FindingForm>,
) -> Result<Redirect> {
    send(&app, &review, ReviewCommand::Dismiss { finding: form.finding.clone(), reason: form.reason }).await?;
    Ok(to_finding(&app, &review, &form.finding))
}

async fn restore(
    State(app): State<App>,
    InReview(review): InReview,
    Form(form): Form<FindingForm>,
) -> Result<Redirect> {
    send(&app, &review, ReviewCommand::Restore { finding: form.finding.clone() }).await?;
    Ok(to_finding(&app, &review, &form.finding))
}

async fn discuss(
    State(app): State<App>,
    InReview(review): InReview,
    Form(form): Form<FindingForm>,
) -> Result<Redirect> {
    let caller = app.owner_in(&review.project);
    let room = flows::discuss_finding(&app.rooms, &app.runs, &review, &form.finding, &caller).await?;
    Ok(go_to(&app, &format!("/rooms/{}", room.id)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AgainForm {
    #[serde(deserialize_with = "form::checked")]
    fresh: bool,
}

async fn again(
    State(app): State<App>,
    InReview(review): InReview,
    KeyedForm { form, request_id }: KeyedForm<AgainForm>,
) -> Result<Redirect> {
    if review.config.selection.target == Target::Patch {
        return Err(Error::invalid("This review was given a diff, which cannot be worked out again.")
            .hint("Pipe the new diff to `convene review -`."));
    }
    start(&app, &review.project, ReviewRequest { is_fresh: form.fresh, ..ReviewRequest::again(&review) }, request_id)
        .await
}

/// Starts a review for the owner, and leads to its page, which says so if an earlier review was given instead.
pub(super) async fn start(
    app: &App,
    project: &ProjectId,
    request: ReviewRequest,
    request_key: Option<String>,
) -> Result<Redirect> {
    let request = ReviewRequest { host: Some("browser".into()), request_key, ..request };
    let Handled { run, took_effect } = request.start(&app.runs, app.owner_in(project)).await?;
    let is_repeated = !took_effect && run.state.has_ended();
    Ok(go_to(app, &format!("{}{}", run.path(), if is_repeated { "?repeated=true" } else { "" })))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PostForm {
    #[serde(deserialize_with = "form::trimmed")]
    pr: Option<String>,
}

async fn post_to_github(
    State(app): State<App>,
    InReview(review): InReview,
    Form(form): Form<PostForm>,
) -> Result<Redirect> {
    let options = PostOptions { pr: form.pr.as_deref().map(pull_request).transpose()?, ..PostOptions::default() };
    let posted = github::post(&review, options, &app.env_of(&review.project)).await?;
    let news = if posted.took_effect { "posted" } else { "posted_before" };
    Ok(go_to(&app, &format!("{}?{news}={}", review.path(), posted.number)))
}

/// Reads the number of a pull request, as in `12` or `#12`.
pub(super) fn pull_request(typed: &str) -> Result<u64> {
    let number = typed.trim().trim_start_matches('#').parse();
    number.map_err(|_| Error::invalid("Give the pull request's number, such as `12`."))
}

async fn send(app: &App, review: &Review, command: ReviewCommand) -> Result<()> {
    app.runs.command::<ReviewWorkflow>(&review.id, command, app.owner_in(&review.project)).await.map(drop)
}

fn to_finding(app: &App, review: &Review, typed: &str) -> Redirect {
    let fragment = FindingId::parse(typed).map(|id| format!("#{id}")).unwrap_or_default();
    go_to(app, &format!("{}{fragment}", review.path()))
}
