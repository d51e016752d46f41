//! Admits a job: finds that it need not run, or puts it on disk and sets it going.

use super::{
    Dispatch, Jobs, Running, SessionOrigin, artifacts,
    evidence::{self, Activity, Footprint, GitSnapshot},
    lock,
    model::{Checkout, Job, Spec},
    observations::Observations,
    prepare::{Prepared, Refusal},
    record,
    results::{self, Claim, Claimed},
    runner::JobRunner,
};
use crate::{
    host::{files, git},
    model::{
        Error, Result,
        id::{self, TurnId},
        text,
    },
    runtime::{QueuedTurn, TurnHandle},
    store::Tx,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

#[derive(Serialize, Deserialize)]
pub enum Started<J = Job> {
    /// It runs to its end, whether or not anybody waits.
    Job(J),
    /// This job is getting much the same answer for the same file. Once it has ended, ask again.
    Joined(J),
    /// The envelope that an earlier job left in the file.
    Skipped(Value),
}

/// The circumstances of a dispatch.
#[derive(Default)]
pub struct Context<'a> {
    pub parent: Option<Arc<TurnHandle>>,
    pub title: Option<String>,
    /// The server made its spec.
    pub is_delegated: bool,
    /// The job that this one continues, and the key of that request.
    pub resumes: Option<(TurnId, Option<String>)>,
    pub claim: Option<&'a Arc<Claim>>,
    /// Stands for the state of the code, in place of a fresh look at it.
    pub tree: Option<String>,
    /// The jobs whose results this one follows from.
    pub builds_on: Vec<String>,
    pub warnings: Vec<String>,
}

/// A request's hash, but for the state of the code.
pub struct RequestHash(Vec<Value>);

impl RequestHash {
    pub fn in_tree(&self, digest: &str) -> String {
        id::sha256_json(self.0.iter().cloned().chain([json!(digest)]).collect())
    }
}

impl Jobs {
    /// `parent` is the turn whose agent is asking, if one is.
    pub async fn dispatch(
        self: &Arc<Self>,
        mut dispatch: Dispatch,
        parent: Option<Arc<TurnHandle>>,
    ) -> Result<Started> {
        (dispatch.spec.manifest, dispatch.spec.reviews) = (None, None);
        let claimed =
            dispatch.spec.out.as_ref().map(|file| Ok::<_, Error>((file, self.claims.take(file, &dispatch.key())?)));
        let claim = match claimed.transpose()? {
            None => None,
            Some((_, Claimed::Ours(claim))) => Some(Arc::new(claim)),
            Some((file, Claimed::Same(holder))) => {
                let job = holder.job.ok_or_else(|| results::conflict(file, "is about to be written by another run"))?;
                return self.get(job.to_string()).await.map(Started::Joined);
            }
        };
        let context = Context { parent, claim: claim.as_ref(), ..Context::default() };
        self.launch(dispatch, context).await.map_err(|refusal| refusal.error)
    }

    /// A subagent's job, a lane's or another machine's, which may continue an `earlier` one.
    pub async fn delegate(
        self: &Arc<Self>,
        dispatch: Dispatch,
        title: Option<String>,
        earlier: Option<TurnId>,
        parent: Option<Arc<TurnHandle>>,
    ) -> Result<Job> {
        let resumes = earlier.map(|id| (id, None));
        self.launch_afresh(dispatch, Context { parent, title, resumes, is_delegated: true, ..Context::default() }).await
    }

    /// For a dispatch that has no `out`, and so always runs.
    pub async fn launch_afresh(self: &Arc<Self>, dispatch: Dispatch, context: Context<'_>) -> Result<Job> {
        match self.launch(dispatch, context).await.map_err(|refusal| refusal.error)? {
            Started::Job(job) | Started::Joined(job) => Ok(job),
            Started::Skipped(_) => Err(Error::internal("a job with no result file was skipped")),
        }
    }

    pub async fn launch(self: &Arc<Self>, mut dispatch: Dispatch, context: Context<'_>) -> Result<Started, Refusal> {
        if !context.is_delegated && context.resumes.is_none() {
            dispatch.spec.drop_privileges();
        }
        if context.resumes.is_none() {
            self.place_in_session(&mut dispatch.spec).await?;
        }
        self.replace_unused_worktree(&mut dispatch.spec).await?;
        if let Some(parent) = &context.parent {
            self.check_authority(&dispatch.spec, parent)?;
            dispatch.env = parent.env_for_child(dispatch.env);
        }
        if let Some(session) = dispatch.spec.resume.clone() {
            let origin = self.store.read(move |db| db.session_origin(&session)).await?;
            dispatch.spec.session_backend = origin.map(|receipt| receipt.backend).or(dispatch.spec.session_backend);
        }
        let mut prepared = dispatch.prepare(&self.home)?;
        let Dispatch { mut spec, prompt, env } = dispatch;
        if let Some(remote) = prepared.agent.remote.clone().filter(|_| spec.worktree.is_some()) {
            spec.place_on(remote);
        }
        let mut findings = Observations { warnings: std::mem::take(&mut prepared.warnings), ..Observations::default() };
        if !spec.artifacts.is_empty() {
            let (cwd, files) = (spec.cwd.clone(), spec.artifacts.clone());
            let recorded = tokio::task::spawn_blocking(move || artifacts::record(&cwd, &files));
            findings.artifacts = Some(recorded.await.map_err(Error::internal)??);
        }
        let mut before = match &spec.worktree {
            Some(Checkout::Existing(id)) => {
                let id = id.clone();
                GitSnapshot::at(&self.store.read(move |db| db.worktree(&id)).await?.cwd, &spec, &env).await
            }
            _ => GitSnapshot::for_turn(&prepared.receipt, &spec, &env).await,
        };
        findings.warnings.extend(before.warning.iter().chain(&context.warnings).cloned());
        let mut request = vec![json!([
            prepared.receipt.request_sha256,
            findings.artifacts.as_ref().map(|artifacts| &artifacts.sha256),
            prepared.gate.as_ref().map(|(resolved, _)| &resolved.agent().file.origin.sha256),
            spec.worktree.is_some(),
            context.builds_on,
        ])];
        if spec.out.is_some() {
            for root in &prepared.receipt.read_roots {
                request.push(json!(evidence::digest_of_read_root(root, &spec, &env, &mut findings.warnings).await));
            }
        }
        let hash = RequestHash(request);
        // A new worktree has none of the uncommitted changes.
        let is_new = matches!(spec.worktree, Some(Checkout::New(_)));
        let commit = if is_new { before.head() } else { None };
        let request_sha256 = hash.in_tree(commit.as_ref().or(context.tree.as_ref()).unwrap_or(&before.digest));
        if let Some(stored) = results::reuse(&spec, &request_sha256)?
            && !self.was_thrown_away(&stored, &spec).await?
        {
            return Ok(Started::Skipped(stored));
        }

        if context.is_delegated || context.parent.is_some() || spec.manifest.is_some() {
            self.runtime.check_credit(&prepared.resolved).await?;
        }

        let _delays_stop = self.runtime.delay_stop();
        // Held until the job is stored, so that its worktree is not discarded in between.
        let (mut worktree, mut _checkouts) = (None, None);
        if let Some(wanted) = &spec.worktree {
            _checkouts = Some(self.checkouts.lock().await);
            let checkout = self.check_out(wanted, &spec, &env).await?;
            if matches!(wanted, Checkout::New(_)) && before.is_dirty() {
                findings.warnings.push(
                    "The worktree starts from the last commit, without your uncommitted changes and untracked files."
                        .into(),
                );
            }
            prepared.resolved = prepared.resolved.moved_to(checkout.cwd.clone());
            before = GitSnapshot::at(&checkout.cwd, &spec, &env).await;
            worktree = Some(checkout);
        }
        let queued = async {
            let (receipt, _) = prepared.resolved.plan(&prepared.prompt, spec.resume.as_deref(), &[])?;
            findings.workspace_evidence =
                Some(Footprint::of(&receipt).evidence(&before, &GitSnapshot::default(), &Activity::default()));
            let queued = self.runtime.enqueue(&prepared.resolved, receipt, context.parent.as_ref())?;
            let first_line = || text::head(prompt.trim().lines().next().unwrap_or_default(), 120);
            let job = Job {
                id: queued.turn.id.clone(),
                title: context.title.clone().unwrap_or_else(first_line),
                spec,
                nonce: id::random_hex::<16>(),
                prompt_sha256: id::sha256(&prompt),
                request_sha256,
                first: queued.turn.clone(),
                others: Vec::new(),
                findings,
                worktree: worktree.clone(),
                has_ended: false,
                resumes: context.resumes.as_ref().map(|(earlier, _)| earlier.clone()),
                resumed_by: None,
            };
            self.queue(&job, &queued, &prepared, &context).await.map(|stop| (job, queued, stop))
        };
        let (job, queued, stop) = match queued.await {
            Ok(queued) => queued,
            Err(error) => {
                if let Some(worktree) = worktree {
                    self.runtime.abandon_worktree(&worktree.path, &env).await;
                }
                return Err(error.into());
            }
        };
        let claim = context.claim.cloned().inspect(|claim| claim.give_to(&job.id));
        let (jobs, parent) = (self.clone(), context.parent);
        tokio::spawn(JobRunner { jobs, job: job.clone(), prepared, parent, stop, before, hash, claim }.run(queued));
        Ok(Started::Job(job))
    }

    /// Whether the edits that came with a stored answer were discarded without being applied. A manifest's answers stand
    /// even so, since running a manifest again is how its other jobs are resumed.
    async fn was_thrown_away(&self, envelope: &Value, spec: &Spec) -> Result<bool> {
        if spec.manifest.is_some() || envelope["workspace_evidence"]["mutation"] == false {
            return Ok(false);
        }
        let Ok(id) = TurnId::deserialize(&envelope["job_id"]) else { return Ok(false) };
        let worktree = self.store.read(move |db| db.job_of_turn(&id)).await?.and_then(|job| job.worktree);
        Ok(worktree.is_some_and(|worktree| worktree.discarded.is_some() && worktree.applied.is_none()))
    }

    async fn place_in_session(&self, spec: &mut Spec) -> Result<()> {
        let Some(session) = spec.resume.clone() else { return Ok(()) };
        match self.store.read(move |db| SessionOrigin::find(db, &session)).await? {
            Some(origin) => origin.place(spec),
            None => Ok(()),
        }
    }

    /// A job that never ran lost its worktree, so one that goes on from it asks for a new one, as that job did.
    async fn replace_unused_worktree(&self, spec: &mut Spec) -> Result<()> {
        let Some(Checkout::Existing(id)) = spec.worktree.clone() else { return Ok(()) };
        let jobs = self.store.read(move |db| db.jobs_in_worktree(&id)).await?;
        if let [only] = &jobs[..]
            && only.findings.worktree_cleanup.as_ref().is_some_and(|cleanup| cleanup.checkout_removed)
        {
            spec.worktree.clone_from(&only.spec.worktree);
        }
        Ok(())
    }

    /// Returns what stops the job.
    async fn queue(
        &self,
        job: &Job,
        queued: &QueuedTurn,
        prepared: &Prepared,
        context: &Context<'_>,
    ) -> Result<CancellationToken> {
        // This also finds a folder that cannot be written to, before anything is paid for.
        job.record_file()
            .iter()
            .try_for_each(|file| files::write_private(file, &record::launch(job, None).to_string()))?;
        let stop = CancellationToken::new();
        {
            let (mut running, mut footprint) = (lock(&self.running), Footprint::of(&job.first.receipt));
            running.values_mut().for_each(|other| footprint.meet(&mut other.footprint));
            running.insert(
                job.id.clone(),
                Running { live: queued.live.clone(), stop: stop.clone(), closed: CancellationToken::new(), footprint },
            );
        }
        let (stored, project, parent) = (job.clone(), git::project(&job.spec.cwd), queued.parent());
        let (prompt, key) = (prepared.prompt.clone(), context.resumes.clone().and_then(|(_, key)| key));
        let queue = move |tx: &Tx| tx.queue_job(&stored, &project, parent.as_ref(), &prompt, key.as_deref());
        // A caller who waits for the end is told nothing yet, and the turn's start syncs this too.
        let is_handed_back = job.spec.job_dir.is_some() || context.is_delegated;
        let stored =
            if is_handed_back { self.store.write(queue).await } else { self.store.write_unsynced(queue).await };
        stored.map(|()| stop).inspect_err(|_| self.release(&job.id))
    }

    /// An agent that a tier confines must not have Convene do for it what it could not do itself.
    pub fn check_authority(&self, spec: &Spec, parent: &TurnHandle) -> Result<()> {
        spec.agents_dir.iter().try_for_each(|folder| parent.may_use_agents_in(folder))?;
        let job_dir = spec.job_dir.as_ref().filter(|dir| **dir != self.home.jobs());
        let written: [Option<&PathBuf>; 3] = [job_dir, spec.out.as_ref(), spec.debug_dir.as_ref()];
        written.into_iter().flatten().try_for_each(|path| parent.may_write_in(path))?;
        let asks = [
            (spec.worktree.is_some(), "have a worktree made"),
            (spec.options.keep_processes, "leave processes running"),
            (!spec.options.allow_tools.is_empty(), "allow MCP tools"),
            (spec.options.profile.is_some(), "choose another login"),
            (spec.second_turns.pay_as_you_go, "agree to pay as you go"),
        ];
        asks.iter().filter(|(asked, _)| *asked).try_for_each(|(_, what)| parent.must_be_unconfined(what))
    }
}
