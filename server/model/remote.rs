//! A turn that runs on a paired machine: where, what is asked of it, and what comes back.

use super::{
    Error, Result, Tier,
    approval::{Permission, Ruling},
    id::TurnId,
    mail::is_name,
    text,
    turn::{Ending, Progress},
    turn_options::TurnOptions,
};
use crate::jobs::model::Checkout;
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, str::FromStr, time::Duration};

/// Stored with a job as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub host: String,
    /// The folder there. Without one, it has the same path as the folder here.
    pub cwd: Option<PathBuf>,
    pub worktree: Option<Checkout>,
}

/// All that crosses for a turn. It has no environment, and the other machine takes only some of its `terms`.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteTurnRequest {
    pub turn: TurnId,
    /// Agents of the other machine. The first that it allows and has runs.
    pub agents: Vec<String>,
    pub cwd: PathBuf,
    pub worktree: Option<Checkout>,
    pub manner: RemoteTurnOptions,
    #[serde(rename = "terms")]
    pub options: TurnOptions,
    pub prompt: String,
    pub resume: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteTurnOptions {
    pub tier: Tier,
    /// Unless empty, in place of the agent's own.
    pub instructions: String,
    #[serde(rename = "setting")]
    pub system_suffix: Option<String>,
    pub watched: bool,
    pub steerable: bool,
}

/// Whose turn a job is, on the machine that runs it. Stored with the job as JSON. No client can set it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guest {
    pub pair: String,
    pub turn: TurnId,
    pub manner: RemoteTurnOptions,
    /// Guests may write in the project, so an agent file there counts only once the owner has trusted it.
    pub needs_trust: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    /// How many bytes of the text so far still stand. `progress.text` is what follows them.
    pub kept: usize,
    pub progress: Progress,
    /// The requests for approval that are open, by id.
    pub requests: Vec<(String, Permission)>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Control {
    Steer(String),
    Rule(String, Ruling),
    /// Raises the time limit to this.
    Limit(Duration),
    Stop,
}

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        self.cwd.iter().try_for_each(|cwd| write!(f, ":{}", cwd.display()))
    }
}

impl Remote {
    /// With the folder that was named beside the host, if one was.
    pub fn at(mut self, cwd: Option<PathBuf>) -> Result<Self> {
        if self.cwd.is_some() && cwd.is_some() {
            return Err(Error::invalid(format!("The folder on {} is named twice.", self.host)));
        }
        self.cwd = self.cwd.or(cwd);
        match self.cwd.as_ref().filter(|cwd| cwd.is_relative()) {
            Some(cwd) => {
                Err(Error::invalid(format!("A folder on {} needs its whole path, not `{}`.", self.host, cwd.display())))
            }
            None => Ok(self),
        }
    }
}

/// `box`, or `box:/srv/shop`.
impl FromStr for Remote {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let (host, cwd) =
            typed.trim().split_once(':').map_or((typed.trim(), None), |(host, cwd)| (host, Some(cwd.trim())));
        if !is_name(host) {
            return Err(Error::invalid(format!("`{}` is not the name of a machine.", text::head(host, 80))));
        }
        Self { host: host.to_owned(), cwd: None, worktree: None }.at(cwd.map(PathBuf::from))
    }
}

impl Update {
    /// Leaves out the text that `sent` has already, and brings that up to date.
    pub fn after(mut self, sent: &mut String) -> Self {
        let text = std::mem::take(&mut self.progress.text);
        let common = || text.bytes().zip(sent.bytes()).take_while(|(a, b)| a == b).count();
        self.kept = if text.starts_with(&**sent) { sent.len() } else { text.floor_char_boundary(common()) };
        self.progress.text = text[self.kept..].to_owned();
        *sent = text;
        self
    }

    /// Whatever its numbers are, the result is sound text.
    pub fn apply(kept: usize, mut new: Progress, progress: &mut Progress) {
        let mut text = std::mem::take(&mut progress.text);
        text.truncate(text.floor_char_boundary(kept));
        text.push_str(&new.text);
        new.answer_at = text.floor_char_boundary(new.answer_at);
        *progress = Progress { text, ..new };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_rebuild_the_text_even_where_it_was_taken_back() {
        let (mut sent, mut ours) = (String::new(), Progress::default());
        for (text, crosses) in [("hé", "hé"), ("héllo", "llo"), ("hè", "è"), ("hè", ""), ("", "")] {
            let progress = Progress { text: text.into(), ..Progress::default() };
            let update = Update { kept: 0, progress, requests: Vec::new(), ending: None }.after(&mut sent);
            assert_eq!(update.progress.text, crosses);
            Update::apply(update.kept, update.progress, &mut ours);
            assert_eq!(ours.text, text);
        }
    }

    crate::model::mangle::survives!(["box:/srv/shop"], str::parse::<Remote>);
}
