//! Manifests: many jobs from one file, each with a result file, and none paid for twice.

mod file;
mod limits;
pub mod model;
mod order;
mod pin;
mod run;
mod store;

pub use file::read;
pub use limits::Limits;

use crate::{
    backends::RemoteBackend,
    host::{code_state, git, lock},
    jobs::{
        Dispatch, Jobs,
        envelope::Envelope,
        model::{Job, Spec},
    },
    model::{Env, Error, ErrorKind, Result, id, now_ms},
    runtime::TurnHandle,
    store::{Db, Tx},
};
use model::{Entry, Outcome, Run, Tree, Trees};
use pin::pin;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio_util::sync::CancellationToken;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub file: PathBuf,
    pub cwd: PathBuf,
    pub results_dir: PathBuf,
    pub limits: Limits,
    /// Go on with the last run's answers, whatever has changed since.
    pub keep_results: bool,
    pub items: Vec<Item>,

    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub spec: Spec,
    pub prompt: String,
    /// Positions in the manifest.
    pub depends_on: Vec<usize>,
    pub forward_handoff: bool,
    /// The files that its prompt and schema were read from.
    pub sources: Vec<PathBuf>,
    /// It runs on a paired machine. The server works this out.
    #[serde(skip)]
    pub is_remote: bool,
}

/// In [`Trees`], this key stands for the folders on paired machines.
const OTHER_MACHINES: &str = "";

impl Item {
    fn tree_key(&self) -> &Path {
        if self.is_remote { Path::new(OTHER_MACHINES) } else { &self.spec.cwd }
    }
}

impl Jobs {
    /// Returns once the run is on disk. It then goes on to its end, whether or not anybody waits. Also returns warnings.
    pub async fn run_manifest(
        self: &Arc<Self>,
        mut manifest: Manifest,
        parent: Option<Arc<TurnHandle>>,
    ) -> Result<(Run, Vec<String>)> {
        parent.iter().try_for_each(|parent| parent.may_write_in(&manifest.results_dir))?;
        let project = git::project(&manifest.cwd);
        let mut run = Run {
            id: id::random_hex::<16>(),
            project: project.id.clone(),
            file: manifest.file.clone(),
            results_dir: manifest.results_dir.clone(),
            started_ms: now_ms(),
            ended_ms: None,
            entries: Vec::new(),
        };
        for item in &mut manifest.items {
            item.spec.out = Some(run.result_file(&item.id));
            let (id, agent, backend) = (item.id.clone(), item.spec.agent.clone(), self.backend_of(item, &manifest.env));
            item.is_remote = backend == RemoteBackend::NAME;
            run.entries.push(Entry { id, agent, backend, job: None, outcome: None });
        }
        let (now, stored) = (trees(&manifest).await, run.clone());
        let keep_results = manifest.keep_results;
        let start = move |tx: &Tx| {
            let pinned = pin(now, tx.last_trees(&stored)?.map(|(began, left)| (began, left.filter(|_| !keep_results))));
            tx.start_manifest(&stored, &project, &pinned.0).map(|()| pinned)
        };
        let (trees, warnings) = self.store.write(start).await?;
        let stop = parent.as_ref().map_or_else(CancellationToken::new, |parent| parent.cancel.child_token());

        run::Runner { jobs: self.clone(), manifest, run: run.clone(), trees, parent, stop }.start();
        Ok((run, warnings.into_iter().collect()))
    }

    /// Returns once more than `seen` of its jobs have ended, or the run has.
    pub async fn watch_manifest(&self, id: String, seen: usize) -> Result<Run> {
        let moved_on = move |db: &Db| db.manifest_has_moved(&id, seen)?.then(|| db.manifest(&id)).transpose();
        self.store.wait_for(moved_on).await
    }

    /// Stops its running jobs, and starts no more.
    pub fn stop_manifest(&self, id: &str) {
        lock(&self.manifests).get(id).inspect(|stop| stop.cancel());
    }

    pub async fn close_abandoned_manifests(&self) -> Result<()> {
        let close = |tx: &Tx| {
            for mut run in tx.unfinished_manifests()? {
                abandon(&mut run, |entry| tx.job(entry.job.as_ref()?.as_str()).ok());
                run.entries
                    .iter()
                    .try_for_each(|entry| tx.note_entry(&run.id, &entry.id, None, entry.outcome.as_ref()))?;
                tx.end_manifest(&run.id, None)?;
            }
            Ok(())
        };
        self.store.write(close).await
    }

    /// An agent that cannot be found is refused when its turn comes, and until then counts against no backend.
    fn backend_of(&self, item: &Item, env: &Env) -> String {
        let dispatch = Dispatch { spec: item.spec.clone(), prompt: String::new(), env: env.clone() };
        let agent = dispatch.catalog(&self.home).and_then(|catalog| dispatch.agent(&catalog));
        agent.map_or("unknown".into(), |agent| agent.backend.name().to_owned())
    }
}

/// Gives an outcome to each job of a run that lost its server.
pub fn abandon(run: &mut Run, job_of: impl Fn(&Entry) -> Option<Job>) {
    let lost = |when: &str| {
        let error = Error::new(ErrorKind::Interrupted, format!("The server stopped {when}."));
        Outcome::of(&json!(Envelope::refusal(error)), false)
    };
    for entry in run.entries.iter_mut().filter(|entry| entry.outcome.is_none()) {
        entry.outcome = Some(match job_of(entry) {
            Some(job) if job.has_ended => outcome_of(&job),
            Some(job) => Outcome { paid: job.has_begun(), ..lost("during this job") },
            None => lost("before this job began"),
        });
    }
}

fn outcome_of(job: &Job) -> Outcome {
    Outcome::of(&json!(job.envelope()), job.result_file().is_some_and(|file| file.is_file()))
}

async fn trees(manifest: &Manifest) -> Trees {
    // These count through the requests that they make, so that mending one job does not make the others stale.
    let mut sources = BTreeSet::from([manifest.file.clone()]);
    for Item { spec, sources: named, .. } in &manifest.items {
        let agents = spec.agents_dir.clone().unwrap_or(spec.cwd.join(".agents"));
        sources
            .extend(named.iter().chain(&spec.redirections).cloned().chain([agents.join(format!("{}.md", spec.agent))]));
    }
    let redirections = manifest.items.iter().flat_map(|item| item.spec.redirections.clone()).collect();
    let mut trees = Trees::new();
    for folder in manifest.items.iter().map(Item::tree_key).collect::<BTreeSet<_>>() {
        if folder == Path::new(OTHER_MACHINES) {
            trees.insert(folder.to_owned(), unknown_tree("Some of it is on another machine.".into()));
            continue;
        }
        let digests = tokio::try_join!(
            code_state::digest(folder, &redirections, &manifest.env),
            code_state::digest(folder, &sources, &manifest.env)
        );
        let tree = match digests {
            Ok((digest, code)) => Tree { digest, code, unknown_because: None },
            Err(error) => unknown_tree(error.message),
        };
        trees.insert(folder.to_owned(), tree);
    }
    trees
}

fn unknown_tree(cause: String) -> Tree {
    Tree { digest: code_state::unknown(), code: code_state::unknown(), unknown_because: Some(cause) }
}
