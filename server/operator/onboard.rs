//! The `onboard` section of `~/.agents/summon.json`: what is installed, and which plans the user says they have.

use crate::{
    host::files,
    model::{Env, Error, ErrorKind, Result},
    roster::providers,
    setup::{CommandContext, health},
};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

const SECTION: &str = "onboard";

/// What `onboard` records. It holds only names and versions, so that no secret can reach the file.
#[derive(Serialize)]
pub struct Inventory {
    pub subscriptions: BTreeSet<String>,
    /// The installed CLIs, with their versions.
    pub clis: BTreeMap<&'static str, Option<String>>,
    /// The known key variables that are set.
    pub key_variables: BTreeSet<&'static str>,
}

pub struct Onboarding {
    pub file: PathBuf,
    pub inventory: Inventory,
    /// The whole file as it would be written.
    prefs: Map<String, Value>,
}

pub async fn survey(context: &CommandContext, subscriptions: &[String], reset: bool) -> Result<Onboarding> {
    let catalog = context.catalog()?;
    let env = &context.env;
    let plans = catalog.backends().iter().filter(|backend| backend.cli().is_some()).map(|it| it.name().to_owned());
    let plans: BTreeSet<String> = plans.chain(providers::names(None, env)?).collect();
    let mut subscriptions: BTreeSet<String> =
        subscriptions.iter().map(|plan| plan.trim().to_lowercase()).filter(|plan| !plan.is_empty()).collect();
    if let Some(unknown) = subscriptions.difference(&plans).next() {
        return Err(Error::invalid(format!("`{unknown}` is neither a backend nor a provider."))
            .suggest(unknown, plans.iter().map(String::as_str))
            .hint(format!("A subscription is one of {}.", Vec::from_iter(plans.clone()).join(", "))));
    }

    let healths = health::examine(catalog.backends(), None, env, health::PATIENCE).await?;
    let clis = healths.into_iter().filter(|(_, health)| health.found).map(|(name, it)| (name, it.version)).collect();
    let keys = catalog.backends().iter().filter_map(|backend| backend.cli()).flat_map(|cli| cli.key_variables).copied();
    let key_variables = keys.chain(providers::key_variables()).filter(|name| env.get(name).is_some()).collect();

    let file = file(env)?;
    let mut prefs = read(&file)?;
    let mut section = match prefs.get(SECTION) {
        _ if reset => Map::new(),
        None | Some(Value::Null) => Map::new(),
        Some(Value::Object(section)) => section.clone(),
        Some(_) => return Err(invalid(&file, "`onboard` is not an object").hint("Add --reset to replace it.")),
    };
    let earlier = section.get("subscriptions").and_then(Value::as_array).into_iter().flatten();
    subscriptions.extend(earlier.filter_map(Value::as_str).map(String::from));
    let inventory = Inventory { subscriptions, clis, key_variables };
    section.extend(json!(inventory).as_object().cloned().unwrap_or_default());
    prefs.insert(SECTION.into(), section.into());
    Ok(Onboarding { file, inventory, prefs })
}

impl Onboarding {
    pub fn section(&self) -> &Value {
        &self.prefs[SECTION]
    }

    pub fn save(&self) -> Result<()> {
        // Follow a symlink, since replacing it would disconnect the file from the user's dotfiles.
        let real = self.file.canonicalize().unwrap_or(self.file.clone());
        files::write_private(&real, &format!("{:#}\n", json!(self.prefs)))
    }
}

/// What an earlier `onboard` wrote.
pub fn saved(env: &Env) -> Result<Option<Value>> {
    Ok(read(&file(env)?)?.remove(SECTION))
}

fn file(env: &Env) -> Result<PathBuf> {
    let home = env.path("HOME").filter(|home| home.is_absolute());
    home.map(|home| home.join(".agents/summon.json"))
        .ok_or(Error::new(ErrorKind::ConfigInvalid, "HOME is not set, so there is no ~/.agents/summon.json."))
}

fn read(file: &Path) -> Result<Map<String, Value>> {
    let source = if file.exists() { files::read_text(file, 1 << 20)? } else { String::new() };
    if source.trim().is_empty() {
        return Ok(Map::new());
    }
    serde_json::from_str(&source)
        .map_err(|cause| invalid(file, &cause.to_string()).hint("Mend or remove it. Nothing was written."))
}

fn invalid(file: &Path, cause: &str) -> Error {
    Error::new(ErrorKind::ConfigInvalid, format!("{}: {cause}.", file.display()))
}
