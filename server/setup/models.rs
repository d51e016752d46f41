//! Lists the models that each backend offers, and says where each list came from.

use super::{CommandContext, agent_status, health};
use crate::{
    backends::Backend,
    host::{Home, files},
    model::{Env, Result, id, now_ms},
    roster::providers::Endpoint,
    runtime::{endpoint, probe::Program},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

/// How long a CLI's answer is given again without asking it.
const FRESH_MS: i64 = 24 * 3600 * 1000;

#[derive(Serialize)]
pub struct Listing {
    pub source: Origin,
    pub models: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetched_at_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// For the API backend, what each endpoint of the user's own agents offers, by base URL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub endpoints: BTreeMap<String, Listing>,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    /// The CLI or the endpoint has just listed them.
    Live,
    /// The CLI or the endpoint listed them earlier.
    Cache,
    /// The user's own agents name them.
    Config,
    /// The bundled agents name them.
    Static,
}

/// The models that agent files name. They are listed where the backend cannot be asked.
#[derive(Default)]
struct NamedModels {
    own: BTreeSet<String>,
    bundled: BTreeSet<String>,
}

/// What a CLI or an endpoint listed, as it is cached.
#[derive(Serialize, Deserialize)]
struct Answer {
    at_ms: i64,
    models: Vec<String>,
}

/// Lists every backend's models, or `only` one's. With `refresh`, nothing is taken from the cache unless asking fails.
pub async fn list(
    context: &CommandContext,
    only: Option<&str>,
    refresh: bool,
) -> Result<BTreeMap<&'static str, Listing>> {
    let CommandContext { env, home, .. } = context;
    let catalog = context.catalog()?;
    let chosen = super::chosen(&catalog, only)?;
    let api = chosen.iter().find(|backend| backend.cli().is_none()).map(|backend| backend.name());
    let mut named: BTreeMap<&str, NamedModels> = BTreeMap::new();
    let mut endpoints: BTreeMap<String, (Endpoint, NamedModels)> = BTreeMap::new();
    for status in agent_status::all(&catalog, env) {
        let Ok(agent) = &status.agent else { continue };
        let note = |named: &mut NamedModels| {
            let models = if status.is_bundled() { &mut named.bundled } else { &mut named.own };
            models.extend(agent.definition.model.clone());
        };
        note(named.entry(agent.backend.name()).or_default());
        // A key goes only to an endpoint that the user has chosen, or trusted.
        let is_chosen = api.is_some() && !status.is_bundled() && status.usable(env, home).is_ok();
        if is_chosen && let Some(at) = &agent.endpoint {
            note(&mut endpoints.entry(at.url("")).or_insert_with(|| (at.clone(), NamedModels::default())).1);
        }
    }

    let clis = chosen.iter().map(|&backend| {
        let named = named.remove(backend.name()).unwrap_or_default();
        let env = env.clone();
        let home = home.clone();
        async move { (backend.name(), of_backend(backend, named, &env, &home, refresh).await) }
    });
    let endpoints = endpoints.into_iter().map(|(url, (at, named))| {
        let env = env.clone();
        let home = home.clone();
        async move { (url, of_endpoint(&at, named, &env, &home, refresh).await) }
    });
    let (clis, endpoints) = tokio::try_join!(super::together(clis), super::together(endpoints))?;
    let mut listings = BTreeMap::from_iter(clis);
    if let Some(listing) = api.and_then(|name| listings.get_mut(name)) {
        listing.endpoints.extend(endpoints);
    }
    Ok(listings)
}

async fn of_backend(backend: &dyn Backend, named: NamedModels, env: &Env, home: &Home, refresh: bool) -> Listing {
    let Some(cli) = backend.cli() else { return named.listing(None) };
    let Ok(program) = Program::find(backend, None, env) else { return named.listing(Some("Not installed.".into())) };
    let Some(probe) = &cli.models_probe else { return named.listing(Some("This CLI cannot list its models.".into())) };
    let urls: Vec<_> = cli.base_url_variables.iter().map(|name| env.get(name)).collect();
    let login = cli.config_dir(env).unwrap_or_default();
    let account = json!([program.path.to_string_lossy(), login.to_string_lossy(), program.billing.source, urls]);
    let cache = Cache::of(home, account);
    match cache.read().filter(|answer| !refresh && (0..FRESH_MS).contains(&(now_ms() - answer.at_ms))) {
        Some(answer) => answer.listing(Origin::Cache, None),
        None => cache.renew(program.ask(probe, health::PATIENCE).await, named),
    }
}

/// Lists an endpoint's models. Asking it sends a key over the network, so it is asked only with `refresh`.
async fn of_endpoint(at: &Endpoint, named: NamedModels, env: &Env, home: &Home, refresh: bool) -> Listing {
    let cache = Cache::of(home, json!([at.url(""), at.key_variable]));
    if refresh {
        return cache.renew(endpoint::models(at, env).await, named);
    }
    cache.or_named(named, "--refresh asks this endpoint.".into())
}

/// The last list of models that one account gave.
struct Cache {
    home: Home,
    file: PathBuf,
}

impl Cache {
    fn of(home: &Home, account: serde_json::Value) -> Self {
        Self { home: home.clone(), file: home.path().join("models").join(format!("{}.json", id::sha256_json(account))) }
    }

    fn read(&self) -> Option<Answer> {
        serde_json::from_slice(&files::read(&self.file, 4 << 20).ok()?).ok()
    }

    /// Saves and lists a fresh answer. If asking failed, falls back as [`Self::or_named`] does.
    fn renew(&self, asked: Result<Vec<String>>, named: NamedModels) -> Listing {
        match asked.map(|models| Answer { at_ms: now_ms(), models }) {
            Ok(answer) => {
                let unsaved = self
                    .home
                    .create()
                    .and_then(|()| files::write_private(&self.file, &json!(answer).to_string()))
                    .err();
                answer.listing(Origin::Live, unsaved.map(|error| error.message))
            }
            Err(error) => self.or_named(named, error.message),
        }
    }

    /// Lists the cached answer, however old, or else the models that agent files name.
    fn or_named(&self, named: NamedModels, note: String) -> Listing {
        match self.read() {
            Some(answer) => answer.listing(Origin::Cache, Some(note)),
            None => named.listing(Some(note)),
        }
    }
}

impl Answer {
    fn listing(self, source: Origin, note: Option<String>) -> Listing {
        Listing { source, models: self.models, fetched_at_ms: Some(self.at_ms), note, endpoints: BTreeMap::new() }
    }
}

impl NamedModels {
    fn listing(self, note: Option<String>) -> Listing {
        let (source, models) =
            if self.own.is_empty() { (Origin::Static, self.bundled) } else { (Origin::Config, self.own) };
        Listing { source, models: Vec::from_iter(models), fetched_at_ms: None, note, endpoints: BTreeMap::new() }
    }
}
