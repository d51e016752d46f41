//! Checks a dispatch without launching it. The client does this too, so a dry run or a refusal needs no server.

use super::{
    artifacts,
    envelope::{self, Envelope},
    fallback, gate,
    model::Spec,
    schema, worktrees,
};
use crate::{
    backends::{self, Backend},
    host::{Home, files},
    model::{Env, Error, ErrorKind, Result, Tier, id, turn::Receipt, turn_options::TurnOptions},
    runtime::{self, Agent, AgentCatalog, ResolvedAgent, TurnSetup},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::PathBuf;

const TEXT_SEAT: &str = "TEXT SEAT: this agent has no tools, and sees nothing but the prompt.";
const RETRIES_LIMIT: u8 = 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Dispatch {
    pub spec: Spec,
    pub prompt: String,
    pub env: Env,
}

pub struct Prepared {
    /// What the seat was made from, for turns that need another like it.
    pub(super) agent: Agent,
    pub(super) setup: TurnSetup,
    pub(super) resolved: ResolvedAgent,
    pub(super) receipt: Receipt,
    /// As the agent is given it.
    pub(super) prompt: String,
    /// The gate's seat, and what it is asked.
    pub(super) gate: Option<(ResolvedAgent, String)>,
    pub(super) warnings: Vec<String>,
}

/// An error, with whatever was known by then.
pub struct Refusal {
    pub error: Error,
    details: Box<Map<String, Value>>,
}

impl Dispatch {
    pub fn new(agent: String, prompt: String, cwd: PathBuf, env: Env) -> Self {
        Self { spec: Spec { agent, cwd, ..Spec::default() }, prompt, env }
    }

    pub fn prepare(&self, home: &Home) -> Result<Prepared, Refusal> {
        let mut details = Map::new();
        self.try_prepare(home, &mut details).map_err(|error| Refusal { error, details: details.into() })
    }

    /// Equal for two dispatches that ask the same thing in the same words.
    pub fn key(&self) -> String {
        let Spec { agent, cwd, agents_dir, cli, options, resume, schema, artifacts, .. } = &self.spec;
        let how = json!([
            cli,
            options.model,
            options.effort,
            options.max_permission,
            options.remote,
            self.spec.worktree.is_some()
        ]);
        id::sha256_json(json!([agent, self.prompt, cwd, agents_dir, resume, schema, artifacts, how]))
    }

    pub fn catalog(&self, home: &Home) -> Result<AgentCatalog> {
        runtime::roster(&(&self.spec).into(), &self.spec.cwd, &self.env, home)
    }

    fn try_prepare(&self, home: &Home, details: &mut Map<String, Value>) -> Result<Prepared> {
        let Self { spec, env, .. } = self;
        details.insert("agent".into(), json!(spec.agent));
        if self.prompt.trim().is_empty() {
            return Err(Error::invalid("The prompt is empty."));
        }
        details.insert("prompt_sha256".into(), json!(id::sha256(&self.prompt)));
        let cwd = files::existing_folder(&spec.cwd, "working folder")?;
        details.insert("cwd".into(), json!(cwd));
        let catalog = self.catalog(home)?;
        let mut agent = self.agent(&catalog)?;
        let guest = spec.guest.as_ref().map(|guest| &guest.manner);
        let tier =
            spec.subagent.as_ref().map(|it| it.tier).or(guest.map(|it| it.tier)).unwrap_or(agent.definition.tier());
        if let Some(manner) = guest.filter(|manner| !manner.instructions.is_empty()) {
            agent.definition.instructions.clone_from(&manner.instructions);
        }
        if spec.guest.as_ref().is_some_and(|it| it.needs_trust)
            && agent.file.from_project
            && !agent.claim(tier).is_granted(home)
        {
            let message = format!("`{}` comes from a project that other machines may write to.", spec.agent);
            return Err(Error::new(ErrorKind::AgentUntrusted, message)
                .hint(format!("There, read its file and run `convene agents trust {}`.", spec.agent)));
        }
        agent.remote.iter_mut().for_each(|remote| remote.worktree = remote.worktree.take().or(spec.worktree.clone()));
        details.insert("cli".into(), json!(agent.backend.name()));
        details.insert("permission".into(), json!(tier.min(spec.options.max_permission.unwrap_or(tier))));
        details.insert("agent_def".into(), json!(agent.file.origin));
        self.check_options(&agent)?;
        if let Some(lane) = &spec.lane {
            lane.must_be_unmoved(&catalog.digest(), &files::identity(&cwd)?)?;
        }
        if let Some(remote) = agent.remote.as_ref().filter(|_| spec.needs_files || !spec.artifacts.is_empty()) {
            return Err(Error::invalid(format!("{} cannot see this machine's artifacts or references.", remote.host)));
        }
        if spec.needs_files && agent.backend.is_text_only() {
            let message = format!("`{}` cannot read files, so --context-reference is of no use to it.", spec.agent);
            return Err(Error::new(ErrorKind::BackendUnsupported, message));
        }

        let mut options = spec.options.clone();
        options.subagent = spec.subagent.as_ref().map(|subagent| subagent.name.clone());
        options.lane.clone_from(&spec.lane);
        options.isolation.worktree = spec.worktree.is_some() && agent.remote.is_none();
        options.is_guest = guest.is_some();
        let setup = TurnSetup {
            cwd,
            env: env.clone(),
            tier,
            options,
            watched: guest.is_some_and(|it| it.watched),
            steerable: spec.job_dir.is_some() || spec.subagent.is_some() || guest.is_some_and(|it| it.steerable),
            system_suffix: spec
                .subagent
                .as_ref()
                .map(|subagent| subagent.system_suffix.clone())
                .or(guest.and_then(|it| it.system_suffix.clone())),
        };
        let resolved = agent
            .clone()
            .resolve(setup.clone(), home)
            .inspect_err(|error| explain(error, agent.backend, env, details))?;
        let prompt = spec.schema.iter().fold(self.prompt.clone(), schema::with_instructions);
        let (receipt, _) = resolved.plan(&prompt, spec.resume.as_deref(), &[])?;
        let gate = self.gate(&catalog, &setup, &receipt, home)?;

        let mut warnings = fallback::idle_consents(spec, &agent);
        warnings.extend(resolved.is_text_only().then(|| TEXT_SEAT.to_owned()));
        Ok(Prepared { agent, setup, resolved, receipt, prompt, gate, warnings })
    }

    /// Of the backends that an agent lists, the first that is installed and can do what this request asks.
    pub fn agent(&self, catalog: &AgentCatalog) -> Result<Agent> {
        let Self { spec, env, .. } = self;
        if let Some(remote) = spec.options.remote.clone() {
            return Agent::find_at(catalog, &spec.agent, spec.cli.as_deref(), remote);
        }
        let own = Agent::find_on(catalog, &spec.agent, spec.cli.as_deref(), env)?;
        if spec.cli.is_some() || own.remote.is_some() || own.definition.backends.len() < 2 {
            return Ok(own);
        }
        let (options, tier) =
            (&spec.options, own.definition.tier().min(spec.options.max_permission.unwrap_or(Tier::Yolo)));
        let vendor = options.model.as_deref().and_then(backends::serving).map(|cli| cli.program);
        let can_do = |agent: &Agent| {
            let backend = agent.backend;
            agent.program(env).is_ok()
                && backend.offers(tier)
                && spec.session_backend.as_deref().or(vendor).is_none_or(|needed| needed == backend.name())
                && (!options.asks || backend.takes_approvals())
                && (options.read_roots.is_empty() || backend.takes_read_roots())
                && options.transport.is_none_or(|transport| backend.speaks(transport))
        };
        let mut listed = own
            .definition
            .backends
            .iter()
            .filter_map(|name| Agent::find_on(catalog, &spec.agent, Some(name), env).ok());
        Ok(listed.find(can_do).unwrap_or(own))
    }

    fn check_options(&self, agent: &Agent) -> Result<()> {
        let spec = &self.spec;
        if spec.second_turns.retries > RETRIES_LIMIT {
            return Err(Error::invalid(format!("A job can have at most {RETRIES_LIMIT} retries.")));
        }
        if spec.worktree.is_some() && !spec.artifacts.is_empty() {
            return Err(Error::invalid("Artifacts cannot go with a worktree, which holds only committed files."));
        }
        spec.schema.iter().try_for_each(schema::check)?;
        spec.artifacts.iter().try_for_each(|file| artifacts::locate(&spec.cwd, file).map(drop))?;
        if let Some(wanted) = &spec.worktree
            && agent.remote.is_none()
        {
            worktrees::check(wanted, spec, &self.env)?;
        }
        Ok(())
    }

    /// A gate is read-only whatever its file says, and takes none of the job's own terms.
    fn gate(
        &self,
        catalog: &AgentCatalog,
        setup: &TurnSetup,
        job: &Receipt,
        home: &Home,
    ) -> Result<Option<(ResolvedAgent, String)>> {
        let Some(gate) = &self.spec.gate else { return Ok(None) };
        let (timeout, text_seat) = (gate.timeout, setup.options.text_seat);
        let options =
            TurnOptions { timeout, text_seat, max_permission: Some(Tier::ReadOnly), ..TurnOptions::default() };
        let setup = TurnSetup { tier: Tier::ReadOnly, options, steerable: false, system_suffix: None, ..setup.clone() };
        let question = gate::question(job, &self.prompt, self.spec.worktree.is_some());
        let resolved = Agent::find(catalog, &gate.agent, &self.env).and_then(|agent| agent.resolve(setup, home));
        let resolved = resolved.and_then(|resolved| resolved.plan(&question, None, &[]).map(|_| resolved));
        resolved
            .map(|resolved| Some((resolved, question)))
            .map_err(|error| Error { message: format!("The gate cannot run. {}", error.message), ..error })
    }
}

/// Adds the fields that Summon's envelope has for this kind of refusal.
fn explain(error: &Error, backend: &dyn Backend, env: &Env, details: &mut Map<String, Value>) {
    let installed = backends::clis().filter(|cli| runtime::installed::find(cli, env).is_some());
    let usable: Vec<_> = installed.map(|cli| cli.program).collect();
    if let (ErrorKind::MissingExecutable, Some(cli)) = (error.kind, backend.cli()) {
        let setup =
            json!({"backend": cli.program, "install": cli.install, "auth": cli.login, "usable_backends": usable});
        details.insert("setup".into(), setup);
    } else if error.kind == ErrorKind::TextSeatNoTools {
        details.insert("blocked_reason".into(), json!(error.kind));
        let mut resolved = envelope::text_seat(false);
        (resolved["suggested_reroutes"], resolved["hint"]) = (json!(usable), json!(error.hints.first()));
        details.insert("text_seat".into(), resolved);
    }
}

impl Prepared {
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, details: Box::default() }
    }
}

impl Refusal {
    pub fn into_envelope(self) -> Envelope {
        let mut envelope = Envelope::refusal(self.error);
        envelope.details.extend(*self.details);
        envelope
    }
}
