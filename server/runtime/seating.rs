//! Settles how an agent will run. Every refusal that needs no prompt, and costs nothing, happens here.

use super::{Cast, Seat, billing, disk::RealDisk, project};
use crate::{
    backends::{self, Disk},
    host::{Home, files},
    model::{
        Effort, Env, Error, ErrorKind, Result, Tier,
        terms::{Terms, TextSeat, Transport},
        turn::ExactSource,
    },
    roster::{
        Lifecycle,
        profiles::{AuthMode, Profile},
    },
};
use std::path::{Path, PathBuf};

const READ_ROOTS_LIMIT: usize = 16;

/// How a caller wants an agent run.
#[derive(Clone)]
pub struct Order {
    pub cwd: PathBuf,
    pub env: Env,
    pub tier: Tier,
    pub terms: Terms,
    /// Somebody is waiting to see the answer arrive.
    pub watched: bool,
    pub steerable: bool,
    /// Added to the agent's instructions, to say what kind of turn this is.
    pub setting: Option<String>,
}

impl Cast {
    pub fn seat(mut self, mut order: Order, home: &Home) -> Result<Seat> {
        order.cwd = files::existing_folder(&order.cwd, "working folder")?;
        self.clamp(&mut order);
        self.check(order.tier)?;
        self.claim(order.tier).check(&order.env, home)?;
        if let Some(remote) = self.remote.clone() {
            return self.seat_elsewhere(&remote.host, order, home);
        }
        self.check_text_seat(&order)?;
        order.terms.model = order.terms.model.or(self.definition.model.clone());
        order.terms.model.iter().try_for_each(|model| self.check_model(model))?;
        order.terms.transport = self.transport(&order)?;
        order.terms.read_roots = self.read_roots(&order)?;
        self.check_openrouter_options()?;
        let profile = self.sign_in(&mut order)?;
        order.terms.effort = self.effort(&order)?;
        let program = match profile.as_ref().and_then(|profile| profile.command.clone()) {
            Some(command) => Some(command),
            None => self.program(&order.env)?,
        };

        let read = |path: &Path| RealDisk.read_settings(path);
        let billing = match (self.backend.cli(), &self.endpoint) {
            (Some(cli), _) => {
                billing::of_cli(cli, &mut order.env, &self.definition.args, self.definition.bill_api, &read)?
            }
            (None, Some(endpoint)) => billing::of_endpoint(endpoint),
            (None, None) => return Err(Error::internal("a backend has neither a CLI nor an endpoint")),
        };
        if self.definition.lifecycle == Lifecycle::Deprecated {
            let next = self.definition.successor.as_ref().map(|next| format!(" Use `{next}`.")).unwrap_or_default();
            self.warnings.push(format!("`{}` is deprecated.{next}", self.agent.name));
        }
        let (memory, warning) = project::memory(&order.cwd, &order.env);
        self.warnings.extend(warning);
        let exact = (order.terms.require_exact_model.then_some(ExactSource::Cli))
            .or(self.definition.exact_model.then_some(ExactSource::Frontmatter));
        let profile = profile.as_ref().map(Profile::stamp);
        Ok(Seat {
            cast: self,
            origin: order.cwd.clone(),
            order,
            program,
            billing,
            exact,
            profile,
            memory,
            home: home.clone(),
        })
    }

    fn clamp(&mut self, order: &mut Order) {
        let Some(ceiling) = order.terms.max_permission else { return };
        order.tier = order.tier.min(ceiling);
        if !std::mem::take(&mut self.definition.args).is_empty() {
            self.warnings.push(format!("The agent's `args` were dropped, to hold it to {ceiling}."));
        }
    }

    fn check_text_seat(&self, order: &Order) -> Result<()> {
        let exported = order.env.is_on("SUMMON_ALLOW_TEXT_ONLY");
        let hint = match order.terms.text_seat {
            _ if !self.backend.is_text_only() => return Ok(()),
            _ if order.env.is_on("SUMMON_REQUIRE_TOOLS") => "SUMMON_REQUIRE_TOOLS is set; use an agent that has tools.",
            TextSeat::Refused => {
                "Tools were required of it, by --require-tools or for want of a vote's --text-only-consent."
            }
            TextSeat::IfExported if !exported => "In a fan-out, only SUMMON_ALLOW_TEXT_ONLY=1 allows such an agent.",
            TextSeat::IfDeclared if !exported && !self.definition.text_only => {
                "Put what it needs in the prompt and pass --allow-text-only, or use an agent that has tools."
            }
            _ => return Ok(()),
        };
        let message = format!("`{}` is text-only: it has no tools and cannot see your files.", self.agent.name);
        Err(Error::new(ErrorKind::TextSeatNoTools, message).hint(hint))
    }

    fn check_model(&self, model: &str) -> Result<()> {
        check_word("model", model)?;
        match self.backend.cli().zip(backends::serving(model)) {
            Some((own, other)) if own.program != other.program && !self.backend.is_multi_vendor() => {
                let message = format!("`{model}` is a model for {}, not for {}.", other.program, own.program);
                Err(Error::new(ErrorKind::BackendModelIncompatible, message)
                    .hint(format!("Use an agent that has `run-agent: {}`.", other.program)))
            }
            _ => Ok(()),
        }
    }

    fn check_openrouter_options(&self) -> Result<()> {
        if self.definition.openrouter_options.is_none() || self.backend.takes_openrouter_options() {
            return Ok(());
        }
        let message = format!("{} cannot be given `openrouter_options`.", self.backend.name());
        Err(Error::new(ErrorKind::BackendUnsupported, message).hint("Remove that line, or use `run-agent: opencode`."))
    }

    fn effort(&mut self, order: &Order) -> Result<Option<Effort>> {
        let chosen = order.terms.effort.or(self.definition.effort);
        if !self.backend.takes_effort() {
            let (unused, backend) = (chosen.filter(|effort| *effort != Effort::None), self.backend.name());
            self.warnings.extend(unused.map(|effort| format!("Effort `{effort}` has no effect on {backend}.")));
            return Ok(None);
        }
        if let Some(named) = self.backend.cli().and_then(|cli| cli.effort_in(&self.definition.args)) {
            let effort = named.parse().ok();
            let unused = chosen.filter(|chosen| *chosen != effort.unwrap_or(Effort::None));
            self.warnings.extend(unused.map(|chosen| format!("Effort `{chosen}` gives way to `{named}` in `args`.")));
            return Ok(effort.filter(|effort| *effort != Effort::None));
        }
        let effort = match (chosen, order.env.get("SUMMON_DEFAULT_EFFORT")) {
            (Some(effort), _) => effort,
            (None, Some(text)) => {
                text.parse().map_err(|error: Error| error.hint("It comes from SUMMON_DEFAULT_EFFORT."))?
            }
            (None, None) if self.agent.is_cli || self.has_own_effort(&order.env) => Effort::None,
            (None, None) => self.backend.default_effort(),
        };
        Ok(Some(effort).filter(|effort| *effort != Effort::None))
    }

    fn has_own_effort(&self, env: &Env) -> bool {
        let read = |path: &Path| RealDisk.read_settings(path);
        self.backend.cli().is_some_and(|cli| backends::own_effort::is_set(cli, env, &read))
    }

    fn transport(&self, order: &Order) -> Result<Option<Transport>> {
        match order.terms.transport.or(self.definition.transport) {
            // Summon's name for the default, whatever the backend.
            Some(Transport::Subprocess) if !self.backend.speaks(Transport::Subprocess) => Ok(None),
            Some(transport) if !self.backend.speaks(transport) => Err(Error::new(
                ErrorKind::BackendUnsupported,
                format!("{} cannot be run over the {transport} transport.", self.backend.name()),
            )),
            chosen => Ok(chosen),
        }
    }

    fn read_roots(&self, order: &Order) -> Result<Vec<PathBuf>> {
        let mut roots = Vec::new();
        for root in self.definition.read_roots.iter().chain(&order.terms.read_roots) {
            if root.is_relative() || root.is_symlink() {
                return Err(Error::invalid(format!("The read root {} must be absolute, and no link.", root.display())));
            }
            roots.push(files::existing_folder(root, "read root")?);
        }
        roots.sort();
        roots.dedup();
        let unsupported = |why: String| Error::new(ErrorKind::PermissionUnsupported, why);
        match roots.len() {
            0 => Ok(roots),
            count if count > READ_ROOTS_LIMIT => {
                Err(Error::invalid(format!("There are {count} read roots, and the limit is {READ_ROOTS_LIMIT}.")))
            }
            _ if !self.backend.takes_read_roots() => {
                Err(unsupported(format!("{} cannot be given read roots.", self.backend.name()))
                    .hint("Use an agent on claude or gemini, or copy the material into the working folder."))
            }
            _ if order.tier != Tier::ReadOnly => {
                Err(unsupported(format!("At {}, the agent could also write to its read roots.", order.tier))
                    .hint("Add --max-permission read-only."))
            }
            _ => Ok(roots),
        }
    }

    /// Points the turn's environment at a named profile, if one is chosen.
    fn sign_in(&self, order: &mut Order) -> Result<Option<Profile>> {
        let Some(name) = order.terms.profile.as_ref().or(self.definition.profile.as_ref()) else { return Ok(None) };
        let profile = Profile::find(name, &order.env)?;
        profile.check(self.backend.name(), order.terms.model.as_deref(), &order.cwd)?;
        enter(&profile, self.backend, &mut order.env).map(|()| Some(profile))
    }
}

/// Makes `env` the environment in which a backend's CLI uses the profile's login.
pub fn enter(profile: &Profile, backend: &dyn backends::Backend, env: &mut Env) -> Result<()> {
    let cli = backend.cli().filter(|cli| !cli.config_dir.0.is_empty()).ok_or_else(|| {
        Error::new(ErrorKind::BackendUnsupported, format!("{} cannot use a profile.", backend.name()))
    })?;
    env.set(cli.config_dir.0, &profile.config_dir);
    if profile.auth_mode == Some(AuthMode::Login) {
        cli.key_variables
            .iter()
            .chain(cli.base_url_variables)
            .chain(cli.login_variables)
            .chain(cli.cloud_switches)
            .for_each(|name| env.remove(name));
    }
    Ok(())
}

/// A value that goes on a command line must not be readable as a flag.
pub(super) fn check_word(what: &str, word: &str) -> Result<()> {
    if word.trim().is_empty() || word.starts_with('-') || word.contains(char::is_control) {
        return Err(Error::invalid(format!("`{}` is not a {what}.", word.escape_debug())));
    }
    Ok(())
}
