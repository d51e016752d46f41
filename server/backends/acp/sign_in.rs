//! Decides whether an ACP agent is sent `authenticate`, and with which of its methods.
//!
//! The request is not harmless. It can open a browser or change which account pays, and gemini deletes its saved login
//! when it is given another method than the one in use. So no method is ever guessed.

use crate::model::{Error, ErrorKind, Result, text};
use serde_json::Value;
use std::time::Duration;

/// How long an agent may take to answer `authenticate`. One that is signed out may wait for a person for ever.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// When to send `authenticate`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthPolicy {
    /// Never send it, since the agent loads its saved login by itself.
    Never,
    /// Send it after the agent has refused a request for want of it, with the agent's only method.
    OnDemand,
    /// Send it before a session is opened, with the method that the user chose.
    With(&'static str),
}

/// The ways to sign in that an agent offers, without those that need a terminal or a key from the client.
#[derive(Default)]
pub struct AuthMethods(Vec<String>);

impl AuthMethods {
    /// Reads the methods from the agent's reply to `initialize`.
    pub fn offered_in(reply: &Value) -> Self {
        let is_agents_own = |method: &&Value| {
            method["type"].as_str().is_none_or(|kind| kind == "agent") && method["_meta"]["terminal-auth"].is_null()
        };
        let methods = reply["authMethods"].as_array().into_iter().flatten().filter(is_agents_own);
        Self(methods.filter_map(|method| method["id"].as_str()).map(String::from).collect())
    }

    /// Refuses an `auth_method` that the agent does not offer.
    pub fn check_chosen(&self, chosen: &str, program: &str) -> Result<()> {
        if self.0.iter().any(|method| method == chosen) {
            return Ok(());
        }
        let message = format!("{program} offers no `auth_method` named `{chosen}`.");
        let hint = if self.0.is_empty() {
            "It offers none that works without a terminal, so remove that line from config.toml.".to_owned()
        } else {
            format!("In config.toml, choose one of: {}.", self.list())
        };
        Err(Error::new(ErrorKind::ConfigInvalid, message).hint(hint))
    }

    /// The agent's method, if it has exactly one.
    pub fn only(&self) -> Option<&str> {
        match &self.0[..] {
            [method] => Some(method),
            _ => None,
        }
    }

    /// What the user can do about an agent that wants `authenticate` and has several methods.
    pub fn hint_to_choose(&self) -> Option<String> {
        if self.0.len() <= 1 {
            return None;
        }
        Some(format!(
            "If it is signed in already, set `auth_method` in its [acp] table in config.toml to the one that you \
             use: {}.",
            self.list()
        ))
    }

    fn list(&self) -> String {
        text::head(&self.0.join(", "), 300)
    }
}
