//! Checks that the caller has consented to run opencode or zcode at yolo, where no tier holds them.

use super::Request;
use crate::model::{Env, Error, ErrorKind, Result};

/// Refuses a turn that has neither a worktree nor a folder that the caller has declared disposable.
pub fn check_lane(backend: &str, request: &Request) -> Result<()> {
    if request.isolation.worktree || request.isolation.lane {
        return Ok(());
    }
    let message = format!("At yolo, {backend} runs only where its changes can be thrown away.");
    Err(Error::new(ErrorKind::IsolationRequired, message)
        .hint("Dispatch it with --worktree, or with --isolated-lane if this folder or machine is disposable."))
}

/// The variables that hold a model provider's key.
pub fn provider_keys(env: &Env) -> Vec<String> {
    let is_key = |name: &&str| ["_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN"].iter().any(|ending| name.ends_with(ending));
    let names = env.iter().filter_map(|(name, _)| name.to_str());
    names.filter(is_key).filter(|name| env.get(name).is_some()).map(String::from).collect()
}
