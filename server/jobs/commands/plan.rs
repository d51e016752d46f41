//! Decides, before a job starts, which of the project's commands it runs and how each is confined.

use crate::{
    host::Home,
    jobs::{JobSource, model::Spec},
    model::{
        Env, Error, Result, Tier,
        check::{CheckRequest, SandboxConsent},
        worktree::{Checkout, Worktree},
    },
    roster::project_config::{ProjectConfig, SandboxSettings, WorktreeInclude},
    runtime::commands::{CommandRequest, Confinement},
};
use serde_json::{Value, json};

/// The project's settings as they were when a job was dispatched, with what its caller asked.
#[derive(Clone)]
pub struct CommandPlan {
    pub config: ProjectConfig,
    pub include: WorktreeInclude,
    /// Whether the job ends with a check, and with which.
    pub check: Option<CheckRequest>,
    pub consent: SandboxConsent,
    /// Other machines may have written to the checkout, so not even its first set-up runs as the user.
    pub distrusts_checkout: bool,
    pub env: Env,
}

impl CommandPlan {
    /// The plan for a job at `tier`. A job that has no worktree, or that only reads and is not checked, needs none.
    pub fn of_job(spec: &Spec, source: &JobSource, tier: Tier, env: &Env, home: &Home) -> Result<Option<Self>> {
        if spec.worktree.is_none() || (tier == Tier::ReadOnly && spec.check.is_none()) {
            return Ok(None);
        }
        let mut config = ProjectConfig::load(&spec.cwd, env, home)?;
        if spec.skips_setup {
            config.setup.clear();
        }
        let plan = Self {
            config,
            include: WorktreeInclude::load(&spec.cwd, env, home)?,
            check: spec.check.clone(),
            consent: spec.consent,
            distrusts_checkout: source.guest().is_some_and(|guest| guest.needs_trust),
            env: env.clone(),
        };
        if plan.check.is_some() && plan.check_commands().is_empty() {
            return Err(Error::invalid("This project has no check yet.")
                .hint("`convene init` proposes one. Or name a command, as in --check \"npm test\"."));
        }
        if plan.check_commands().iter().any(|command| command.trim().is_empty() || command.contains('\0')) {
            return Err(Error::invalid("The check's command is empty, or is not text."));
        }
        Ok(Some(plan))
    }

    /// The caller's commands, or else the project's.
    pub fn check_commands(&self) -> &[String] {
        match &self.check {
            Some(request) if !request.commands.is_empty() => &request.commands,
            _ => &self.config.check,
        }
    }

    /// Whether the job is sure to need the sandbox. A set-up that needs it comes before anything is paid for anyway.
    pub fn needs_sandbox(&self) -> bool {
        self.check.is_some() && !self.consent.no_sandbox
    }

    /// Whether there is anything to do in the worktree before the agent starts.
    pub fn prepares(&self) -> bool {
        !self.config.setup.is_empty() || matches!(self.include, WorktreeInclude::Patterns(_))
    }

    pub fn warning(&self) -> Option<String> {
        if let WorktreeInclude::Untrusted(warning) = &self.include { Some(warning.clone()) } else { None }
    }

    pub(super) fn setup_request(&self, worktree: &Worktree, is_users_code: bool, home: &Home) -> CommandRequest {
        let mut settings = self.config.sandbox.clone();
        settings.network |= self.consent.setup_network;
        let confinement = if is_users_code { None } else { self.confinement(worktree, settings, home) };
        CommandRequest {
            commands: self.config.setup.clone(),
            cwd: worktree.path.join(&self.config.folder),
            env: self.env.clone(),
            time_limit: self.config.setup_timeout,
            confinement: confinement.map(|confinement| Confinement { is_setup: true, ..confinement }),
        }
    }

    pub(super) fn check_request(&self, worktree: &Worktree, home: &Home) -> CommandRequest {
        let is_callers = self.check.as_ref().is_some_and(|request| !request.commands.is_empty());
        CommandRequest {
            commands: self.check_commands().to_vec(),
            // A command that the caller typed means what it would in the caller's folder.
            cwd: if is_callers { worktree.cwd.clone() } else { worktree.path.join(&self.config.folder) },
            env: self.env.clone(),
            time_limit: self.check.as_ref().and_then(|request| request.time_limit).unwrap_or(self.config.check_timeout),
            confinement: self.confinement(worktree, self.config.sandbox.clone(), home),
        }
    }

    fn confinement(&self, worktree: &Worktree, settings: SandboxSettings, home: &Home) -> Option<Confinement> {
        if self.consent.no_sandbox {
            return None;
        }
        Some(Confinement {
            workspace: worktree.path.clone(),
            origin: worktree.origin(),
            git_dir: Some(worktree.git_dir.clone()),
            settings,
            private_folder: Some(home.sandbox_of(&worktree.id)),
            is_setup: false,
            home: home.clone(),
        })
    }

    /// What `--dry-run` says of the commands.
    pub fn preview(&self) -> Value {
        json!({
            "setup": self.config.setup,
            "check": if self.check.is_some() { self.check_commands() } else { &[] },
            "sandboxed": !self.consent.no_sandbox,
            "network": self.consent.no_sandbox || self.config.sandbox.network,
        })
    }
}

impl Spec {
    /// Refuses the options of a worktree in a request that has none, or whose worktree is on another machine.
    pub(in crate::jobs) fn check_worktree_options(&self, is_remote: bool) -> Result<()> {
        let is_new = matches!(self.worktree, Some(Checkout::New(_)));
        let options = [
            ("--check", self.check.is_some(), self.worktree.is_some()),
            ("--base", self.start.base.is_some(), is_new),
            ("--with-changes", self.start.with_changes, is_new),
            ("--no-setup", self.skips_setup, self.worktree.is_some()),
            ("--no-sandbox", self.consent.no_sandbox, self.worktree.is_some()),
            ("--setup-network", self.consent.setup_network, self.worktree.is_some()),
        ];
        for (flag, is_given, is_possible) in options {
            if is_given && is_remote {
                return Err(Error::invalid(format!("{flag} cannot go with a job on another machine.")));
            }
            if is_given && !is_possible {
                let needed = if self.worktree.is_some() { "a new worktree" } else { "--worktree" };
                return Err(Error::invalid(format!("{flag} needs {needed}.")));
            }
        }
        Ok(())
    }
}
