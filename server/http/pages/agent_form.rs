//! The page that creates or edits an agent's file, and the deleting of one. Only what the person changed is written, or trusted.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    host::off_thread,
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    model::{Env, Error, Result, Tier},
    roster::{self, AgentFile, Definition, Search, edit::Change, providers::Endpoint},
    setup::{CommandContext, authoring},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/agent-form.html")]
struct AgentFormPage {
    frame: Frame,
    agent: Option<AgentFile>,
    values: [String; 4],
    instructions: String,
    /// This is set for an agent that calls an API.
    endpoint: Option<EndpointFields>,
    backends: Vec<&'static str>,
}

struct EndpointFields {
    base_url: String,
    key_variable: String,
}

impl EndpointFields {
    fn of(definition: &Definition) -> Option<Self> {
        if !definition.backends.iter().any(|backend| backend == "openai-compat") {
            return None;
        }
        Some(Self {
            base_url: definition.base_url.clone().unwrap_or_default(),
            key_variable: definition.api_key_env.clone().unwrap_or_default(),
        })
    }
}

#[derive(Deserialize)]
pub struct AgentQuery {
    /// The agent to edit. Without one, the form creates an agent.
    name: Option<String>,
}

/// The keys of an agent's file that the form can set.
const KEYS: [&str; 4] = ["run-agent", "model", "effort", "permission"];

/// Returns a definition's values, in the order of [`KEYS`].
fn values_of(definition: &Definition) -> [String; 4] {
    let effort = definition.effort.map(|effort| effort.to_string());
    [
        definition.backends.join(", "),
        definition.model.clone().unwrap_or_default(),
        effort.unwrap_or_default(),
        definition.tier().to_string(),
    ]
}

fn context(app: &App, workspace: &Workspace) -> CommandContext {
    CommandContext {
        cwd: workspace.folder.clone(),
        search: Search::default(),
        env: app.env_of(&workspace.project.id),
        home: app.home.clone(),
    }
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
    Query(AgentQuery { name }): Query<AgentQuery>,
) -> Result<Html<String>> {
    let catalog = context(&app, &workspace).catalog()?;
    let store = app.store.clone();
    let agent = name.map(|name| catalog.find(&name)).transpose()?;
    let blank = Definition { ceiling: Some(Tier::ReadOnly), ..Definition::default() };
    let definition = agent.as_ref().map_or(Ok(blank), |agent| agent.definition.clone())?;
    let backends = catalog.backends().iter().map(|backend| backend.name()).collect();
    let frame = store.read(move |db| Frame::read(&app, db, workspace, Subject::Other, &query)).await?;
    view::render(&AgentFormPage {
        frame,
        agent,
        values: values_of(&definition),
        endpoint: EndpointFields::of(&definition),
        instructions: definition.instructions,
        backends,
    })
    .map(Html)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentForm {
    #[serde(deserialize_with = "form::trimmed")]
    name: Option<String>,
    /// The digest of the file that the page showed. A form for a new agent has none.
    #[serde(deserialize_with = "form::trimmed")]
    sha256: Option<String>,
    #[serde(rename = "run-agent")]
    backend: String,
    model: String,
    effort: String,
    permission: String,
    instructions: String,
    /// Only the form of an agent that calls an API has these two.
    base_url: String,
    api_key_env: String,
}

pub async fn submit(State(app): State<App>, workspace: Workspace, Form(form): Form<AgentForm>) -> Result<Redirect> {
    let context = context(&app, &workspace);
    off_thread(move || save(&context, form)).await?;
    Ok(go_to(&app, &workspace.path("/agents")))
}

fn save(context: &CommandContext, form: AgentForm) -> Result<()> {
    let name = form.name.clone().unwrap_or_default();
    let mut existing = None;
    if let Some(shown) = &form.sha256 {
        let agent = context.catalog()?.find(&name)?;
        if agent.origin.sha256 != *shown {
            return Err(Error::conflict("Its file has changed since this form was loaded.")
                .hint("Copy your text, and load it again."));
        }
        existing = Some(agent);
    }
    let before = existing.as_ref().map(|agent| agent.definition.clone()).transpose()?;
    let old_values = before.as_ref().map(values_of).unwrap_or_default();
    let new_values = [&form.backend, &form.model, &form.effort, &form.permission];
    let mut changes = match &before {
        Some(before) => endpoint_changes(before, &form, &context.env)?,
        None => Vec::new(),
    };
    for ((key, old), new) in KEYS.into_iter().zip(old_values).zip(new_values) {
        if new.trim() != old {
            changes.push(format!("{key}={new}").parse()?);
        }
    }
    let keeps_instructions = before.is_some_and(|before| before.instructions.trim() == form.instructions.trim());
    let instructions = if keeps_instructions { None } else { Some(&*form.instructions) };
    if existing.is_some() && changes.is_empty() && keeps_instructions {
        return Ok(());
    }
    if existing.is_some_and(|agent| agent.origin.file.is_some()) {
        authoring::change(context, &name, &changes, instructions)?;
    } else {
        authoring::create(context, &name, &changes, instructions)?;
    }
    Ok(())
}

/// Returns what was changed of an agent's endpoint. A blank address leaves it to the agent's `provider`.
fn endpoint_changes(before: &Definition, form: &AgentForm, env: &Env) -> Result<Vec<Change>> {
    let Some(old) = EndpointFields::of(before) else { return Ok(Vec::new()) };
    let mut changes = Vec::new();
    let key_variable = form.api_key_env.trim();
    if key_variable != old.key_variable {
        Endpoint::check_key_variable(key_variable, env)?;
        changes.push(Change { key: "api_key_env", value: key_variable.to_owned() });
    }
    let mut base_url = form.base_url.trim().to_owned();
    if base_url != old.base_url {
        if !base_url.is_empty() {
            base_url = Endpoint::as_typed(&base_url, "", env)?.url("");
        }
        changes.push(Change { key: "base_url", value: base_url.clone() });
    }
    // A description that Convene wrote names the model and the address, and so follows them.
    let old_description = roster::endpoint_description(before.model.as_deref().unwrap_or_default(), &old.base_url);
    let description = roster::endpoint_description(form.model.trim(), &base_url);
    if before.description == old_description && description != old_description {
        changes.push(Change { key: "description", value: description });
    }
    Ok(changes)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeleteForm {
    name: String,
    /// The digest of the file that the page listed.
    sha256: String,
}

pub async fn delete(State(app): State<App>, workspace: Workspace, Form(form): Form<DeleteForm>) -> Result<Redirect> {
    let context = context(&app, &workspace);
    off_thread(move || authoring::delete(&context, &form.name, &form.sha256)).await?;
    Ok(go_to(&app, &workspace.path("/agents")))
}
