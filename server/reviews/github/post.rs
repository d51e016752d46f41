//! Posts a review on its pull request, once, and only if that still holds the code that was reviewed.

use super::{
    draft::{Draft, NewReview, Sources},
    hunks::PullFile,
    marker::Marker,
    overview::Overview,
    pull_request::PullRequest,
};
use crate::{
    host::{KeyedMutex, git, github::Redactor},
    model::{Env, Error, ErrorKind, Result, text},
    reviews::{
        change::{Change, Selection, Target},
        freeze::BASE_FOLDER,
        model::Review,
        summary::Summary,
    },
    runs::RunState,
};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, sync::LazyLock};

/// Posts to one pull request take turns, so that each sees what the last has posted.
static POSTING: LazyLock<KeyedMutex<()>> = LazyLock::new(KeyedMutex::default);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PostOptions {
    /// Without a number, the pull request is the review's own, or that of its branch.
    pub pr: Option<u64>,
    pub is_dry_run: bool,
}

/// What a post did, or what a dry run would do.
#[derive(Serialize, Deserialize)]
pub struct Posted {
    /// As in `acme/shop#12`.
    pub pull_request: String,
    pub number: u64,
    /// The page of the posted review, or else of the pull request.
    pub url: String,
    pub took_effect: bool,
    #[serde(flatten)]
    pub draft: Draft,
    pub warnings: Vec<String>,
}

/// A review or an inline comment that is on a pull request.
#[derive(Deserialize)]
struct Comment {
    /// An account that was deleted is null.
    user: Option<User>,
    body: Option<String>,
    /// Only a review has a state.
    state: Option<String>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

/// Only the owner may ask for this.
pub async fn post(review: &Review, options: PostOptions, env: &Env) -> Result<Posted> {
    if review.state == RunState::Running {
        return Err(Error::conflict("The review is still running.").hint("Post it once it has ended."));
    }
    let change = &review.config.change;
    let pull = find_pull_request(&review.config.selection, change, options.pr, env).await?;
    let _turn = POSTING.take(&pull.address.url).await;
    let (files, markers) = tokio::try_join!(pull.list::<PullFile>("files"), own_markers(&pull))?;
    // The files are those of the latest head, so the head is checked after they are read.
    let pull = PullRequest::at(pull.gh, pull.address).await?;
    check_head(&pull, change).await?;

    let summary = Summary::of(review);
    let folders = checkouts(review);
    let sources = Sources {
        commit: pull.head(),
        overview: &Overview::of(&summary, pull.head(), &files),
        findings: &summary.findings,
        files: &files,
        markers: &markers,
        redactor: &Redactor::new(env, folders.iter().map(PathBuf::as_path)),
    };
    let mut posted = Posted {
        pull_request: pull.label(),
        number: pull.address.number,
        url: pull.address.url.clone(),
        took_effect: false,
        draft: sources.compose(),
        warnings: Vec::new(),
    };
    if options.is_dry_run {
        return Ok(posted);
    }
    while let Some(new) = &posted.draft.review {
        match create(&pull, new).await {
            Ok(id) => {
                posted.url += &format!("#pullrequestreview-{id}");
                posted.took_effect = true;
                break;
            }
            // GitHub has limits that its list of files does not show. A review that it refuses leaves nothing behind.
            Err(error) if error.kind == ErrorKind::Validation && !new.comments.is_empty() => {
                check_head(&PullRequest::at(pull.gh.clone(), pull.address.clone()).await?, change).await?;
                posted.warnings.push(format!("The findings are in the review's body, not inline. {}", error.message));
                posted.draft = Sources { files: &[], ..sources }.compose();
            }
            Err(error) if matches!(error.kind, ErrorKind::Timeout | ErrorKind::ProviderError) => {
                return Err(error.hint("The review may have arrived all the same. Posting again repeats nothing."));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(posted)
}

/// Whether the review is of a kind that can be posted, and has ended.
pub fn can_post(review: &Review) -> bool {
    review.state != RunState::Running && is_of_commits(&review.config.selection.target)
}

/// Refuses a review that could not be posted afterwards. Whether a token may write is known only by writing.
pub async fn check_can_post(selection: &Selection, change: &Change, env: &Env) -> Result<()> {
    let pull = find_pull_request(selection, change, None, env).await?;
    check_head(&pull, change).await?;
    own_markers(&pull).await.map(drop)
}

fn is_of_commits(target: &Target) -> bool {
    !matches!(target, Target::Document(_) | Target::Patch)
}

async fn find_pull_request(selection: &Selection, change: &Change, pr: Option<u64>, env: &Env) -> Result<PullRequest> {
    if !is_of_commits(&selection.target) {
        return Err(Error::invalid("A review of a document or of a piped diff cannot be posted on a pull request.")
            .hint("Review the pull request itself: `convene review --pr N --post`."));
    }
    let cwd = &selection.cwd;
    match (pr, &selection.target) {
        (Some(number), _) | (None, &Target::PullRequest(number)) => PullRequest::numbered(cwd, number, env).await,
        (None, target) => {
            // A job's change is named after its worktree, and reaches a pull request through the user's own branch.
            let branch = if matches!(target, Target::Job(_)) { None } else { change.branch.as_deref() };
            PullRequest::of_branch(cwd, branch, change.head.as_deref(), env).await
        }
    }
}

/// Uncommitted work may have been committed and pushed since, so it is compared by its files.
async fn check_head(pull: &PullRequest, change: &Change) -> Result<()> {
    #[derive(Deserialize)]
    struct Commit {
        tree: Tree,
    }
    #[derive(Deserialize)]
    struct Tree {
        sha: String,
    }

    let head = pull.head();
    let label = pull.label();
    let error = if change.is_uncommitted {
        let path = format!("repos/{}/git/commits/{head}", pull.address.repository);
        if pull.gh.get::<Commit>(&pull.address.host, &path).await?.tree.sha == change.head_tree {
            return Ok(());
        }
        Error::conflict(format!("The review includes uncommitted work, and {label} does not have those very files."))
            .hint("Commit and push all of that work first.")
    } else {
        let reviewed = change.head.as_deref().unwrap_or_default();
        if reviewed == head {
            return Ok(());
        }
        Error::conflict(format!(
            "The head of {label} has moved or differs: it is {head:.7}, and the review is of {reviewed:.7}."
        ))
        .hint("If you have commits to push, push them first.")
    };
    let number = pull.address.number;
    Err(error.hint(format!("To review the pull request as it is now: `convene review --pr {number} --post`.")))
}

/// The markers in the user's own comments. Anyone else could write one to keep a finding from being posted.
async fn own_markers(pull: &PullRequest) -> Result<Vec<Marker>> {
    let (login, reviews, comments) =
        tokio::try_join!(own_login(pull), pull.list::<Comment>("reviews"), pull.list::<Comment>("comments"))?;
    // GraphQL may name an app without the suffix that it has here.
    let is_own = |user: &User| user.login == login || user.login.strip_suffix("[bot]") == Some(&login);
    let mut markers = Vec::new();
    for comment in reviews.iter().chain(&comments).filter(|comment| comment.user.as_ref().is_some_and(is_own)) {
        if comment.state.as_deref() == Some("PENDING") {
            let message =
                format!("You have a pending review on {}, and GitHub allows no other beside it.", pull.label());
            return Err(Error::conflict(message).hint(format!("Submit or discard it at {}/files.", pull.address.url)));
        }
        markers.extend(Marker::read(comment.body.as_deref().unwrap_or_default()));
    }
    Ok(markers)
}

/// This asks through GraphQL, because REST refuses to say whose the token of a GitHub Actions job is.
async fn own_login(pull: &PullRequest) -> Result<String> {
    #[derive(Deserialize)]
    struct Answer {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        viewer: User,
    }

    let query = br#"{"query": "query { viewer { login } }"}"#;
    Ok(pull.gh.post::<Answer>(&pull.address.host, "graphql", query).await?.data.viewer.login)
}

/// Creates the review, and returns its id.
async fn create(pull: &PullRequest, review: &NewReview) -> Result<u64> {
    #[derive(Deserialize)]
    struct Created {
        id: u64,
    }

    let path = format!("{}/reviews", pull.address.api_path());
    let body = serde_json::to_vec(review).map_err(Error::internal)?;
    Ok(pull.gh.post::<Created>(&pull.address.host, &path, &body).await?.id)
}

/// The folders in which the user and the reviewers had the code.
fn checkouts(review: &Review) -> Vec<PathBuf> {
    let cwd = &review.config.selection.cwd;
    let mut folders = vec![git::checkout(cwd).unwrap_or(cwd).to_owned()];
    for turn in review.turns() {
        if !folders.contains(&turn.receipt.cwd) {
            folders.extend([turn.receipt.cwd.clone(), turn.receipt.cwd.join(BASE_FOLDER)]);
        }
    }
    folders
}

impl Posted {
    /// Says what was done, as in `Posted to acme/shop#12: 2 inline comments, 1 finding in the body.`
    pub fn sentence(&self) -> String {
        let Draft { review, in_body, already_posted, left_over } = &self.draft;
        let Some(review) = review else {
            return format!("Nothing new to post: {} already has this review.", self.pull_request);
        };
        let mut parts = Vec::new();
        if !review.comments.is_empty() {
            parts.push(text::count(review.comments.len(), "inline comment"));
        }
        if *in_body > 0 {
            parts.push(format!("{} in the body", text::count(*in_body, "finding")));
        }
        if parts.is_empty() {
            parts.push("the verdict".to_owned());
        }
        let verb = if self.took_effect { "Posted" } else { "Would post" };
        let mut sentence = format!("{verb} to {}: {}.", self.pull_request, parts.join(", "));
        if *already_posted > 0 {
            sentence += &format!(" It already had {}.", text::count(*already_posted, "finding"));
        }
        if *left_over > 0 {
            sentence += &format!(" {} did not fit; post again to add more.", text::count(*left_over, "finding"));
        }
        sentence
    }
}
