//! The Agents page: what is installed, which agents there are, and a form that makes one from an endpoint.

use super::{
    Frame, PageQuery, Place, Subject,
    choices::{self, Choices},
    go_to,
};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Env, Error, Result, checked::first_fault, text},
    roster::{self, providers::Endpoint},
    runtime,
    setup::{
        health::{self, Healths},
        survey::Survey,
        usage::{self, Observation, UsagePaths},
    },
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Template)]
#[template(path = "pages/agents.html")]
struct AgentsPage {
    frame: Frame,
    agents: Choices,
    folder: PathBuf,
    survey: Survey,
    /// Empty until the owner asks, since it runs each CLI.
    healths: Healths,
    allowances: Result<Vec<Observation>>,
}

#[derive(Deserialize)]
pub struct Checking {
    check: Option<String>,
}

pub async fn page(
    State(app): State<App>,
    place: Place,
    Query(query): Query<PageQuery>,
    Query(Checking { check }): Query<Checking>,
) -> Result<Html<String>> {
    let ((roster, env), store) = (choices::roster_at(&app, &place)?, app.store.clone());
    let (agents, folder) = (Choices::of(&roster, &env, &app.home), roster.folder().to_owned());
    let asked = if check.is_some() { roster.backends() } else { &[] };
    let healths = health::examine(asked, None, &env, health::PATIENCE).await?;
    let allowances = UsagePaths::of(None, None, &env, &app.home).observations();
    let frame = store.read(move |db| Frame::read(&app, db, place, Subject::Other, &query)).await?;
    view::render(&AgentsPage { frame, agents, folder, survey: Survey::of(&env), healths, allowances }).map(Html)
}

/// One CLI that fails does not keep the other from being asked.
pub async fn read_allowances(State(app): State<App>, place: Place) -> Result<Redirect> {
    let (env, mut outcomes) = (app.env_of(&place.project.id), Vec::new());
    for program in usage::LIVE_PROVIDERS.iter().filter_map(|provider| usage::program(provider, &env).ok()) {
        outcomes.push(UsagePaths::of(None, None, &env, &app.home).refresh(&program).await);
    }
    first_fault([(!outcomes.is_empty(), "Only claude and codex report their limits, and neither is installed.")])?;
    outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))?;
    Ok(go_to(&app, &place.path("/agents")))
}

impl AgentsPage {
    fn time(at: &jiff::Timestamp) -> String {
        view::time_of_day(at.as_millisecond())
    }
}

pub async fn add_endpoint(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let (name, (roster, env)) = (form.get("name").unwrap_or("local".into()), choices::roster_at(&app, &place)?);
    roster.check_free_name(&name)?;
    let endpoint = Endpoint::as_typed(&form.text("url"), &form.text("key_variable"), &env)?;
    endpoint.key(&env)?;
    let model = match form.get("model") {
        Some(model) => model,
        None => only_model(&endpoint, &env).await?,
    };
    roster::save_endpoint_agent(&app.home, &name, &endpoint, &model)?;
    Ok(go_to(&app, &place.path("")))
}

async fn only_model(endpoint: &Endpoint, env: &Env) -> Result<String> {
    match &runtime::endpoint::models(endpoint, env).await?[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::invalid("That endpoint lists no models.").hint("Load one there, or type its name.")),
        many => Err(Error::invalid("That endpoint serves several models; type the one you want.")
            .hint(text::head(&many.iter().map(|model| format!("`{model}`")).collect::<Vec<_>>().join(", "), 600))),
    }
}
