//! Reads the keys of a manifest's job that say which worktree it runs in, and how that is checked.

use super::file::{Timeout, WrittenJob};
use crate::{
    jobs::model::{Checkout, Spec},
    model::{
        Error, Result,
        check::{CheckRequest, SandboxConsent},
        duration,
        worktree::StartPoint,
    },
};
use serde::Deserialize;

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`worktree` takes true, false or a name")]
pub(super) enum WrittenWorktree {
    Wanted(bool),
    Named(String),
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`check` takes true, false, a command or a list of commands")]
pub(super) enum WrittenCheck {
    /// Whether the project's own check runs.
    Wanted(bool),
    Command(String),
    Commands(Vec<String>),
}

impl WrittenJob {
    /// Takes the defaults that do not contradict the job's own keys.
    pub(super) fn inherit_worktree_keys(&mut self, defaults: &Self) {
        if self.worktree.is_none() && self.worktree_from.is_none() {
            let is_own_id =
                |named: &String| self.id.as_ref().is_some_and(|id| id.trim().eq_ignore_ascii_case(named.trim()));
            self.worktree_from = defaults.worktree_from.clone().filter(|named| !is_own_id(named));
            if self.worktree_from.is_none() {
                self.worktree.clone_from(&defaults.worktree);
            }
        }
        if self.worktree_from.is_none() && self.base.is_none() && self.with_changes != Some(true) {
            self.base.clone_from(&defaults.base);
            self.with_changes = self.with_changes.or(defaults.with_changes);
        }
        if self.check.is_none() {
            self.check.clone_from(&defaults.check);
        }
        if self.has_check() && self.check_timeout.is_none() {
            self.check_timeout.clone_from(&defaults.check_timeout);
        }
    }

    pub(super) fn apply_worktree_keys(&self, spec: &mut Spec) -> Result<()> {
        spec.worktree = match &self.worktree {
            None | Some(WrittenWorktree::Wanted(false)) => None,
            Some(WrittenWorktree::Wanted(true)) => Some(Checkout::New(None)),
            Some(WrittenWorktree::Named(name)) => {
                refuse_quoted_boolean("worktree", name)?;
                Some(Checkout::New(if name.trim().is_empty() { None } else { Some(name.trim().to_owned()) }))
            }
        };
        let base = self.base.as_ref().map(|base| base.trim().to_owned());
        spec.start = StartPoint { base, with_changes: self.with_changes == Some(true) };
        spec.check = self.check_request()?;
        self.refuse_contradictions(spec)?;
        if self.is_remote() || (spec.worktree.is_none() && self.worktree_from.is_none()) {
            spec.consent = SandboxConsent::default();
        }
        Ok(())
    }

    fn refuse_contradictions(&self, spec: &Spec) -> Result<()> {
        let follows = self.worktree_from.is_some();
        let has_base = spec.start.base.is_some();
        let with_changes = spec.start.with_changes;
        let pairs = [
            ("worktree_from", "worktree", follows && self.worktree.is_some()),
            ("worktree_from", "host", follows && self.is_remote()),
            ("worktree_from", "base", follows && has_base),
            ("worktree_from", "with_changes", follows && with_changes),
            ("base", "with_changes", has_base && with_changes),
            ("base", "host", has_base && self.is_remote()),
            ("with_changes", "host", with_changes && self.is_remote()),
            ("check", "host", self.has_check() && self.is_remote()),
        ];
        for (key, other, are_both_set) in pairs {
            if are_both_set {
                return Err(Error::invalid(format!("`{key}` cannot go with `{other}`.")));
            }
        }
        if spec.start.base.as_deref() == Some("") {
            return Err(Error::invalid("Its `base` is empty."));
        }
        if spec.worktree.is_none() && (has_base || with_changes) {
            let key = if has_base { "base" } else { "with_changes" };
            return Err(Error::invalid(format!("`{key}` needs `worktree`.")));
        }
        if spec.worktree.is_none() && !follows && self.has_check() {
            return Err(Error::invalid("`check` needs `worktree` or `worktree_from`.")
                .hint("\"check\": false turns off a check that `defaults` has."));
        }
        Ok(())
    }

    fn check_request(&self) -> Result<Option<CheckRequest>> {
        let commands = match &self.check {
            None | Some(WrittenCheck::Wanted(false)) if self.check_timeout.is_some() => {
                return Err(Error::invalid("`check_timeout` needs `check`."));
            }
            None | Some(WrittenCheck::Wanted(false)) => return Ok(None),
            Some(WrittenCheck::Wanted(true)) => Vec::new(),
            Some(WrittenCheck::Command(command)) => {
                // The shell's `true` would pass whatever the code is like.
                refuse_quoted_boolean("check", command)?;
                vec![command.clone()]
            }
            Some(WrittenCheck::Commands(commands)) if commands.is_empty() => {
                return Err(Error::invalid("Its `check` is an empty list."));
            }
            Some(WrittenCheck::Commands(commands)) => commands.clone(),
        };
        let time_limit = self.check_timeout.as_ref().map(Timeout::text);
        let time_limit = time_limit.as_deref().map(duration::parse_unpaid).transpose()?;
        Ok(Some(CheckRequest { commands, time_limit, is_on_demand: false }))
    }

    fn has_check(&self) -> bool {
        !matches!(self.check, None | Some(WrittenCheck::Wanted(false)))
    }

    fn is_remote(&self) -> bool {
        self.host.as_ref().is_some_and(|host| !host.trim().is_empty())
    }
}

fn refuse_quoted_boolean(key: &str, value: &str) -> Result<()> {
    let word = value.trim().to_lowercase();
    if word == "true" || word == "false" {
        return Err(Error::invalid(format!("Write `{key}` as {word} without quotes.")));
    }
    Ok(())
}
