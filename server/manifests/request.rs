//! A manifest as a command sends it, and how a run of it starts.

use super::{
    Limits,
    model::{Entry, ManifestConfig, ManifestData, ManifestRun, Tree, Trees},
    workflow::ManifestContext,
};
use crate::{
    backends::RemoteBackend,
    host::{Home, code_state, git},
    jobs::{Dispatch, model::Spec},
    model::{Env, Error, Result, check::SandboxConsent, id},
    runs::{NewRun, Run, Runs},
    runtime::Caller,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

/// In [`Trees`], this key stands for the folders on paired machines.
const OTHER_MACHINES: &str = "";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub file: PathBuf,
    pub cwd: PathBuf,
    pub results_dir: PathBuf,
    pub limits: Limits,
    /// Whether to go on with the last run's answers, whatever has changed since.
    pub keep_results: bool,
    pub items: Vec<Item>,
    pub env: Env,
}

/// One job, as the manifest's file describes it.
#[derive(Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub spec: Spec,
    pub prompt: String,
    /// The positions in the manifest of the jobs that must end first.
    pub depends_on: Vec<usize>,
    /// The position of the job that makes the worktree in which this one goes on.
    pub worktree_from: Option<usize>,
    /// Whether other jobs go on in the worktree that this one makes.
    pub has_followers: bool,
    pub forward_handoff: bool,
    /// The files that the job's prompt and schema were read from.
    pub sources: Vec<PathBuf>,
    /// Whether the job runs on a paired machine. The server works this out.
    #[serde(skip)]
    pub is_remote: bool,
}

impl Manifest {
    /// Returns once the run is stored. It then goes on to its end, whether or not anybody waits.
    pub async fn start(mut self, runs: &Arc<Runs>, caller: Caller) -> Result<ManifestRun> {
        if let Some(agent) = &caller.job {
            agent.may_write_in(&self.results_dir)?;
        }
        let mut config = ManifestConfig {
            file: self.file.clone(),
            results_dir: self.results_dir.clone(),
            trees: Trees::new(),
            limits: self.limits.clone(),
            entries: Vec::new(),
            keep_results: self.keep_results,
        };
        for item in &mut self.items {
            item.spec.out = Some(config.result_file(&item.id));
            let backend = item.backend(&self.env, runs.home());
            item.is_remote = backend == RemoteBackend::NAME;
            if item.is_remote {
                item.spec.consent = SandboxConsent::default();
            }
            let Item { id, spec, depends_on, .. } = &*item;
            config.entries.push(Entry {
                id: id.clone(),
                agent: spec.agent.clone(),
                backend,
                depends_on: depends_on.clone(),
            });
        }
        self.vet(runs, &caller).await?;
        config.trees = self.trees().await;

        let project = git::project(&self.cwd);
        let title = self.file.file_name().unwrap_or_default().display().to_string();
        let id = id::random_hex::<16>().into();
        let run: ManifestRun =
            Run::new(id, project.id.clone(), title, caller.initiator(None), config, ManifestData::default());
        let files =
            self.items.iter().map(|item| (run.config.result_file(&item.id), item.dispatch(&Env::default()).key()));
        let reservations = runs.jobs().reserve_result_files(files.collect());
        let context = ManifestContext {
            reservations,
            forwarded: self
                .items
                .iter()
                .filter(|item| item.forward_handoff)
                .flat_map(|it| it.depends_on.clone())
                .collect(),
            manifest: self,
        };
        Ok(runs.start(NewRun::new(run, context, project), caller).await?.run)
    }

    /// The present state of the code in each folder that a job works in.
    pub(super) async fn trees(&self) -> Trees {
        let redirections: BTreeSet<PathBuf> =
            self.items.iter().flat_map(|item| item.spec.redirections.clone()).collect();
        // The manifest, prompt, schema and agent files are left out of the `code` digest. Each already affects its own
        // job's request, and editing one job must not make the others stale.
        let mut sources = redirections.clone();
        sources.insert(self.file.clone());
        for Item { spec, sources: named, .. } in &self.items {
            let agents = spec.agents_dir.clone().unwrap_or(spec.cwd.join(".agents"));
            sources.insert(agents.join(format!("{}.md", spec.agent)));
            sources.extend(named.iter().cloned());
        }
        let mut trees = Trees::new();
        for folder in self.items.iter().map(Item::tree_key).collect::<BTreeSet<_>>() {
            if folder == Path::new(OTHER_MACHINES) {
                trees.insert(folder.to_owned(), unknown_tree("Some of it is on another machine.".into()));
                continue;
            }
            let digests = tokio::try_join!(
                code_state::digest(folder, &redirections, &self.env),
                code_state::digest(folder, &sources, &self.env)
            );
            let tree = match digests {
                Ok((digest, code)) => Tree { digest, code, unknown_because: None },
                Err(error) => unknown_tree(error.message),
            };
            trees.insert(folder.to_owned(), tree);
        }
        trees
    }
}

impl Item {
    pub(super) fn dispatch(&self, env: &Env) -> Dispatch {
        Dispatch { spec: self.spec.clone(), prompt: self.prompt.clone(), env: env.clone() }
    }

    pub(super) fn is_in_chain(&self) -> bool {
        self.has_followers || self.worktree_from.is_some()
    }

    /// Whether a later job or a check relies on the job's worktree, so that its answer is worth nothing without it.
    pub(super) fn has_lasting_worktree(&self) -> bool {
        self.is_in_chain() || self.spec.check.is_some()
    }

    pub(super) fn blame(&self, error: Error) -> Error {
        super::file::blame(&self.id, error)
    }

    pub(super) fn tree_key(&self) -> &Path {
        if self.is_remote { Path::new(OTHER_MACHINES) } else { &self.spec.cwd }
    }

    /// An agent that cannot be found is refused when its turn comes, and until then counts against no backend.
    fn backend(&self, env: &Env, home: &Home) -> String {
        let dispatch = self.dispatch(env);
        let agent = dispatch.catalog(home).and_then(|catalog| dispatch.agent(&catalog));
        agent.map_or("unknown".into(), |agent| agent.backend.name().to_owned())
    }
}

fn unknown_tree(cause: String) -> Tree {
    Tree { digest: code_state::unknown(), code: code_state::unknown(), unknown_because: Some(cause) }
}
