//! The `[network]` settings in `config.toml`: what paired machines may do on this one. Each setting also goes by
//! agent-bridge's spelling.

use crate::model::{Error, ErrorKind, Result, Tier, network::Machine, text};
use serde::{Deserialize, Serialize};
use std::{
    net::SocketAddr,
    num::NonZeroU16,
    path::{Component, Path, PathBuf},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub enabled: bool,
    pub name: Option<String>,
    #[serde(deserialize_with = "address")]
    pub bind: Option<SocketAddr>,
    pub discovery: bool,
    pub relay: Option<String>,
    #[serde(alias = "max_transfer_bytes")]
    pub max_transfer_bytes: u64,
    #[serde(alias = "fetch_roots")]
    pub fetch_roots: Roots,
    #[serde(alias = "remote_jobs")]
    pub remote_jobs: RemoteJobs,
}

/// Which paired machines may run agents on this one, and within what limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteJobs {
    pub enabled: bool,
    /// The machines, by name or by id.
    #[serde(alias = "allow_peers")]
    pub allow_peers: Vec<String>,
    #[serde(alias = "allow_roots")]
    pub allow_roots: Roots,
    pub agents: Vec<String>,
    #[serde(alias = "max_permission")]
    pub max_permission: Tier,
    /// Whether a machine may approve what its agent asks for. An approval goes beyond the tier, so this is as much
    /// trust as `yolo`.
    #[serde(alias = "allow_approvals")]
    pub allow_approvals: bool,
    #[serde(alias = "starts_per_minute")]
    pub starts_per_minute: NonZeroU16,
}

/// Folders that another machine may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<PathBuf>")]
pub struct Roots(Vec<PathBuf>);

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: false,
            name: None,
            bind: None,
            discovery: false,
            relay: None,
            max_transfer_bytes: 8 << 30,
            fetch_roots: Roots::default(),
            remote_jobs: RemoteJobs::default(),
        }
    }
}

impl Default for RemoteJobs {
    fn default() -> Self {
        Self {
            enabled: false,
            allow_peers: Vec::new(),
            allow_roots: Roots::default(),
            agents: Vec::new(),
            max_permission: Tier::ReadOnly,
            allow_approvals: false,
            starts_per_minute: const { NonZeroU16::new(10).unwrap() },
        }
    }
}

impl RemoteJobs {
    /// Whether a paired machine may approve what its agent asks for.
    pub fn lets_approve(&self) -> bool {
        self.allow_approvals || self.max_permission == Tier::Yolo
    }

    /// Whether this paired machine may run agents here.
    pub fn admits(&self, Machine { id, name, .. }: &Machine) -> bool {
        self.enabled && self.allow_peers.iter().any(|it| **it == **id || it.eq_ignore_ascii_case(name))
    }
}

impl TryFrom<Vec<PathBuf>> for Roots {
    type Error = String;

    fn try_from(roots: Vec<PathBuf>) -> Result<Self, String> {
        match roots.iter().find(|root| root.is_relative()) {
            Some(root) => Err(format!("`{}` must be a whole path, from `/`", root.display())),
            None => Ok(Self(roots)),
        }
    }
}

impl Roots {
    /// Returns where a path leads, if that is under one of the roots. The refusal of a path outside them does not say whether
    /// it exists. `setting` names the roots in that refusal.
    pub fn admit(&self, path: &Path, setting: &str) -> Result<PathBuf> {
        let refusal = || {
            let path = text::head(&path.to_string_lossy(), 300);
            Error::new(ErrorKind::Forbidden, format!("{path} is not under one of its `{setting}`."))
        };
        if path.is_relative() || path.components().any(|part| part == Component::ParentDir) {
            return Err(refusal());
        }
        let real_roots: Vec<PathBuf> = self.0.iter().filter_map(|root| root.canonicalize().ok()).collect();
        let is_inside = |real: &Path| real_roots.iter().any(|root| real.starts_with(root));
        let nearest = || path.ancestors().find_map(|above| above.canonicalize().ok());
        match path.canonicalize() {
            Ok(real) if is_inside(&real) => Ok(real),
            Err(cause) if nearest().is_some_and(|real| is_inside(&real)) => Err(Error::io("find", path, &cause)),
            _ => Err(refusal()),
        }
    }
}

fn address<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    let typed = Option::<String>::deserialize(from)?;
    typed.as_deref().map(crate::model::network::address).transpose().map_err(serde::de::Error::custom)
}
