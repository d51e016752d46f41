//! Roles: the user's own names for agents, each bound to the exact definition that the user approved. The files have
//! Summon's format.

use crate::{
    host::files,
    model::{Env, Error, ErrorKind, Result, checked::Digest, turn::RoleStamp},
    roster::{AgentFile, Roles, Roster, check_name},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub struct Registry {
    approved: RoleFile,
    proposed: RoleFile,
}

/// One file of roles: either the approved ones or the proposed ones.
struct RoleFile {
    file: PathBuf,
    key: &'static str,
    roles: BTreeMap<String, Role>,
    sha256: Option<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Role {
    maps_to: String,
    target_sha256: String,
    proposed_at: String,
    fingerprint: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_by: Option<String>,
    /// The digest of all the other fields. Only an approved role has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
}

#[derive(Deserialize)]
struct Document {
    schema_version: u8,
    #[serde(alias = "proposals")]
    roles: BTreeMap<String, Role>,
}

/// The [`RoleLoader`](crate::roster::RoleLoader) that `--enable-roles` uses.
pub fn load(cwd: &Path, env: &Env) -> Result<Box<dyn Roles>> {
    Ok(Box::new(Registry::open(cwd, env)?))
}

impl Roles for Registry {
    /// The agent that an approved role stands for, under the role's name.
    fn resolve(&self, alias: &str, roster: &Roster) -> Result<Option<AgentFile>> {
        let Some(role) = self.approved.roles.get(alias) else { return Ok(None) };
        if role.hash != Some(role.own_hash()) {
            return Err(drift(alias, "its approval has been altered"));
        }
        let mut agent = self.unchanged_target(alias, role, roster)?;
        agent.origin.role = Some(Box::new(RoleStamp {
            name: alias.into(),
            resolved_agent: std::mem::replace(&mut agent.name, alias.into()),
            target_sha256: role.target_sha256.clone(),
            fingerprint: role.fingerprint.to_string(),
            hash: role.own_hash(),
            registry_sha256: self.approved.sha256.as_deref().unwrap_or_default().into(),
        }));
        Ok(Some(agent))
    }
}

impl Registry {
    pub fn open(cwd: &Path, env: &Env) -> Result<Self> {
        let home = env.path("HOME").unwrap_or_default();
        let file = env.path("SUMMON_ROLES_FILE").unwrap_or(home.join(".claude/summon/roles.json"));
        let project = crate::host::git::project(cwd).root;
        if !file.is_absolute()
            || [cwd, &project]
                .iter()
                .any(|folder| files::resolved(&file).starts_with(folder) && !files::resolved(&home).starts_with(folder))
        {
            let message =
                format!("The roles file, {}, must have an absolute path outside the project.", file.display());
            return Err(Error::new(ErrorKind::ConfigInvalid, message));
        }
        Ok(Self {
            proposed: RoleFile::read(file.with_added_extension("pending"), "proposals")?,
            approved: RoleFile::read(file, "roles")?,
        })
    }

    /// Proposes a role. That changes nothing until it is approved, even if an approved role has the same name.
    pub fn propose(mut self, alias: &str, target: &str, roster: &Roster) -> Result<Value> {
        check_name(alias)?;
        roster.check_free_name(alias)?;
        let target_sha256 = self.target(target, roster)?.origin.sha256;
        let fingerprint = fingerprint(alias, target, &target_sha256);
        let role = Role {
            maps_to: target.into(),
            target_sha256,
            proposed_at: now(),
            fingerprint,
            approved_at: None,
            approved_by: None,
            hash: None,
        };
        let row = role.row(alias);
        self.proposed.roles.insert(alias.into(), role);
        self.proposed.write()?;
        Ok(row)
    }
    pub fn approve(mut self, alias: &str, roster: &Roster) -> Result<Value> {
        let unknown = Error::new(ErrorKind::NotFound, format!("No role `{alias}` has been proposed."));
        let mut role = self.proposed.roles.remove(alias).ok_or(unknown.hint("`convene role propose` comes first."))?;
        self.unchanged_target(alias, &role, roster)?;
        role.approved_at = Some(now());
        role.approved_by = Some("user".into());
        role.hash = Some(role.own_hash());
        let row = role.row(alias);
        self.approved.roles.insert(alias.into(), role);
        self.approved.write()?;
        self.proposed.write()?;
        Ok(row)
    }

    /// Removes a role, whether it is approved, proposed or both.
    pub fn remove(mut self, alias: &str) -> Result<Value> {
        let unknown = Error::new(ErrorKind::NotFound, format!("There is no role `{alias}`."));
        let mut row =
            self.approved.roles.remove(alias).or(self.proposed.roles.remove(alias)).ok_or(unknown)?.row(alias);
        row["state"] = "removed".into();
        self.approved.write()?;
        self.proposed.write()?;
        Ok(row)
    }

    pub fn list(&self) -> Value {
        let rows: Vec<Value> =
            self.approved.roles.iter().chain(&self.proposed.roles).map(|(alias, role)| role.row(alias)).collect();
        json!({"status": "success", "schema_version": 1, "roles": rows, "registry_sha256": self.approved.sha256})
    }

    fn unchanged_target(&self, alias: &str, role: &Role, roster: &Roster) -> Result<AgentFile> {
        if role.fingerprint != fingerprint(alias, &role.maps_to, &role.target_sha256) {
            return Err(drift(alias, "its record has been altered"));
        }
        let agent = self.target(&role.maps_to, roster)?;
        if agent.origin.sha256 != role.target_sha256 {
            return Err(drift(alias, &format!("`{}` is not the agent that it was", role.maps_to)));
        }
        Ok(agent)
    }

    fn target(&self, name: &str, roster: &Roster) -> Result<AgentFile> {
        if self.approved.roles.contains_key(name) {
            return Err(Error::invalid(format!("`{name}` is a role, and a role cannot stand for another.")));
        }
        roster.find_exactly(name).and_then(|agent| agent.definition.clone().map(|_| agent))
    }
}

impl RoleFile {
    fn read(file: PathBuf, key: &'static str) -> Result<Self> {
        if !file.exists() {
            return Ok(Self { file, key, roles: BTreeMap::new(), sha256: None });
        }
        let Document { schema_version, roles } = files::read_json(&file, 4 << 20)?;
        if schema_version != 1 {
            return Err(Error::invalid("`schema_version` must be 1.").in_file(&file));
        }
        Ok(Self { sha256: Some(Digest::of(files::read(&file, 4 << 20)?)), file, key, roles })
    }

    fn write(&self) -> Result<()> {
        let file = self.file.canonicalize().unwrap_or(self.file.clone());
        files::write_private(&file, &format!("{:#}\n", json!({"schema_version": 1, self.key: self.roles})))
    }
}

impl Role {
    fn own_hash(&self) -> String {
        format!("sha256:{}", Digest::of_json(&Self { hash: None, ..self.clone() }))
    }

    fn row(&self, alias: &str) -> Value {
        let state = if self.hash.is_some() { "approved" } else { "proposed" };
        json!({"status": "success", "role": alias, "maps_to": self.maps_to, "state": state, "target_sha256": self.target_sha256, "fingerprint": self.fingerprint, "hash": self.hash})
    }
}

fn fingerprint(alias: &str, target: &str, sha256: &str) -> Digest {
    Digest::of_json(&json!({"alias": alias, "maps_to": target, "target_sha256": sha256}))
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

fn drift(alias: &str, what: &str) -> Error {
    Error::new(ErrorKind::SnapshotDrift, format!("The role `{alias}` cannot be used: {what}."))
        .hint("Propose it and approve it again.")
}
