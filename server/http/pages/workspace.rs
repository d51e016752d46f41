//! Reads from a request's address which project a page is about, and which of its subfolders or worktrees.

use crate::{
    host::{files, git},
    http::{App, extract::Query},
    model::{Error, Result, id::ProjectId, project::Project},
};
use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use serde::Deserialize;
use std::path::PathBuf;

/// A project and one of its folders. Both are in the page's address, so that two tabs can be in two checkouts and
/// each form acts on the one that it shows.
#[derive(Clone)]
pub struct Workspace {
    pub project: Project,
    pub folder: PathBuf,
}

impl Workspace {
    /// Uses `folder` if it is still there, and otherwise the project's root.
    pub fn near(project: Project, folder: &std::path::Path) -> Self {
        Self { folder: if folder.is_dir() { folder } else { &project.root }.to_owned(), project }
    }

    /// Returns the path of the project's page, or of the one `below` it.
    pub fn path(&self, below: &str) -> String {
        self.path_with(below, &[])
    }

    pub fn path_with(&self, below: &str, query: &[(&str, &str)]) -> String {
        let mut pairs = form_urlencoded::Serializer::new(String::new());
        if self.folder != self.project.root {
            pairs.append_pair("folder", &self.folder.to_string_lossy());
        }
        let query = pairs.extend_pairs(query).finish();
        format!("/projects/{}{below}{}{query}", self.project.id, if query.is_empty() { "" } else { "?" })
    }
}

#[derive(Deserialize)]
struct FolderQuery {
    folder: Option<PathBuf>,
}

impl FromRequestParts<App> for Workspace {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(id) = Path::<ProjectId>::from_request_parts(parts, app)
            .await
            .map_err(|cause| Error::invalid(cause.body_text()))?;
        let Query(FolderQuery { folder }) = Query::from_request_parts(parts, app).await?;
        let project = app.store.read(move |db| db.project(&id)).await?;
        let Some(folder) = folder else { return Ok(Self { folder: project.root.clone(), project }) };
        let folder = files::existing_folder(&folder, "folder")?;
        if git::project(&folder).id != project.id {
            return Err(Error::invalid(format!("{} is not part of {}.", folder.display(), project.name)));
        }
        Ok(Self { project, folder })
    }
}
