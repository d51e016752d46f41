//! Notices the edits that an agent makes while its check runs, as gemini and opencode do when they run tools in parallel.
//!
//! Such an edit could otherwise be taken for the check's own doing, and left out of the agent's change.

use crate::{
    model::{
        turn::{Step, StepKind, StepState},
        turn_tool::TurnTool,
    },
    runtime::TurnHandle,
};
use std::{collections::HashSet, path::PathBuf, sync::Arc, time::Duration};

/// How long a check waits for the edits that are under way when it is called.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct EditWatch {
    turn: Arc<TurnHandle>,
    /// The ids of the steps that were over before the check began.
    earlier: HashSet<String>,
}

/// What an agent may have written while its check ran.
pub enum Edits {
    None,
    Files(Vec<PathBuf>),
    /// It ran a command, or made an edit that names no one file.
    Unknown,
}

impl EditWatch {
    pub(super) async fn begin(turn: Arc<TurnHandle>) -> Self {
        let mut revision = turn.revision();
        let is_writing = |step: &Step| step.state == StepState::Running && may_write(step);
        let settled = async {
            while turn.progress().steps.iter().any(is_writing) {
                // The handle owns the sender, so this cannot fail.
                let _ = revision.changed().await;
            }
        };
        let _ = tokio::time::timeout(PATIENCE, settled).await;
        let steps = turn.progress().steps;
        let earlier = steps.into_iter().filter(|step| step.state != StepState::Running).map(|step| step.id).collect();
        Self { turn, earlier }
    }

    pub fn edits(&self) -> Edits {
        let mut files = Vec::new();
        for step in self.turn.progress().steps {
            if !may_write(&step) || self.earlier.contains(&step.id) {
                continue;
            }
            match self.turn.cwd().join(&step.subject).canonicalize() {
                Ok(file) if step.kind == StepKind::Edit && file.is_file() => files.push(file),
                _ => return Edits::Unknown,
            }
        }
        if files.is_empty() { Edits::None } else { Edits::Files(files) }
    }
}

fn may_write(step: &Step) -> bool {
    matches!(step.kind, StepKind::Edit | StepKind::Run) && !step.denied && TurnTool::of_step(step).is_none()
}
