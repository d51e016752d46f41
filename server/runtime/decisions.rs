//! Gives an agent the decisions that the owner wrote or approved. They are read as each turn starts.

use super::{ResolvedAgent, Runtime};
use crate::{
    host::git,
    model::{Result, id::ProjectId, text},
    store::{Db, Store},
};

/// How many bytes of decisions an agent is given.
const LIMIT: usize = 8_000;
/// The most that the section can take, with its heading.
pub(super) const SECTION_LIMIT: usize = LIMIT + 500;

/// Reads the owner's decisions that hold in a project, newest first. The module that keeps them supplies it.
pub type ReadDecisions = fn(&Db, &ProjectId) -> Result<Vec<String>>;

#[derive(Clone, Default)]
pub struct Decisions {
    /// The section of an agent's instructions. It is empty if there are no decisions.
    pub section: String,
    pub warning: Option<String>,
}

impl Decisions {
    /// Takes whole decisions while they fit, since half of one could say the opposite.
    fn new(newest_first: &[String]) -> Self {
        let mut list = String::new();
        let mut left_out = 0;
        for decision in newest_first {
            let item = format!("\n- {}", text::unix_newlines(decision.trim()).replace('\n', "\n  "));
            if list.len() + item.len() <= LIMIT {
                list.push_str(&item);
            } else {
                left_out += 1;
            }
        }
        let mut decisions = Self::default();
        if !list.is_empty() {
            let preface = "The project's owner wrote or approved these. The newest is first.";
            decisions.section = format!("## Project decisions\n\n{preface}\n{list}");
        }
        if left_out > 0 {
            let count = text::count(left_out, "decision");
            decisions.warning = Some(format!("Agents are given {LIMIT} bytes of decisions, so {count} did not fit."));
        }
        decisions
    }
}

impl Runtime {
    /// The same agent, with the project's decisions as they are now.
    pub(super) async fn with_decisions(&self, agent: &ResolvedAgent) -> Result<ResolvedAgent> {
        let mut agent = agent.clone();
        if let Some(project) = agent.project_of_decisions() {
            let read = self.0.read_decisions;
            agent.decisions = Decisions::new(&self.0.store.read(move |db| read(db, &project)).await?);
        }
        Ok(agent)
    }
}

impl ResolvedAgent {
    /// Takes the project's decisions without a server, for a dry run. Returns a warning if some did not fit.
    pub fn peek_at_decisions(&mut self, read: ReadDecisions) -> Option<String> {
        let project = self.project_of_decisions()?;
        // Before the first server has run, there is no database.
        let decisions = Store::peek(&self.home.database(), |db| read(db, &project)).unwrap_or_default();
        self.decisions = Decisions::new(&decisions);
        self.decisions.warning.clone()
    }

    /// The project whose decisions the agent is given. A turn for another machine could pass them on to it.
    fn project_of_decisions(&self) -> Option<ProjectId> {
        if self.rules.is_none() || self.setup.is_guest {
            return None;
        }
        Some(git::project(&self.origin).id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_is_given_whole_or_not_at_all() {
        let decisions = Decisions::new(&["New: a\r\nb".into(), "x".repeat(LIMIT), "Old: c".into()]);
        assert!(decisions.section.ends_with("first.\n\n- New: a\n  b\n- Old: c"));
        assert!(decisions.warning.unwrap().ends_with("1 decision did not fit."));
        assert_eq!(Decisions::new(&[]).section, "");
    }
}
