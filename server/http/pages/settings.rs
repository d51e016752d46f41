//! The page that edits and trusts a project's `.agents/convene.toml`, and trusts its `.worktreeinclude`.
//!
//! Each form carries a digest of what the page showed, so a file that has changed since is never trusted.

use super::{Frame, PageQuery, Subject, Workspace, go_to, settings_fields::Fields};
use crate::{
    host::{Home, off_thread},
    http::{App, extract::Query, form::Form, view},
    model::{Env, Error, ErrorKind, Result, id, text},
    roster::project_config::{IncludeFile, Location, ProjectFile, SettingsFile},
    setup::init::{self, Proposal, document},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

#[derive(Template)]
#[template(path = "pages/settings.html")]
struct SettingsPage {
    frame: Frame,
    file: ProjectFile,
    shown: String,
    editor: Editor,
    /// What the form is filled with, if there is no file yet.
    proposal: Option<Proposal>,
    /// Why the file cannot be used as it is: a mistake in it, or a lack of trust.
    problem: Option<Error>,
    include: Option<Result<IncludePanel>>,
}

enum Editor {
    Fields(Box<Fields>),
    /// The file's own text, if it has a mistake or something that the fields cannot hold.
    Source(String),
    /// The file cannot be read.
    Unavailable,
}

struct IncludePanel {
    patterns: String,
    shown: String,
    is_trusted: bool,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let env = app.env_of(&workspace.project.id);
    let home = app.home.clone();
    let location = Location::require(&workspace.folder, &home)?;
    let file = location.settings_file_to_edit();
    let proposal = if file.exists() { None } else { Some(init::propose(&file.folder_path(), &env).await) };
    let store = app.store.clone();
    let frame = store.read(move |db| Frame::read(&app, db, workspace, Subject::Other, &query)).await?;
    let render = off_thread(move || {
        let include = location.include_file().map(|file| IncludePanel::read(file, &env, &home));
        let editor = Editor::Unavailable;
        let mut page = SettingsPage { frame, file, shown: String::new(), editor, proposal, problem: None, include };
        page.problem = page.fill(&env, &home).err();
        view::render(&page)
    });
    render.await.map(Html)
}

impl SettingsPage {
    /// Chooses the best editor that the file allows, and returns why it cannot be used as it is.
    fn fill(&mut self, env: &Env, home: &Home) -> Result<()> {
        if let Some(proposal) = &self.proposal {
            self.shown = digest(&self.file, None);
            let fields =
                Fields { setup: proposal.setup.join("\n"), check: proposal.check.join("\n"), ..Fields::default() };
            self.editor = Editor::Fields(Box::new(fields));
            return Ok(());
        }
        let source = self.file.text()?;
        self.shown = digest(&self.file, Some(&source));
        self.editor = Editor::Source(source.clone());
        let read = SettingsFile::parse(self.file.clone(), &source, env, home)?;
        if Fields::can_hold(&read.settings) {
            self.editor = Editor::Fields(Box::new(Fields::of(&read.settings)));
        }
        read.check_trust(env, home)
    }

    fn is_untrusted(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.kind == ErrorKind::ProjectUntrusted)
    }
}

impl IncludePanel {
    fn read(file: ProjectFile, env: &Env, home: &Home) -> Result<Self> {
        let include = IncludeFile::read(file)?;
        let patterns: Vec<String> = include.patterns.iter().map(|pattern| text::visible(pattern)).collect();
        let is_trusted = include.check_trust(env, home).is_ok();
        Ok(Self { patterns: patterns.join("\n"), shown: include.digest(), is_trusted })
    }
}

fn digest(file: &ProjectFile, source: Option<&str>) -> String {
    id::sha256_json(serde_json::json!([file.path().to_string_lossy(), source]))
}

fn changed_since() -> Error {
    Error::conflict("The file has changed since this page was loaded.").hint("Load the page again, and read it.")
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SettingsForm {
    shown: String,
    /// The whole text, if the page had that in place of the fields.
    source: Option<String>,
    #[serde(flatten)]
    fields: Fields,
}

pub async fn submit(State(app): State<App>, workspace: Workspace, Form(form): Form<SettingsForm>) -> Result<Redirect> {
    let env = app.env_of(&workspace.project.id);
    let home = app.home.clone();
    let location = Location::require(&workspace.folder, &home)?;
    off_thread(move || save(location.settings_file_to_edit(), &form, &env, &home)).await?;
    Ok(go_to(&app, &workspace.path("/settings")))
}

fn save(file: ProjectFile, form: &SettingsForm, env: &Env, home: &Home) -> Result<()> {
    let stored = if file.exists() { Some(file.text()?) } else { None };
    if digest(&file, stored.as_deref()) != form.shown {
        return Err(changed_since());
    }
    let stored = stored.unwrap_or_else(|| document::new_text(&[], &[]));
    if let Some(source) = &form.source {
        let source = if stored.contains("\r\n") { source.replace('\n', "\r\n") } else { source.clone() };
        return document::save_and_trust(file, &source, env, home);
    }
    let before = Fields::of(&SettingsFile::parse(file.clone(), &stored, env, home)?.settings);
    let source = document::edited(&stored, form.fields.edits_since(&before))?;
    let place = format!("{}, line ", file.path().display());
    document::save_and_trust(file, &source, env, home).map_err(|error| {
        // The line is one of a text that was never written, and that the form does not show.
        match error.message.strip_prefix(&place).and_then(|rest| rest.split_once(": ")) {
            Some((_, cause)) => Error { hints: error.hints.clone(), ..Error::invalid(cause) },
            None => error,
        }
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IncludeForm {
    shown: String,
}

pub async fn trust_include(
    State(app): State<App>,
    workspace: Workspace,
    Form(form): Form<IncludeForm>,
) -> Result<Redirect> {
    let home = app.home.clone();
    let location = Location::require(&workspace.folder, &home)?;
    let trust = off_thread(move || {
        let include = IncludeFile::read(location.include_file().ok_or_else(changed_since)?)?;
        if include.digest() == form.shown { include.grant(&home) } else { Err(changed_since()) }
    });
    trust.await?;
    Ok(go_to(&app, &workspace.path("/settings")))
}
