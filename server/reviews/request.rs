//! Turns a request into a review, and starts it. Every refusal that costs nothing happens here.

use super::{
    ReviewCommand, ReviewWorkflow,
    change::{Material, Note, Selection, Target},
    commands, findings,
    freeze::{self, Frozen, Snapshot},
    github,
    model::{FailOn, PreviousReview, Review, ReviewConfig, ReviewData},
    parts,
    reviewers::{self, Candidates},
    store,
    workflow::Context,
};
use crate::{
    deliberations,
    host::{files, git},
    jobs::SealedJob,
    model::{
        Error, ErrorKind, Result, Tier,
        id::{self, ProjectId, RunId},
        now_ms, text,
    },
    roster::project_config::ReviewDefaults,
    runs::{self, Handled, NewRun, Run, RunState, Runs, Workflow},
    runtime::{Caller, TurnHandle},
    store::Db,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const FOCUS_LIMIT: usize = 8_000;
/// How much of a prompt is kept for what is not the diff.
const BRIEF_BYTES: usize = 64_000;
/// How many of a branch's reviews are searched for one to compare with.
const REVIEWS_SEARCHED: u32 = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewRequest {
    pub selection: Selection,
    /// The diff, if the selection's target is [`Target::Patch`].
    pub patch: Option<String>,
    /// With none, up to three installed vendors are chosen.
    pub reviewers: Vec<String>,
    /// The backend that wrote the change, which is chosen only if there is no other.
    pub author: Option<String>,
    pub focus: Option<String>,
    pub skips_verification: Option<bool>,
    pub fail_on: Option<FailOn>,
    /// The time limit of each turn.
    pub timeout: Option<Duration>,
    /// Whether the project's `[review]` table is left unread. Otherwise it fills the options that are not given.
    pub ignores_project_defaults: bool,
    /// Whether to review again what these reviewers have reviewed before.
    pub is_fresh: bool,
    /// Whether the caller will post the review on its pull request. It is then refused if that could not be done.
    pub will_post: bool,
    /// What the run that asks for the review tells its reviewers, in place of the change's messages. No client can send it.
    #[serde(skip)]
    pub notes: Vec<Note>,
    pub host: Option<String>,
    /// Sending the same key again gives the first review, and starts no other.
    pub request_key: Option<String>,
}

/// What a request would do.
#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub config: ReviewConfig,
    /// The earlier review that would be shown again, at no cost.
    pub repeats: Option<RunId>,
    pub warnings: Vec<String>,
}

/// A request whose change is frozen and whose reviewers are resolved.
struct Prepared {
    config: ReviewConfig,
    material: Material,
    jobs: Vec<SealedJob>,
    /// It has been opened this early only if a reviewer had to be read from it.
    snapshot: Option<Snapshot>,
    warnings: Vec<String>,
}

impl ReviewRequest {
    /// The request that reviews the same selection again, as it is now, with the same reviewers and options.
    pub fn again(review: &Review) -> Self {
        let config = &review.config;
        Self {
            selection: config.selection.clone(),
            reviewers: config.reviewers.iter().map(|reviewer| reviewer.name().to_owned()).collect(),
            focus: config.focus.clone(),
            skips_verification: Some(!config.verifies),
            fail_on: Some(config.fail_on),
            ignores_project_defaults: true,
            timeout: Some(config.timeout),
            ..Self::default()
        }
    }

    /// Starts the review, or gives the earlier one that asked the same. A session on the bridge is mailed the
    /// outcome of a review that it starts.
    pub async fn start(self, runs: &Arc<Runs>, caller: Caller) -> Result<Handled<ReviewWorkflow>> {
        let prepared = Box::pin(self.prepare(runs, &caller)).await?;
        if let Some(earlier) = earlier_review(runs, &prepared.config).await? {
            drop(prepared.snapshot);
            let command = ReviewCommand::Repeat(Box::new(prepared.config));
            let run = runs.command(&earlier.id, command, caller).await?.run;
            return Ok(Handled { run, took_effect: commands::needs_resuming(&earlier) });
        }
        let mut new = self.new_run(prepared, runs, &caller).await?;
        new.report_to.clone_from(&caller.peer);
        runs.start(new, caller).await
    }

    /// A review for another run to start as one of its steps. Nobody asked for it directly, so it is refused if it would
    /// be billed as extra usage.
    pub async fn into_step(self, runs: &Arc<Runs>, caller: &Caller) -> Result<NewRun<ReviewWorkflow>> {
        let prepared = Box::pin(self.prepare(runs, caller)).await?;
        for job in &prepared.jobs {
            runs.runtime().check_credit(job.agent()).await?;
        }
        self.new_run(prepared, runs, caller).await
    }

    async fn new_run(self, prepared: Prepared, runs: &Runs, caller: &Caller) -> Result<NewRun<ReviewWorkflow>> {
        let Prepared { config, material, jobs, mut snapshot, warnings } = prepared;
        if snapshot.is_none() && !config.parts.is_empty() {
            snapshot = Some(Snapshot::open(runs.home(), &config.selection, &config.change, &caller.env).await?);
        }
        let material = Arc::new(material);
        let stored = material.clone();
        let digest = config.digest.clone();
        runs.store().write_unsynced(move |tx| store::add_material(tx, &digest, &stored)).await?;

        let project = git::project(&config.selection.cwd);
        let id = RunId::timestamped(ReviewWorkflow::KIND.name, now_ms());
        let title = config.change.title();
        let initiator = caller.initiator(self.host.as_deref());
        let mut review: Review = Run::new(id, project.id.clone(), title, initiator, config, ReviewData::default());
        review.warnings = warnings;
        let mut new = NewRun::new(review, Context { snapshot, material, jobs }, project);
        new.request_key = self.request_key;
        Ok(new)
    }

    /// Says what [`Self::start`] would do, and asks nobody.
    pub async fn preview(self, runs: &Arc<Runs>, caller: Caller) -> Result<Preview> {
        let Prepared { config, warnings, .. } = Box::pin(self.prepare(runs, &caller)).await?;
        let earlier = earlier_review(runs, &config).await?.filter(|review| !commands::needs_resuming(review));
        Ok(Preview { config, repeats: earlier.map(|review| review.id), warnings })
    }

    async fn prepare(&self, runs: &Arc<Runs>, caller: &Caller) -> Result<Prepared> {
        let env = &caller.env;
        let mut selection = self.selection.clone();
        selection.cwd = files::existing_folder(&selection.cwd, "working folder")?;
        if let Some(agent) = &caller.job {
            if self.will_post {
                return Err(Error::new(ErrorKind::Forbidden, "An agent cannot post a review."));
            }
            check_agent_may_ask(runs, agent, &selection).await?;
        }
        let mut defaults = ReviewDefaults::default();
        if !self.ignores_project_defaults {
            defaults = ReviewDefaults::load(&selection.cwd, env, runs.home())?;
        }
        let focus = self.focus.clone().or(defaults.focus);
        if let Some(focus) = &focus {
            text::check_text("focus", focus, FOCUS_LIMIT)?;
        }
        let frozen = freeze::freeze(runs, &selection, self.patch.as_deref(), env).await?;
        let Frozen { mut change, mut material, touched, author, mut warnings } = frozen;
        if self.will_post {
            Box::pin(github::check_can_post(&selection, &change, env)).await?;
        }
        let project = git::project(&selection.cwd).id;
        material.decisions = read_decisions(runs, project.clone()).await?;
        if !self.notes.is_empty() {
            material.messages.clear();
            material.notes.clone_from(&self.notes);
        }

        let mut snapshot = None;
        let mut jobs = Vec::new();
        let mut chosen = Vec::new();
        if !material.diffs.is_empty() || !self.reviewers.is_empty() {
            if Candidates::open(&selection.cwd, &touched, env, runs.home())?.needs_base() {
                snapshot = Some(Snapshot::open(runs.home(), &selection, &change, env).await?);
            }
            let mut candidates = Candidates::open(&selection.cwd, &touched, env, runs.home())?;
            if let Some(snapshot) = &snapshot {
                candidates.add_base(snapshot)?;
            }
            let named = if self.reviewers.is_empty() { &defaults.reviewers } else { &self.reviewers };
            jobs = candidates.choose(named, author.as_deref().or(self.author.as_deref()))?;
            chosen = jobs.iter().map(|job| candidates.describe(job)).collect();
            warnings.extend(reviewers::warnings(&chosen));
        }
        let brief_bytes = BRIEF_BYTES + self.notes.iter().map(|note| note.lead.len() + note.text.len()).sum::<usize>();
        let room = jobs.iter().map(|job| job.agent().prompt_limit().saturating_sub(brief_bytes)).min();
        let parts = parts::split(&mut change, &mut material, parts::PART_BYTES.min(room.unwrap_or(usize::MAX)));
        let mut config = ReviewConfig {
            selection,
            change,
            reviewers: chosen,
            parts,
            focus,
            verifies: self.skips_verification.map_or(defaults.verify.unwrap_or(true), |skips| !skips),
            fail_on: self.fail_on.or(defaults.fail_on).unwrap_or_default(),
            timeout: self.timeout.or(defaults.timeout).unwrap_or(DEFAULT_TIMEOUT),
            digest: String::new(),
            is_fresh: self.is_fresh,
        };
        config.digest = digest(&project, &config, &material, &jobs);
        Ok(Prepared { config, material, jobs, snapshot, warnings })
    }
}

/// Covers all that the reviewers' answers depend on, but for the commits and their messages. Work that was reviewed
/// before it was committed is therefore not paid for again.
fn digest(project: &ProjectId, config: &ReviewConfig, material: &Material, jobs: &[SealedJob]) -> String {
    let change = &config.change;
    let mut reviewers = BTreeMap::new();
    for (reviewer, job) in config.reviewers.iter().zip(jobs) {
        let endpoint = job.agent().agent().endpoint.as_ref().map(|endpoint| endpoint.url(""));
        reviewers.insert(reviewer.name(), json!([reviewer, endpoint]));
    }
    let asked = json!([
        project,
        change.branch,
        change.base_tree,
        change.head_tree,
        change.files,
        id::sha256(serde_json::to_vec(&material.diffs).unwrap_or_default()),
        material.rules,
        material.decisions,
        reviewers,
        config.focus,
        config.verifies,
    ]);
    id::sha256_json(if material.notes.is_empty() { asked } else { json!([asked, material.notes]) })
}

async fn earlier_review(runs: &Runs, config: &ReviewConfig) -> Result<Option<Review>> {
    if config.is_fresh {
        return Ok(None);
    }
    let digest = config.digest.clone();
    runs.store()
        .read(move |db| store::latest_with_digest(db, &digest)?.map(|id| Review::read(db, &id)).transpose())
        .await
}

async fn read_decisions(runs: &Runs, project: ProjectId) -> Result<Vec<String>> {
    runs.store().read(move |db: &Db| deliberations::owners_decisions(db, &project)).await
}

async fn check_agent_may_ask(runs: &Runs, agent: &TurnHandle, selection: &Selection) -> Result<()> {
    agent.may_grant(Tier::ReadOnly)?;
    match &selection.target {
        Target::PullRequest(_) => agent.must_be_unconfined("have a pull request fetched")?,
        Target::Document(file) if !files::resolved(&selection.cwd.join(file)).starts_with(agent.cwd()) => {
            agent.must_be_unconfined("have a file outside its folder reviewed")?;
        }
        _ => {}
    }
    let lineage: Vec<_> = agent.lineage().map(|turn| turn.id.clone()).collect();
    let refuse_a_reviewer = move |db: &Db| {
        for run in runs::open(db)? {
            if run.kind == ReviewWorkflow::KIND.name && runs::has_any_turn(db, &run.id, &lineage)? {
                return Err(Error::new(ErrorKind::Forbidden, "A reviewer cannot start a review."));
            }
        }
        Ok(())
    };
    runs.store().read(refuse_a_reviewer).await
}

/// Gives a new review what it needs to know of the earlier ones, unless one of them has just begun to do the same.
pub(super) fn admit(db: &Db, new: &mut Review) -> Result<Option<RunId>> {
    if !new.config.is_fresh
        && let Some(same) = store::latest_with_digest(db, &new.config.digest)?
    {
        return Ok(Some(same));
    }
    let Some(branch) = &new.config.change.branch else { return Ok(None) };
    new.data.earlier_rulings = store::rulings(db, &new.project, branch)?;
    for id in store::of_branch(db, &new.project, branch, REVIEWS_SEARCHED)? {
        let earlier = Review::read(db, &id)?;
        if is_comparable(&earlier, new) {
            let counting = findings::of(&earlier).into_iter().filter(|finding| finding.counts());
            let findings = counting.map(|finding| finding.reports.into_iter().cloned().collect()).collect();
            let is_of_same_code = earlier.config.change.head_tree == new.config.change.head_tree;
            new.data.previous = Some(PreviousReview { id, findings, is_of_same_code });
            break;
        }
    }
    Ok(None)
}

/// Whether a finding that `earlier` has and `new` lacks can be said to be gone.
fn is_comparable(earlier: &Review, new: &Review) -> bool {
    let has_answers = earlier.state == RunState::Finished && !earlier.data.readings.is_empty();
    let theirs = &earlier.config.selection;
    let ours = &new.config.selection;
    has_answers
        && theirs.target == ours.target
        && theirs.paths == ours.paths
        && is_same_work(&earlier.config, &new.config)
}

/// Whether `new` is a later version of the `earlier` change. A fault that has been committed or merged has left the
/// target, and is still in the code.
fn is_same_work(earlier: &ReviewConfig, new: &ReviewConfig) -> bool {
    let change = &new.change;
    match new.selection.target {
        Target::Document(_) => true,
        Target::Patch => false,
        _ if change.base == earlier.change.base => true,
        // A branch is the same work after a rebase, unless it is compared with its own upstream.
        _ => {
            let has_other_base = change.against.as_ref().is_some_and(|it| !it.ends_with(&format!("/{}", change.name)));
            let has_become_base = change.base == earlier.change.head || change.base_tree == earlier.change.head_tree;
            has_other_base && !has_become_base
        }
    }
}
