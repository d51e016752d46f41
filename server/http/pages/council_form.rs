//! The form that convenes a council, and the list of a project's councils.

use super::{
    Frame, Workspace,
    choices::{ChairOptions, Choice, Choices},
    go_to,
    run_form::{RunForm, RunFormParts},
};
use crate::{
    councils::{
        CouncilRequest, CouncilWorkflow, agents,
        model::{CouncilConfig, Timeouts},
        panels::{self, Panel},
    },
    flows::Discussion,
    http::{
        App,
        extract::Query,
        form::{self, KeyedForm},
    },
    model::{Error, Result, duration, turn_options::TextSeat},
    rooms::model::Room,
    runs::Workflow,
    runtime::VendorLimits,
    store::{Db, Listed},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/council-form.html")]
struct CouncilFormPage {
    frame: Frame,
    agents: Choices,
    /// The panel that the form is filled with at first.
    chosen: Panel,
    chairs: ChairOptions,
    panels: Vec<Panel>,
    from: Option<(Room, Discussion)>,
    councils: Vec<Listed>,
}

/// What the page reads from the database.
struct Stored {
    config: CouncilConfig,
    limits: VendorLimits,
    chosen: Panel,
    panels: Vec<Panel>,
    from: Option<(Room, Discussion)>,
}

#[derive(Deserialize)]
pub struct Origin {
    room: Option<String>,
    panel: Option<String>,
}

impl CouncilFormPage {
    fn is_chosen(&self, choice: &Choice) -> bool {
        self.chosen.members.contains(&choice.name)
    }

    fn members(&self, is_listed_first: bool) -> Vec<&Choice> {
        self.agents.offered(is_listed_first, |choice| self.is_chosen(choice))
    }

    fn missing(&self) -> Vec<&String> {
        let offered = self.members(true);
        self.chosen.members.iter().filter(|name| !offered.iter().any(|choice| choice.name == **name)).collect()
    }

    fn turns(&self) -> usize {
        self.chosen.members.len() * usize::from(self.chosen.rounds) + 1
    }

    fn panel_url(&self, panel: &Panel) -> String {
        let room = self.from.as_ref().map(|(room, _)| &*room.id);
        format!("{}{}", self.frame.base, form_path(&self.frame.workspace, room, Some(&panel.name)))
    }
}

fn form_path(workspace: &Workspace, room: Option<&str>, panel: Option<&str>) -> String {
    let query = [("room", room), ("panel", panel)].into_iter().filter_map(|(key, value)| Some((key, value?)));
    workspace.path_with("/councils", &query.collect::<Vec<_>>())
}

/// Returns a council's config. One that is convened from a room looks for its agents where that room does.
fn config_in(
    db: &Db,
    workspace: &Workspace,
    room: Option<&str>,
) -> Result<(CouncilConfig, Option<(Room, Discussion)>)> {
    let mut config =
        CouncilConfig { cwd: workspace.folder.clone(), text_seat: TextSeat::Allowed, ..CouncilConfig::default() };
    let Some(room) = room.map(|room| db.room(Some(&workspace.project.id), room)).transpose()? else {
        return Ok((config, None));
    };
    let discussion = Discussion::of(db.posted_after(&room.id, 0)?);
    config.agents_dir.clone_from(&room.agents_dir);
    config.strict_agents_dir = room.strict_agents_dir;
    config.background = Some(discussion.text.clone()).filter(|text| !text.is_empty());
    config.room = Some(room.id.to_string());
    Ok((config, Some((room, discussion))))
}

pub async fn page(form: RunForm, Query(origin): Query<Origin>) -> Result<Html<String>> {
    let read = move |db: &Db, workspace: &Workspace| {
        let (config, from) = config_in(db, workspace, origin.room.as_deref())?;
        let present = from.as_ref().map(|(room, _)| db.participants(&room.id)).transpose()?.unwrap_or_default();
        let members = present.into_iter().map(|participant| participant.agent).collect();
        let chosen = origin
            .panel
            .map_or(Ok(Panel { members, rounds: 2, ..Panel::default() }), |name| panels::find(db, &name))?;
        Ok(Stored { config, limits: VendorLimits::read(db)?, chosen, panels: panels::all(db)?, from })
    };
    let build = |RunFormParts { frame, runs, env, home }, Stored { config, limits, mut chosen, panels, from }| {
        let agents = Choices::at(&(&config).into(), &config.cwd, &env, &home)?;
        if chosen.name.is_empty() {
            let available = agents::open(&config, &env, &home)?;
            chosen.members = agents::fill_members(&available, &config, &chosen.members);
            chosen.chairman = agents::default_chair(&available, &config, &chosen.members, &limits);
        }
        let chairs = agents.chair_options(&chosen.chairman, &[], &limits);
        Ok(CouncilFormPage { frame, agents, chosen, chairs, panels, from, councils: runs })
    };
    form.render(CouncilWorkflow::KIND.name, read, build).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CouncilForm {
    question: String,
    #[serde(rename = "agent")]
    members: Vec<String>,
    chairman: String,
    #[serde(deserialize_with = "form::checked")]
    review: bool,
    #[serde(deserialize_with = "form::checked")]
    pauses: bool,
    #[serde(deserialize_with = "form::trimmed")]
    timeout: Option<String>,
    #[serde(deserialize_with = "form::trimmed")]
    room: Option<String>,
    /// The name under which the choice of members is saved, if it is not blank.
    panel: String,
    /// With `save`, the panel is saved and no council is started.
    intent: String,
    /// The name of a saved panel to delete. If it is set, the other fields are ignored.
    #[serde(deserialize_with = "form::trimmed")]
    forget: Option<String>,
}

pub async fn submit(
    State(app): State<App>,
    workspace: Workspace,
    KeyedForm { form, request_id }: KeyedForm<CouncilForm>,
) -> Result<Redirect> {
    let room = form.room;
    if let Some(name) = form.forget {
        panels::forget(&app.store, name).await?;
        return Ok(go_to(&app, &form_path(&workspace, room.as_deref(), None)));
    }
    let rounds = if form.review { 2 } else { 1 };
    let panel = Panel { name: form.panel, members: form.members, chairman: form.chairman, rounds };
    if form.intent == "save" {
        let panel = panels::save(&app.store, panel).await?;
        return Ok(go_to(&app, &form_path(&workspace, room.as_deref(), Some(&panel.name))));
    }
    if panel.members.is_empty() {
        return Err(Error::invalid("Tick at least two members."));
    }
    let caller = app.owner_in(&workspace.project.id);
    let (config, _) = app.store.read(move |db| config_in(db, &workspace, room.as_deref())).await?;
    let timeout = form.timeout.map_or(Ok(duration::DEFAULT_TIMEOUT), |typed| duration::parse(&typed))?;
    let config = CouncilConfig {
        question: form.question,
        members: panel.members.clone(),
        chairman: panel.chairman.clone(),
        rounds,
        pauses: form.pauses,
        timeouts: Timeouts { member: timeout, chair: timeout, overall: None },
        ..config
    };
    let request =
        CouncilRequest { config, host: Some("browser".into()), request_key: request_id, ..CouncilRequest::default() };
    let council = request.convene(&app.runs, caller).await?.run;
    if !panel.name.trim().is_empty() {
        panels::save(&app.store, panel).await?;
    }
    Ok(go_to(&app, &council.path()))
}
