//! Reads profiles, which are named vendor logins, from the user's own `~/.agents/summon-profiles.json`.

use crate::{
    host::files,
    model::{Env, Error, ErrorKind, Result, id, turn::ProfileStamp},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub cli: String,
    pub config_dir: PathBuf,
    /// A program to run in place of the one on `PATH`.
    pub command: Option<PathBuf>,
    /// The only models that the profile may be asked for. If it is empty, any may be.
    #[serde(default)]
    pub models: Vec<String>,
    pub auth_mode: Option<AuthMode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    /// Only the login in `config_dir` counts, and no key from the environment.
    Login,
}

#[derive(Deserialize)]
struct Registry {
    profiles: Map<String, Value>,
}

impl Profile {
    pub fn find(name: &str, env: &Env) -> Result<Self> {
        let file = env.path("HOME").unwrap_or_default().join(".agents/summon-profiles.json");
        let missing = Error::invalid(format!("There is no profile named `{name}`."));
        let where_to_add = format!("Profiles are listed in {}.", file.display());
        if !file.is_absolute() || !file.is_file() {
            return Err(missing.hint(where_to_add));
        }
        let invalid = |cause: String| Error::new(ErrorKind::ConfigInvalid, format!("{}: {cause}", file.display()));
        let Registry { profiles } =
            serde_json::from_str(&files::read_text(&file, 1 << 20)?).map_err(|cause| invalid(cause.to_string()))?;
        let entry = profiles
            .get(name)
            .ok_or_else(|| missing.suggest(name, profiles.keys().map(String::as_str)).hint(where_to_add))?;
        let mut profile = Self::deserialize(entry).map_err(|cause| invalid(format!("profile `{name}`: {cause}")))?;
        if profile.config_dir.is_relative() || profile.command.as_ref().is_some_and(|command| command.is_relative()) {
            return Err(invalid(format!("profile `{name}`: its paths must be absolute")));
        }
        profile.name = name.to_owned();
        profile.cli = profile.cli.trim().to_lowercase();
        profile.config_dir = files::existing_folder(&profile.config_dir, "profile's config folder")?;
        Ok(profile)
    }

    /// Refuses to use the profile with another backend, with a model that it does not list, or from a folder that holds
    /// it.
    pub fn check(&self, backend: &str, model: Option<&str>, cwd: &Path) -> Result<()> {
        let refuse = |why: String| Err(Error::invalid(format!("The profile `{}` {why}.", self.name)));
        let is_inside = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real.starts_with(cwd));
        if self.cli != backend {
            return refuse(format!("is for {}, and this agent runs on {backend}", self.cli));
        }
        if is_inside(&self.config_dir) || self.command.as_ref().is_some_and(is_inside) {
            return refuse("has a path inside the working folder, where the agent could read or change it".into());
        }
        if !self.models.is_empty() && !self.models.iter().any(|allowed| Some(&**allowed) == model) {
            return refuse(format!("needs one of these models: {}", self.models.join(", ")));
        }
        Ok(())
    }

    /// The profile's name and digest, for a receipt.
    pub fn stamp(&self) -> ProfileStamp {
        ProfileStamp { name: self.name.clone(), sha256: id::sha256_json(serde_json::json!(self)) }
    }
}
