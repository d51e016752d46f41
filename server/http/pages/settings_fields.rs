//! The fields of the settings form, and the edits of `.agents/convene.toml` that a change to them stands for.

use crate::{
    model::duration,
    roster::project_config::Settings,
    setup::init::document::{self, Edit},
};
use serde::Deserialize;
use std::time::Duration;
use toml_edit::Value;

/// Every setting, as text. An empty one is not set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    pub setup: String,
    pub check: String,
    pub setup_timeout: String,
    pub check_timeout: String,
    pub writable: String,
    pub env: String,
    pub network: String,
    pub reviewers: String,
    pub fail_on: String,
    pub focus: String,
    pub verify: String,
    pub timeout: String,
}

impl Fields {
    pub fn of(settings: &Settings) -> Self {
        // Each setting is named, so that a new one cannot be trusted without a field that shows it.
        let Settings { setup, check, setup_timeout, check_timeout, writable, env, network, review } = settings;
        let typed =
            |limit: &Option<Duration>| limit.map(|it| duration::typed(it.as_millis() as i64)).unwrap_or_default();
        Self {
            setup: setup.join("\n"),
            check: check.join("\n"),
            setup_timeout: typed(setup_timeout),
            check_timeout: typed(check_timeout),
            writable: writable.join("\n"),
            env: env.join(", "),
            network: if *network { "true".into() } else { String::new() },
            reviewers: review.reviewers.join(", "),
            fail_on: review.fail_on.map(|severity| severity.to_string()).unwrap_or_default(),
            focus: review.focus.clone().unwrap_or_default(),
            verify: if review.verify == Some(false) { "false".into() } else { String::new() },
            timeout: typed(&review.timeout),
        }
    }

    /// The fields have a line for each command, so they cannot hold a command of several lines.
    pub fn can_hold(settings: &Settings) -> bool {
        !settings.setup.iter().chain(&settings.check).chain(&settings.writable).any(|item| item.contains('\n'))
    }

    pub fn has_sandbox(&self) -> bool {
        [&self.writable, &self.env, &self.network].iter().any(|field| !field.is_empty())
    }

    pub fn has_review(&self) -> bool {
        [&self.reviewers, &self.fail_on, &self.focus, &self.verify, &self.timeout].iter().any(|field| !field.is_empty())
    }

    /// The edits for the fields that differ from `before`. The other settings stay as they were written.
    pub fn edits_since(&self, before: &Self) -> Vec<Edit> {
        let mut edits = Vec::new();
        let mut compare = |path, new: &str, old: &str, value_of: fn(&str) -> Option<Value>| {
            if new.trim() != old {
                edits.push(Edit { path, value: value_of(new.trim()) });
            }
        };
        compare("setup", &self.setup, &before.setup, commands);
        compare("check", &self.check, &before.check, commands);
        compare("setup_timeout", &self.setup_timeout, &before.setup_timeout, string);
        compare("check_timeout", &self.check_timeout, &before.check_timeout, string);
        compare("sandbox.writable", &self.writable, &before.writable, folders);
        compare("sandbox.env", &self.env, &before.env, names);
        compare("sandbox.network", &self.network, &before.network, switch);
        compare("review.reviewers", &self.reviewers, &before.reviewers, names);
        compare("review.fail_on", &self.fail_on, &before.fail_on, string);
        compare("review.focus", &self.focus, &before.focus, string);
        compare("review.verify", &self.verify, &before.verify, switch);
        compare("review.timeout", &self.timeout, &before.timeout, string);
        edits
    }
}

fn commands(typed: &str) -> Option<Value> {
    Some(document::commands(&items(typed, &['\n'])))
}

fn folders(typed: &str) -> Option<Value> {
    Some(items(typed, &['\n']).into_iter().collect())
}

fn names(typed: &str) -> Option<Value> {
    Some(items(typed, &[',', ' ', '\n']).into_iter().collect())
}

fn string(typed: &str) -> Option<Value> {
    if typed.is_empty() { None } else { Some(typed.into()) }
}

fn switch(typed: &str) -> Option<Value> {
    typed.parse::<bool>().ok().map(Value::from)
}

fn items(typed: &str, separators: &[char]) -> Vec<String> {
    typed.split(separators).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}
