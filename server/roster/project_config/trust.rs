//! Records which settings the user has trusted, and refuses the others.
//!
//! Trust is given to what a file means, so a new comment or line ending asks for nothing. Each checkout keeps only what
//! was last trusted in it, so that an agent cannot put back a looser file that the user has since replaced.

use super::{IncludeFile, ProjectFile, Settings, SettingsFile};
use crate::{
    host::{Home, files, git},
    model::{Env, Error, ErrorKind, Result, id},
};
use serde_json::json;
use std::{fs, path::PathBuf};

impl SettingsFile {
    /// Refuses settings that the user has not trusted. A file that sets nothing needs no trust.
    pub fn check_trust(&self, env: &Env, home: &Home) -> Result<()> {
        if self.settings == Settings::default() { Ok(()) } else { self.file.check_trust(&self.digest(), env, home) }
    }

    /// Trusts the settings that were read, whatever the file holds by now.
    pub fn grant(&self, home: &Home) -> Result<()> {
        self.file.grant(&self.digest(), home)
    }

    fn digest(&self) -> String {
        id::sha256_json(json!(self.settings))
    }
}

impl IncludeFile {
    pub fn check_trust(&self, env: &Env, home: &Home) -> Result<()> {
        if self.patterns.is_empty() { Ok(()) } else { self.file.check_trust(&self.digest(), env, home) }
    }

    /// Trusts the patterns that were read, whatever the file holds by now.
    pub fn grant(&self, home: &Home) -> Result<()> {
        self.file.grant(&self.digest(), home)
    }

    pub fn digest(&self) -> String {
        id::sha256_json(json!(self.patterns))
    }
}

impl ProjectFile {
    fn check_trust(&self, digest: &str, env: &Env, home: &Home) -> Result<()> {
        if env.is_on("CONVENE_TRUST_PROJECT") {
            return Ok(());
        }
        let records = fs::read_dir(self.records(home)).into_iter().flatten().flatten();
        let trusted: Vec<String> = records.filter_map(|record| fs::read_to_string(record.path()).ok()).collect();
        if trusted.iter().any(|known| known == digest) {
            return Ok(());
        }
        let why = if trusted.is_empty() { "is not trusted yet" } else { "has changed since you trusted it" };
        let folder = self.folder_path();
        let folder = folder.to_string_lossy();
        let folder = shlex::try_quote(&folder).map_err(Error::internal)?;
        Err(Error::new(ErrorKind::ProjectUntrusted, format!("{} {why}.", self.path().display()))
            .hint(format!("Read it, then run `convene trust --cwd {folder}`.")))
    }

    fn grant(&self, digest: &str, home: &Home) -> Result<()> {
        home.create()?;
        let checkout = id::sha256(self.top.to_string_lossy().as_bytes());
        files::write_private(&self.records(home).join(checkout), digest)
    }

    /// The folder that has, for each checkout of the project, the digest that was last trusted there. Its name includes
    /// the file's path, since the same commands do something else in another folder.
    fn records(&self, home: &Home) -> PathBuf {
        let project = git::project(&self.top).id;
        home.trusted().join(id::sha256_json(json!([project, self.path_from_top().to_string_lossy()])))
    }
}
