//! Makes or changes an agent's file. Only what the person changed is written, or trusted.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Error, Result, Tier},
    roster::{AgentFile, Definition, Search, edit::Change},
    setup::{Site, authoring},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/agent-form.html")]
struct AgentForm {
    frame: Frame,
    agent: Option<AgentFile>,
    values: [String; 4],
    instructions: String,
    backends: Vec<&'static str>,
}

#[derive(Deserialize)]
pub struct Which {
    name: Option<String>,
}

const KEYS: [&str; 4] = ["run-agent", "model", "effort", "permission"];

/// By [`KEYS`].
fn values_of(definition: &Definition) -> [String; 4] {
    let effort = definition.effort.map(|effort| effort.to_string());
    [
        definition.backends.join(", "),
        definition.model.clone().unwrap_or_default(),
        effort.unwrap_or_default(),
        definition.tier().to_string(),
    ]
}

fn site(app: &App, place: &Place) -> Site {
    Site {
        cwd: place.folder.clone(),
        search: Search::default(),
        env: app.env_of(&place.project.id),
        home: app.home.clone(),
    }
}

pub async fn page(
    State(app): State<App>,
    place: Place,
    Query(query): Query<PageQuery>,
    Query(Which { name }): Query<Which>,
) -> Result<Html<String>> {
    let (catalog, store) = (site(&app, &place).catalog()?, app.store.clone());
    let agent = name.map(|name| catalog.find(&name)).transpose()?;
    let blank = Definition { ceiling: Some(Tier::ReadOnly), ..Definition::default() };
    let definition = agent.as_ref().map_or(Ok(blank), |agent| agent.definition.clone())?;
    let backends = catalog.backends().iter().map(|backend| backend.name()).collect();
    let frame = store.read(move |db| Frame::read(&app, db, place, Subject::Other, &query)).await?;
    view::render(&AgentForm {
        frame,
        agent,
        values: values_of(&definition),
        instructions: definition.instructions,
        backends,
    })
    .map(Html)
}

pub async fn submit(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let (site, name) = (site(&app, &place), form.get("name").unwrap_or_default());
    let write = off_thread(move || {
        let shown = form.get("sha256");
        let agent = shown.as_ref().map(|_| site.catalog()?.find(&name)).transpose()?;
        if agent.as_ref().is_some_and(|agent| Some(&agent.origin.sha256) != shown.as_ref()) {
            return Err(Error::conflict("Its file has changed since this form was loaded.")
                .hint("Copy your text, and load it again."));
        }
        let before = agent.as_ref().map(|agent| agent.definition.clone()).transpose()?;
        let old = before.as_ref().map(values_of).unwrap_or_default();
        let changed = KEYS.into_iter().zip(old).filter(|(key, old)| form.text(key).trim() != old);
        let changes: Vec<Change> =
            changed.map(|(key, _)| format!("{key}={}", form.text(key)).parse()).collect::<Result<_>>()?;
        let text = form.text("instructions");
        let instructions = before.is_none_or(|before| before.instructions.trim() != text.trim()).then_some(&*text);
        if agent.is_some() && changes.is_empty() && instructions.is_none() {
            return Ok(());
        }
        match agent.filter(|agent| agent.origin.file.is_some()) {
            Some(_) => authoring::change(&site, &name, &changes, instructions).map(drop),
            None => authoring::create(&site, &name, &changes, instructions).map(drop),
        }
    });
    write.await.map(|()| go_to(&app, &place.path("/agents")))
}
