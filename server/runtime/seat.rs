//! From an agent's name to something that can be launched. Every refusal that costs nothing happens here.

use super::{billing, warden};
use crate::{
    backends::{self, Backend, Cli, Plan, Request},
    host::{self, Home, files, git, platform},
    model::{
        Effort, Env, Error, ErrorKind, Result, Tier,
        id::{self, TurnId},
        report,
        room::Identity,
        turn::{Billing, Receipt},
    },
    roster::{self, Agent, Definition, Lifecycle, Roster, Search, providers, providers::Endpoint, trust::Claim},
};
use serde_json::json;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub fn roster(search: &Search, cwd: &Path, env: &Env, home: &Home) -> Result<Roster> {
    Roster::open(search, cwd, env, home, backends::clis().map(|cli| cli.program).collect())
}

/// An agent whose file was found and understood.
pub struct Cast {
    pub agent: Agent,
    pub definition: Definition,
    pub backend: &'static dyn Backend,
    pub endpoint: Option<Endpoint>,
    warnings: Vec<String>,
}

/// How a caller wants an agent run.
pub struct Order {
    pub cwd: PathBuf,
    pub env: Env,
    pub tier: Tier,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub timeout: Duration,
    pub allow_text_only: bool,
    pub steerable: bool,
    /// Added to the agent's instructions, to say what kind of turn this is.
    pub setting: Option<String>,
}

/// An agent that may be run, with everything settled but the prompt.
pub struct Seat {
    cast: Cast,
    order: Order,
    program: Option<PathBuf>,
    billing: Billing,
    instructions: String,
    database: PathBuf,
}

impl Cast {
    pub fn find(roster: &Roster, name: &str, env: &Env) -> Result<Self> {
        let agent = roster.find(name)?;
        let definition = agent.definition.clone()?;
        let in_file = |error: Error| match &agent.origin.file {
            Some(file) => Error { message: format!("{}: {}", file.display(), error.message), ..error },
            None => error,
        };
        let named = definition.backend.as_deref().unwrap_or_else(|| default_backend(&definition, env));
        let backend = backends::find(named).map_err(in_file)?;
        let endpoint =
            backend.cli().is_none().then(|| providers::resolve(&definition, roster.providers_folder(&agent), env));
        let endpoint = endpoint.transpose().map_err(in_file)?;
        Ok(Self { warnings: roster.warnings(&agent), agent, definition, backend, endpoint })
    }

    pub fn claim(&self, tier: Tier) -> Claim<'_> {
        Claim { agent: &self.agent, definition: &self.definition, tier, endpoint: self.endpoint.as_ref() }
    }

    /// The path of its CLI, or `None` for an API.
    pub fn program(&self, env: &Env) -> Result<Option<PathBuf>> {
        let find = |cli: &Cli| {
            platform::find_program(cli.program, env).ok_or_else(|| {
                Error::new(ErrorKind::MissingExecutable, format!("`{}` is not installed, or not on PATH.", cli.program))
                    .hint(format!("Install it with `{}`, then sign in with `{}`.", cli.install, cli.login))
            })
        };
        self.backend.cli().map(find).transpose()
    }

    /// Whether its file lets it run at `tier` at all.
    pub fn check(&self, tier: Tier) -> Result<()> {
        let (name, definition) = (&self.agent.name, &self.definition);
        if definition.lifecycle == Lifecycle::Retired {
            let error = Error::new(ErrorKind::AgentRetired, format!("`{name}` is retired."));
            return Err(definition.successor.iter().fold(error, |error, next| error.hint(format!("Use `{next}`."))));
        }
        if let Some(key) = definition.unsupported.first() {
            let message = format!("`{name}` sets `{key}`, which Convene does not support, so it was not run.");
            return Err(Error::new(ErrorKind::BackendUnsupported, message).hint("Remove that line to run it without."));
        }
        match definition.ceiling.filter(|ceiling| tier > *ceiling) {
            Some(ceiling) => Err(Error::new(
                ErrorKind::PermissionUnsupported,
                format!("`{name}` is limited to {ceiling} by its file."),
            )
            .hint(format!("Give it `permission: {tier}` there."))),
            None => Ok(()),
        }
    }

    pub fn seat(mut self, mut order: Order, home: &Home) -> Result<Seat> {
        order.cwd = files::existing_folder(&order.cwd, "working folder")?;
        self.check(order.tier)?;
        self.claim(order.tier).check(&order.env, home)?;
        self.check_text_seat(&order)?;
        order.model = order.model.or(self.definition.model.clone());
        order.model.iter().try_for_each(|model| self.check_model(model))?;
        order.effort = self.effort(&order)?;
        let program = self.program(&order.env)?;

        let read = |path: &Path| std::fs::read_to_string(path).ok();
        let billing = match (self.backend.cli(), &self.endpoint) {
            (Some(cli), _) => billing::of_cli(cli, &mut order.env, self.definition.bill_api, &read)?,
            (None, Some(endpoint)) => billing::of_endpoint(endpoint),
            (None, None) => return Err(Error::internal("a backend has neither a CLI nor an endpoint")),
        };
        if self.definition.lifecycle == Lifecycle::Deprecated {
            let next = self.definition.successor.as_ref().map(|next| format!(" Use `{next}`.")).unwrap_or_default();
            self.warnings.push(format!("`{}` is deprecated.{next}", self.agent.name));
        }
        let instructions = self.instructions(&order);
        Ok(Seat { cast: self, order, program, billing, instructions, database: home.database() })
    }

    fn check_text_seat(&self, order: &Order) -> Result<()> {
        let allowed = order.allow_text_only || self.definition.text_only || order.env.is_on("SUMMON_ALLOW_TEXT_ONLY");
        let hint = match self.backend.cli() {
            None if order.env.is_on("SUMMON_REQUIRE_TOOLS") => {
                "SUMMON_REQUIRE_TOOLS is set; use an agent that has a CLI."
            }
            None if !allowed => {
                "Put what it needs in the prompt and pass --allow-text-only, or use an agent that has a CLI."
            }
            _ => return Ok(()),
        };
        let message = format!("`{}` is text-only: it has no tools and cannot see your files.", self.agent.name);
        Err(Error::new(ErrorKind::TextSeatNoTools, message).hint(hint))
    }

    fn check_model(&self, model: &str) -> Result<()> {
        check_word("model", model)?;
        match self.backend.cli().zip(backends::serving(model)) {
            Some((own, other)) if own.program != other.program => {
                let message = format!("`{model}` is a model for {}, not for {}.", other.program, own.program);
                Err(Error::new(ErrorKind::BackendModelIncompatible, message)
                    .hint(format!("Use an agent that has `run-agent: {}`.", other.program)))
            }
            _ => Ok(()),
        }
    }

    fn effort(&mut self, order: &Order) -> Result<Option<Effort>> {
        let chosen = order.effort.or(self.definition.effort);
        if self.backend.cli().is_none() {
            let unused = chosen.filter(|effort| *effort != Effort::None);
            self.warnings.extend(unused.map(|effort| format!("Effort `{effort}` has no effect on an API agent.")));
            return Ok(None);
        }
        let effort = match (chosen, order.env.get("SUMMON_DEFAULT_EFFORT")) {
            (Some(effort), _) => effort,
            (None, Some(text)) => {
                text.parse().map_err(|error: Error| error.hint("It comes from SUMMON_DEFAULT_EFFORT."))?
            }
            (None, None) => Effort::High,
        };
        Ok(Some(effort).filter(|effort| *effort != Effort::None))
    }

    fn instructions(&mut self, order: &Order) -> String {
        let (memory, warning) = roster::memory(&order.cwd);
        self.warnings.extend(warning);
        // Shutting out a repository's settings also stops a CLI from loading the repository's notes by itself.
        let notes = self.backend.cli().and_then(|cli| {
            let mut places = order.cwd.ancestors().map(|folder| folder.join(cli.project_notes));
            places
                .find(|file| file.is_file())
                .map(|file| format!("The project's conventions are in {}.", file.display()))
        });
        let memory = (!memory.is_empty()).then(|| format!("## Project memory\n\n{memory}"));
        let own = Some(self.definition.instructions.clone()).filter(|text| !text.is_empty());
        [own, memory, notes, order.setting.clone()].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }
}

impl Seat {
    pub fn plan(&self, prompt: &str, resume: Option<&str>, history: &[(String, String)]) -> Result<(Receipt, Plan)> {
        let (Self { cast, order, .. }, backend) = (self, self.cast.backend.name());
        if prompt.len() > self.prompt_limit() {
            let message = format!("The prompt is {} bytes, and {backend} takes {}.", prompt.len(), self.prompt_limit());
            return Err(Error::new(ErrorKind::PromptTooLarge, message)
                .hint("Save the material in the project, and ask the agent to read it there."));
        }
        resume.into_iter().try_for_each(|session| check_word("session id", session))?;
        let plan = cast.backend.plan(&Request {
            prompt,
            instructions: &self.instructions,
            cwd: &order.cwd,
            tier: order.tier,
            model: order.model.as_deref(),
            effort: order.effort,
            args: &cast.definition.args,
            resume,
            history,
            endpoint: cast.endpoint.as_ref(),
            steerable: order.steerable,
            env: &order.env,
            database: &self.database,
        })?;
        let prompt_sha256 = id::sha256(prompt);
        let request = json!([
            cast.agent.name,
            cast.agent.origin.sha256,
            prompt_sha256,
            order.cwd,
            backend,
            plan.model,
            order.effort,
            order.tier,
            resume
        ]);
        let receipt = Receipt {
            agent: cast.agent.name.clone(),
            agent_def: cast.agent.origin.clone(),
            backend: backend.to_owned(),
            text_only: self.is_text_only(),
            cwd: order.cwd.clone(),
            tier: order.tier,
            permission_flags: plan.permission_flags.clone(),
            model: plan.model.clone(),
            effort: order.effort,
            billing: self.billing.clone(),
            timeout_ms: order.timeout.as_millis() as u64,
            resumes: resume.map(String::from),
            wants_report: report::is_requested(&cast.definition.instructions),
            request_sha256: id::sha256_json(request),
            prompt_sha256,
            git_head: git::head(&order.cwd),
            warnings: cast.warnings.clone(),
        };
        Ok((receipt, plan))
    }

    pub fn identity(&self) -> Identity {
        let Self { cast, order, .. } = self;
        let login = cast.backend.cli().map(|cli| {
            let urls: Vec<_> = cli.base_url_variables.iter().map(|name| order.env.get(name)).collect();
            (cli.config_dir(&order.env).map(|dir| dir.display().to_string()), urls)
        });
        let endpoint = cast.endpoint.as_ref().map(|endpoint| (endpoint.url(""), &endpoint.key_variable));
        Identity {
            backend: cast.backend.name().to_owned(),
            model: order.model.clone(),
            tier: order.tier,
            cwd: order.cwd.clone(),
            definition_sha256: cast.agent.origin.sha256.clone(),
            account_sha256: id::sha256_json(json!([login, endpoint])),
            billing: self.billing.source,
        }
    }

    pub fn cast(&self) -> &Cast {
        &self.cast
    }

    pub fn program(&self) -> Option<&Path> {
        self.program.as_deref()
    }

    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    pub fn prompt_limit(&self) -> usize {
        self.cast.backend.prompt_limit()
    }

    pub fn is_text_only(&self) -> bool {
        self.program.is_none()
    }

    pub(super) fn env(&self) -> &Env {
        &self.order.env
    }

    pub(super) fn command(&self, turn: &TurnId, args: Vec<String>, overrides: &[(&str, &str)]) -> warden::Command {
        let mut env = self.order.env.clone();
        backends::clis().flat_map(|cli| cli.session_markers).for_each(|name| env.remove(name));
        overrides.iter().for_each(|(name, value)| env.set(name, value));
        env.set("PWD", &self.order.cwd);
        env.set(host::TURN_VARIABLE, turn.as_str());
        warden::Command { program: self.program.clone().unwrap_or_default(), args, cwd: self.order.cwd.clone(), env }
    }
}

/// For a file that names no backend: its model's vendor, else the CLI that is calling, else the first installed.
fn default_backend(definition: &Definition, env: &Env) -> &'static str {
    let installed = || backends::clis().find(|cli| platform::find_program(cli.program, env).is_some());
    definition
        .model
        .as_deref()
        .and_then(backends::serving)
        .or_else(|| backends::caller(env))
        .or_else(installed)
        .map_or(backends::ALL[0].name(), |cli| cli.program)
}

/// A value that goes on a command line must not be readable as a flag.
fn check_word(what: &str, word: &str) -> Result<()> {
    if word.trim().is_empty() || word.starts_with('-') || word.contains(char::is_control) {
        return Err(Error::invalid(format!("`{}` is not a {what}.", word.escape_debug())));
    }
    Ok(())
}
