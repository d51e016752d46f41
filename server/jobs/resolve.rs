//! Checks a dispatch and decides how its agent will run, without launching anything.
//!
//! The command line does this too, so a dry run or a refusal needs no server.

use super::{
    Dispatch, Origin, artifacts,
    commands::CommandPlan,
    envelope::{self, Envelope},
    fallback, gate, schema, worktrees,
};
use crate::{
    backends::{self, Backend},
    host::{Home, files, git},
    model::{Env, Error, ErrorKind, Result, Tier, id, turn::Receipt, turn_options::TurnOptions},
    roster::bundled,
    runtime::{self, Agent, AgentCatalog, ResolvedAgent, TurnSetup},
};
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

const TEXT_ONLY_WARNING: &str = "TEXT SEAT: this agent has no tools, and sees nothing but the prompt.";
const RETRIES_LIMIT: u8 = 10;

/// A dispatch that has passed every check, with its agent ready to launch. It is large, and so is passed boxed.
#[derive(Clone)]
pub struct ResolvedJob {
    pub(super) dispatch: Dispatch,
    pub(super) origin: Origin,
    pub(super) agent: ResolvedAgent,
    pub(super) receipt: Receipt,
    /// The prompt as the agent is given it, with the instructions for a JSON schema.
    pub(super) full_prompt: String,
    /// What `agent` was resolved from. A correction or a fallback resolves a variation of it.
    pub(super) recipe: AgentRecipe,
    pub(super) gate: Option<ResolvedGate>,
    /// The project's commands, if the job has a worktree to run them in.
    pub(super) commands: Option<CommandPlan>,
    pub(super) warnings: Vec<String>,
}

/// An agent, and the setup to resolve it with.
#[derive(Clone)]
pub(super) struct AgentRecipe {
    pub agent: Agent,
    pub setup: TurnSetup,
}

#[derive(Clone)]
pub(super) struct ResolvedGate {
    pub agent: ResolvedAgent,
    pub question: String,
}

/// Why a dispatch was refused, with the envelope fields that were known by then.
#[derive(Debug)]
pub struct Refusal {
    pub error: Error,
    details: Box<Details>,
}

type Details = Map<String, Value>;

impl Dispatch {
    pub fn resolve(&self, origin: Origin, home: &Home) -> Result<Box<ResolvedJob>, Refusal> {
        let mut dispatch = self.clone();
        origin.authorize(&mut dispatch, home)?;
        let mut details = Details::from_iter([("agent".into(), json!(self.spec.agent))]);
        let resolved = if self.prompt.trim().is_empty() {
            Err(Error::invalid("The prompt is empty."))
        } else {
            details.insert("prompt_sha256".into(), json!(id::sha256(&self.prompt)));
            dispatch.resolve_authorized(origin, home, &mut details)
        };
        resolved.map_err(|error| Refusal { error, details: details.into() })
    }

    /// Makes the checks of [`Self::resolve`] for a job whose prompt may not be known yet, and so may be empty.
    pub fn validate(&self, origin: Origin, home: &Home) -> Result<Receipt> {
        Ok(self.resolve_without_prompt(origin, home)?.receipt)
    }

    pub(super) fn resolve_without_prompt(&self, origin: Origin, home: &Home) -> Result<Box<ResolvedJob>> {
        let mut dispatch = self.clone();
        origin.authorize(&mut dispatch, home)?;
        dispatch.resolve_authorized(origin, home, &mut Details::new())
    }

    fn resolve_authorized(self, origin: Origin, home: &Home, details: &mut Details) -> Result<Box<ResolvedJob>> {
        let Self { spec, env, .. } = &self;
        let cwd = files::existing_folder(&spec.cwd, "working folder")?;
        details.insert("cwd".into(), json!(cwd));
        let agents_of = origin.overrides.agents_of.as_ref().unwrap_or(&spec.cwd);
        let catalog = runtime::roster(&spec.into(), agents_of, env, home)?;
        let recipe = self.recipe(self.agent(&catalog)?, cwd, &origin);
        let AgentRecipe { agent: unresolved, setup } = &recipe;
        if origin.source.guest().is_some_and(|guest| guest.needs_trust) {
            self.check_trusted_for_guests(&recipe, home)?;
        }
        details.insert("cli".into(), json!(unresolved.backend.name()));
        details.insert("permission".into(), json!(setup.tier.min(spec.options.max_permission.unwrap_or(Tier::Yolo))));
        details.insert("agent_def".into(), json!(unresolved.file.origin));
        self.check_options(unresolved, &origin)?;
        if let Some(lane) = origin.source.lane() {
            lane.must_be_unmoved(&catalog.digest(), &files::identity(&setup.cwd)?)?;
        }
        self.check_file_access(unresolved)?;

        let agent = match recipe.clone().resolve(home) {
            Ok(agent) => agent,
            Err(error) => {
                add_refusal_details(&error, unresolved.backend, env, details);
                return Err(error);
            }
        };
        let full_prompt = match &spec.schema {
            Some(schema) => schema::with_instructions(&self.prompt, schema),
            None => self.prompt.clone(),
        };
        let receipt = agent.receipt_for(&full_prompt, spec.resume.as_deref())?;
        let gate = self
            .resolve_gate(&catalog, &setup.cwd, &receipt, home)
            .map_err(|error| Error { message: format!("The gate cannot run. {}", error.message), ..error })?;
        let mut warnings = fallback::idle_consents(spec, unresolved);
        if agent.is_text_only() {
            warnings.push(TEXT_ONLY_WARNING.to_owned());
        }
        let mut commands = None;
        if unresolved.remote.is_none() {
            let tier = if agent.is_text_only() { Tier::ReadOnly } else { receipt.tier };
            commands = CommandPlan::of_job(spec, &origin.source, tier, env, home)?;
        }
        warnings.extend(commands.as_ref().and_then(CommandPlan::warning));
        Ok(Box::new(ResolvedJob {
            dispatch: self,
            origin,
            agent,
            receipt,
            full_prompt,
            recipe,
            gate,
            commands,
            warnings,
        }))
    }

    /// Finds the agent. Of the backends that it lists, it gets the first that is installed and can do what is asked.
    pub fn agent(&self, catalog: &AgentCatalog) -> Result<Agent> {
        let Self { spec, env, .. } = self;
        if let Some(remote) = spec.options.remote.clone() {
            return Agent::find_at(catalog, &spec.agent, spec.cli.as_deref(), remote);
        }
        let usual = Agent::find_on(catalog, &spec.agent, spec.cli.as_deref(), env)?;
        if spec.cli.is_some() || usual.remote.is_some() || usual.definition.backends.len() < 2 {
            return Ok(usual);
        }
        let tier = usual.definition.tier().min(spec.options.max_permission.unwrap_or(Tier::Yolo));
        for backend in &usual.definition.backends {
            if let Ok(agent) = Agent::find_on(catalog, &spec.agent, Some(backend), env)
                && agent.program(env).is_ok()
                && self.suits(agent.backend, tier)
            {
                return Ok(agent);
            }
        }
        Ok(usual)
    }

    /// Whether the backend can do all that this dispatch asks.
    fn suits(&self, backend: &dyn Backend, tier: Tier) -> bool {
        let options = &self.spec.options;
        let models_vendor = options.model.as_deref().and_then(backends::serving).map(|cli| cli.program);
        backend.offers(tier)
            && self.spec.session_backend.as_deref().or(models_vendor).is_none_or(|needed| needed == backend.name())
            && (!options.asks || backend.takes_approvals())
            && (options.read_roots.is_empty() || backend.takes_read_roots())
            && options.transport.is_none_or(|transport| backend.speaks(transport))
    }

    /// Combines the agent's file, the client's options and the server's overrides.
    fn recipe(&self, mut agent: Agent, cwd: PathBuf, origin: &Origin) -> AgentRecipe {
        let Origin { source, overrides, .. } = origin;
        let spec = &self.spec;
        if let Some(instructions) = &overrides.instructions {
            agent.definition.instructions.clone_from(instructions);
        }
        if overrides.omits_report {
            bundled::drop_report(&agent.file, &mut agent.definition);
        }
        if let Some(remote) = &mut agent.remote
            && remote.worktree.is_none()
        {
            remote.worktree.clone_from(&spec.worktree);
        }
        let mut options = spec.options.clone();
        let wants_worktree = spec.worktree.is_some() || overrides.temporary_worktree;
        options.isolation.worktree = wants_worktree && agent.remote.is_none();
        let setup = TurnSetup {
            cwd,
            env: self.env.clone(),
            tier: overrides.tier.unwrap_or(agent.definition.tier()),
            options,
            watched: overrides.is_watched,
            steerable: overrides.is_steerable || spec.job_dir.is_some(),
            system_suffix: overrides.system_suffix.clone(),
            attachments: overrides.attachments.clone(),
            subagent: source.subagent().map(|subagent| subagent.name.clone()),
            lane: source.lane().cloned(),
            is_guest: source.guest().is_some(),
        };
        AgentRecipe { agent, setup }
    }

    /// Other machines may have written the project's agent files, so the owner must have trusted this one.
    fn check_trusted_for_guests(&self, recipe: &AgentRecipe, home: &Home) -> Result<()> {
        if !recipe.agent.file.from_project || recipe.agent.claim(recipe.setup.tier).is_granted(home) {
            return Ok(());
        }
        let name = &self.spec.agent;
        let message = format!("`{name}` comes from a project that other machines may write to.");
        Err(Error::new(ErrorKind::AgentUntrusted, message)
            .hint(format!("There, read its file and run `convene agents trust {name}`.")))
    }

    fn check_options(&self, agent: &Agent, origin: &Origin) -> Result<()> {
        let spec = &self.spec;
        if spec.second_turns.retries > RETRIES_LIMIT {
            return Err(Error::invalid(format!("A job can have at most {RETRIES_LIMIT} retries.")));
        }
        if spec.worktree.is_some() && !spec.artifacts.is_empty() {
            return Err(Error::invalid("Artifacts cannot go with a worktree, which holds only committed files."));
        }
        spec.check_worktree_options(agent.remote.is_some())?;
        if let Some(schema) = &spec.schema {
            schema::check(schema)?;
        }
        for file in &spec.artifacts {
            artifacts::locate(&spec.cwd, file)?;
        }
        if let Some(wanted) = &spec.worktree
            && agent.remote.is_none()
        {
            worktrees::check(wanted, spec, &origin.source, &self.env)?;
        }
        if origin.overrides.temporary_worktree {
            worktrees::repository(&spec.cwd)?;
            git::version::check(&self.env)?;
        }
        Ok(())
    }

    /// Refuses an agent that could not read the files which the request points it to.
    fn check_file_access(&self, agent: &Agent) -> Result<()> {
        let spec = &self.spec;
        if let Some(remote) = &agent.remote
            && (spec.needs_files || !spec.artifacts.is_empty())
        {
            return Err(Error::invalid(format!("{} cannot see this machine's artifacts or references.", remote.host)));
        }
        if spec.needs_files && agent.backend.is_text_only() {
            let message = format!("`{}` cannot read files, so --context-reference is of no use to it.", spec.agent);
            return Err(Error::new(ErrorKind::BackendUnsupported, message));
        }
        Ok(())
    }

    /// A gate is read-only whatever its file says. Of the job's options it takes only the consent to a text-only agent.
    fn resolve_gate(
        &self,
        catalog: &AgentCatalog,
        cwd: &Path,
        job: &Receipt,
        home: &Home,
    ) -> Result<Option<ResolvedGate>> {
        let Some(gate) = &self.spec.gate else { return Ok(None) };
        let options = TurnOptions {
            timeout: gate.timeout,
            text_seat: self.spec.options.text_seat,
            max_permission: Some(Tier::ReadOnly),
            ..TurnOptions::default()
        };
        let setup = TurnSetup::new(cwd.to_owned(), self.env.clone(), Tier::ReadOnly, options);
        let agent = Agent::find(catalog, &gate.agent, &self.env)?.resolve(setup, home)?;
        let question = gate::question(job, &self.prompt, self.spec.worktree.is_some());
        agent.receipt_for(&question, None)?;
        Ok(Some(ResolvedGate { agent, question }))
    }
}

impl AgentRecipe {
    pub fn resolve(self, home: &Home) -> Result<ResolvedAgent> {
        self.agent.resolve(self.setup, home)
    }
}

impl ResolvedJob {
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }
}

/// Adds the fields that Summon's envelope has for a missing CLI, and for an agent without tools.
fn add_refusal_details(error: &Error, backend: &dyn Backend, env: &Env, details: &mut Details) {
    let installed = backends::clis().filter(|cli| runtime::installed::find(cli, env).is_some());
    let usable: Vec<_> = installed.map(|cli| cli.program).collect();
    if error.kind == ErrorKind::MissingExecutable
        && let Some(cli) = backend.cli()
    {
        let setup =
            json!({"backend": cli.program, "install": cli.install, "auth": cli.login, "usable_backends": usable});
        details.insert("setup".into(), setup);
    } else if error.kind == ErrorKind::TextSeatNoTools {
        details.insert("blocked_reason".into(), json!(error.kind));
        let mut text_seat = envelope::text_seat(false);
        text_seat["suggested_reroutes"] = json!(usable);
        text_seat["hint"] = json!(error.hints.first());
        details.insert("text_seat".into(), text_seat);
    }
}

impl Refusal {
    pub fn into_envelope(self) -> Envelope {
        let mut envelope = Envelope::refusal(self.error);
        envelope.details.extend(*self.details);
        envelope
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, details: Box::default() }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}
