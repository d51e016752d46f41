//! The folder that a page is about. A project has several: its subfolders, and its worktrees.

use crate::{
    host::{files, git},
    http::{App, extract::Query},
    model::{Error, Result, room::Project},
};
use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use serde::Deserialize;
use std::path::PathBuf;

/// It is in the page's address, so that two tabs can be in two checkouts and each form acts on the one that it shows.
#[derive(Clone)]
pub struct Place {
    pub project: Project,
    pub folder: PathBuf,
}

impl Place {
    /// `folder` if it is still there, else the project's root.
    pub fn near(project: Project, folder: &std::path::Path) -> Self {
        Self { folder: if folder.is_dir() { folder } else { &project.root }.to_owned(), project }
    }

    /// The path of the project's page, or of the one `below` it.
    pub fn path(&self, below: &str) -> String {
        self.path_with(below, &[])
    }

    pub fn path_with(&self, below: &str, query: &[(&str, &str)]) -> String {
        let folder = (self.folder != self.project.root).then(|| self.folder.to_string_lossy());
        let pairs = folder.iter().map(|folder| ("folder", &**folder)).chain(query.iter().copied());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("/projects/{}{below}{}{query}", self.project.id, if query.is_empty() { "" } else { "?" })
    }
}

#[derive(Deserialize)]
struct Chosen {
    folder: Option<PathBuf>,
}

impl FromRequestParts<App> for Place {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(id) =
            Path::<String>::from_request_parts(parts, app).await.map_err(|cause| Error::invalid(cause.body_text()))?;
        let Query(Chosen { folder }) = Query::from_request_parts(parts, app).await?;
        let project = app.store.read(move |db| db.project(&id)).await?;
        let Some(folder) = folder else { return Ok(Self { folder: project.root.clone(), project }) };
        let folder = files::existing_folder(&folder, "folder")?;
        if git::project(&folder).id != project.id {
            return Err(Error::invalid(format!("{} is not part of {}.", folder.display(), project.name)));
        }
        Ok(Self { project, folder })
    }
}
