//! What crosses between two machines for a turn that one runs for the other: the request, its updates and its controls.

use super::{
    Tier,
    approval::{ApprovalId, Permission, Ruling},
    id::{MachineId, TurnId},
    turn::{Ending, Progress},
    turn_options::TurnOptions,
    worktree::Checkout,
};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, time::Duration};

/// All that is sent for a turn. It has no environment, and the other machine takes only some of its `options`.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteTurnRequest {
    pub turn: TurnId,
    /// Names of agents on the other machine, which runs the first one that exists there and is allowed.
    pub agents: Vec<String>,
    pub cwd: PathBuf,
    pub worktree: Option<Checkout>,
    #[serde(rename = "manner")]
    pub launch: RemoteTurnOptions,
    #[serde(rename = "terms")]
    pub options: TurnOptions,
    pub prompt: String,
    pub resume: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemoteTurnOptions {
    pub tier: Tier,
    /// Instructions to use in place of the agent's own, unless this is empty.
    pub instructions: String,
    #[serde(rename = "setting")]
    pub system_suffix: Option<String>,
    pub watched: bool,
    pub steerable: bool,
}

/// Marks a job that runs here for a paired machine, and names that machine and its turn. It is stored with the job as
/// JSON, and no client can set it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guest {
    pub pair: MachineId,
    pub turn: TurnId,
    #[serde(rename = "manner")]
    pub launch: RemoteTurnOptions,
    /// Whether an agent file in the project counts only once the owner has trusted it, because guests may write there.
    pub needs_trust: bool,
}

/// What has changed in a remote turn since the last update.
#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    /// How many bytes of the text sent earlier are unchanged. `progress.text` is what follows them.
    pub kept: usize,
    pub progress: Progress,
    /// The requests for approval that are open, by id.
    pub requests: Vec<(ApprovalId, Permission)>,
    pub ending: Option<Ending>,
}

/// What the machine that asked for a turn can do to it while it runs.
#[derive(Clone, Serialize, Deserialize)]
pub enum Control {
    Steer(String),
    Rule(ApprovalId, Ruling),
    /// Raises the time limit to this.
    Limit(Duration),
    Stop,
}

impl Update {
    /// Removes from this update the prefix that it shares with `sent`, and sets `sent` to the whole new text.
    pub fn after(mut self, sent: &mut String) -> Self {
        let text = std::mem::take(&mut self.progress.text);
        let common = || text.bytes().zip(sent.bytes()).take_while(|(a, b)| a == b).count();
        self.kept = if text.starts_with(&**sent) { sent.len() } else { text.floor_char_boundary(common()) };
        self.progress.text = text[self.kept..].to_owned();
        *sent = text;
        self
    }

    /// Applies an update to `progress`. Whatever offsets the other machine sent, the result is valid text.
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
        let mut sent = String::new();
        let mut ours = Progress::default();
        for (text, crosses) in [("hé", "hé"), ("héllo", "llo"), ("hè", "è"), ("hè", ""), ("", "")] {
            let progress = Progress { text: text.into(), ..Progress::default() };
            let update = Update { kept: 0, progress, requests: Vec::new(), ending: None }.after(&mut sent);
            assert_eq!(update.progress.text, crosses);
            Update::apply(update.kept, update.progress, &mut ours);
            assert_eq!(ours.text, text);
        }
    }
}
