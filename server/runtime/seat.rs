//! An agent that may be run, with everything settled but the prompt.

use super::{Cast, Order, disk::RealDisk, project, scratch, seating::check_word, warden};
use crate::{
    backends::{self, Plan, Request, hosts::Front, logins, project::ProjectSettings},
    host::{self, Home, attachments, git, platform},
    model::{
        Env, Error, ErrorKind, Result,
        id::{self, TurnId},
        lane::Scope,
        now_ms, report,
        room::Identity,
        terms::Terms,
        turn::{Billing, ExactSource, ProfileStamp, Receipt},
    },
};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Seat {
    pub(super) cast: Cast,
    /// With the agent's own settings filled in.
    pub(super) order: Order,
    /// The folder that it was seated in. The working folder is this one, or its copy in a worktree.
    pub(super) origin: PathBuf,
    pub(super) program: Option<PathBuf>,
    pub(super) billing: Billing,
    pub(super) exact: Option<ExactSource>,
    pub(super) profile: Option<ProfileStamp>,
    pub(super) memory: String,
    pub(super) home: Home,
}

impl Seat {
    pub fn plan(&self, prompt: &str, resume: Option<&str>, history: &[(String, String)]) -> Result<(Receipt, Plan)> {
        let (Self { cast, order, .. }, backend, terms) = (self, self.cast.backend.name(), self.terms());
        if prompt.len() > self.prompt_limit() {
            let message = format!("The prompt is {} bytes, and {backend} takes {}.", prompt.len(), self.prompt_limit());
            return Err(Error::new(ErrorKind::PromptTooLarge, message)
                .hint("Save the material in the project, and ask the agent to read it there."));
        }
        if let Some(lane) = &terms.lane {
            lane.scope.must_cover_memory(&self.memory)?;
        }
        resume.into_iter().try_for_each(|session| check_word("session id", session))?;
        let unsupported = |what| Error::new(ErrorKind::BackendUnsupported, format!("{backend} cannot {what}."));
        if terms.asks && !cast.backend.takes_approvals() {
            return Err(unsupported("ask for approval").hint("claude, codex, opencode and your own ACP agents can."));
        }
        if !terms.allow_tools.is_empty() && !cast.backend.takes_mcp_tools() {
            return Err(unsupported("be allowed single MCP tools"));
        }
        let front = terms
            .subagent
            .as_ref()
            .map(|_| Front { program: platform::own_path(), home: Some(self.home.path().to_owned()) });
        let project = self.project_settings()?;
        project.check_tier(backend, order.tier)?;
        let mut instructions = self.instructions();
        if let Some(briefing) = project.briefing(order.tier) {
            instructions = format!("{instructions}\n\n{briefing}").trim_start().to_owned();
        }
        let mut plan = cast.backend.plan(&Request {
            prompt,
            instructions: &instructions,
            cwd: &order.cwd,
            tier: order.tier,
            tier_is_declared: cast.definition.ceiling == Some(order.tier) && terms.max_permission.is_none(),
            isolation: terms.isolation,
            transport: terms.transport,
            may_choose_acp: !terms.no_acp_fallback && order.env.get("SUMMON_ACP_FALLBACK") != Some("0"),
            watched: order.watched,
            read_roots: &terms.read_roots,
            attachments: &terms.attachments,
            all_attachments: attachments::root(&self.home).as_deref(),
            project: &project,
            asks: terms.asks,
            allow_tools: &terms.allow_tools,
            native_subagents: terms.native_subagents,
            front: front.as_ref(),
            openrouter_options: cast.definition.openrouter_options.as_ref(),
            model: terms.model.as_deref(),
            effort: terms.effort,
            args: &cast.definition.args,
            resume,
            history,
            endpoint: cast.endpoint.as_ref(),
            steerable: order.steerable,
            program: self.program.as_deref(),
            env: &order.env,
            database: &self.home.database(),
            convene: &platform::own_path(),
            scratch: &scratch::choose(&self.home),
            disk: &RealDisk,
        })?;
        plan.warnings.extend(project.unenforced(backend, order.tier, plan.enforcement));
        plan.warnings.extend(project.warnings);
        self.exact.iter().try_for_each(|_| super::exact::check_plan(&plan, backend))?;
        let prompt_sha256 = id::sha256(prompt);
        let request = json!([
            cast.agent.name,
            cast.agent.origin.sha256,
            prompt_sha256,
            order.cwd,
            backend,
            plan.model,
            terms.effort,
            order.tier,
            resume,
            cast.definition.args,
            terms.read_roots,
            self.profile,
            self.exact.is_some(),
            self.memory,
            cast.remote
        ]);
        let receipt = Receipt {
            agent: cast.agent.name.clone(),
            agent_def: cast.agent.origin.clone(),
            backend: backend.to_owned(),
            host: cast.remote.as_ref().map(|remote| remote.host.clone()),
            is_local: cast.endpoint.iter().any(|endpoint| endpoint.is_loopback()),
            text_only: self.is_text_only(),
            transport: plan.transport,
            cwd: order.cwd.clone(),
            tier: order.tier,
            permission_flags: plan.permission_flags.clone(),
            model: plan.model.clone(),
            exact: self.exact,
            effort: terms.effort,
            profile: self.profile.clone(),
            read_roots: terms.read_roots.clone(),
            billing: self.billing.clone(),
            timeout_ms: terms.timeout.as_millis() as u64,
            max_runtime_ms: terms.max_runtime.map(|limit| limit.as_millis() as u64),
            resumes: resume.map(String::from),
            wants_report: report::is_requested(&cast.definition.instructions),
            request_sha256: id::sha256_json(request),
            prompt_sha256,
            memory_sha256: Scope::digest_of_memory(&self.memory),
            git_head: git::head(&order.cwd).filter(|_| cast.remote.is_none()),
            warnings: [&cast.warnings[..], &plan.warnings].concat(),
        };
        Ok((receipt, plan))
    }

    /// Read anew for each turn, so that a rule which was added while it waited holds. An agent that has no tools cannot
    /// reach a file, and one on another machine is held by the project there.
    pub(super) fn project_settings(&self) -> Result<ProjectSettings> {
        if self.is_text_only() || self.cast.remote.is_some() {
            return Ok(ProjectSettings::default());
        }
        project::settings(&self.order.cwd, &self.origin, &self.order.env)
    }

    pub fn identity(&self) -> Identity {
        let Self { cast, order, .. } = self;
        let login = cast.backend.cli().map(|cli| {
            let urls: Vec<_> = cli.base_url_variables.iter().map(|name| order.env.get(name)).collect();
            (cli.config_dir(&order.env).map(|dir| dir.display().to_string()), urls)
        });
        let endpoint = cast.endpoint.as_ref().map(|endpoint| (endpoint.url(""), &endpoint.key_variable));
        Identity {
            backend: cast.label(),
            model: order.terms.model.clone(),
            tier: order.tier,
            cwd: order.cwd.clone(),
            definition_sha256: cast.agent.origin.sha256.clone(),
            account_sha256: id::sha256_json(json!([login, endpoint, cast.remote])),
            billing: self.billing.source,
        }
    }

    pub fn cast(&self) -> &Cast {
        &self.cast
    }

    pub fn program(&self) -> Option<&Path> {
        self.program.as_deref()
    }

    pub fn terms(&self) -> &Terms {
        &self.order.terms
    }

    pub fn instructions(&self) -> String {
        // Shutting out a repository's settings also stops a CLI from loading the repository's notes by itself.
        let notes = self.cast.backend.cli().filter(|_| !self.is_text_only()).and_then(|cli| {
            let mut places = self.order.cwd.ancestors().map(|folder| folder.join(cli.project_notes));
            let file = places.find(|file| file.is_file())?;
            Some(format!("The project's conventions are in {}.", file.display()))
        });
        let memory = (!self.memory.is_empty()).then(|| format!("## Project memory\n\n{}", self.memory));
        let own = Some(self.cast.definition.instructions.clone()).filter(|text| !text.is_empty());
        [own, memory, notes, self.order.setting.clone()].into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// The same agent, with the same project memory, at work in a copy of its folder.
    pub fn moved_to(mut self, cwd: PathBuf) -> Self {
        self.order.cwd = cwd;
        self
    }

    /// The same agent, able to open the attachments in these folders.
    pub fn with_attachments(mut self, folders: Vec<PathBuf>) -> Self {
        self.order.terms.attachments = folders;
        self
    }

    pub fn prompt_limit(&self) -> usize {
        self.cast.backend.prompt_limit()
    }

    pub fn is_text_only(&self) -> bool {
        self.cast.backend.is_text_only()
    }

    pub(super) fn env(&self) -> &Env {
        &self.order.env
    }

    pub(super) fn command(
        &self,
        turn: &TurnId,
        args: Vec<String>,
        overrides: &[(&str, String)],
        (withheld, blanked): (&[String], &[String]),
    ) -> warden::Command {
        let mut env = self.order.env.clone();
        git::remove_repository_variables(&mut env);
        backends::clis().flat_map(|cli| cli.session_markers).for_each(|name| env.remove(name));
        withheld.iter().for_each(|name| env.remove(name));
        blanked.iter().filter(|name| self.order.env.get_os(name).is_none()).for_each(|name| env.set(name, ""));
        overrides.iter().for_each(|(name, value)| env.set(name, value));
        env.set("PWD", &self.order.cwd);
        env.set(host::TURN_VARIABLE, turn.as_str());
        let (program, cwd) = (self.program.clone().unwrap_or_default(), self.order.cwd.clone());
        let mut refresh = None;
        if let Some(cli) = self.cast.backend.cli() {
            logins::forbid_interactive_login(cli, &mut env);
            refresh = logins::refresh(cli, &self.order.env, self.terms().model.as_deref(), &RealDisk, now_ms());
        }
        warden::Command { program, args, cwd, env, refresh, may_keep: self.terms().keep_processes }
    }
}
