//! What the tests of the run engine and of its workflows have in common.

use super::{Server, World};
use crate::{
    model::id::RunId,
    runs::{Run, RunState, Workflow},
};
use std::time::Duration;

impl World {
    /// A world with the agents `ann`, `bob` and `cat`, each on a backend of its own.
    pub fn with_three_agents() -> Self {
        let world = Self::new();
        for (name, backend) in [("ann", "claude"), ("bob", "codex"), ("cat", "gemini")] {
            world.add_agent(name, backend, "");
        }
        world
    }

    /// The agent of each launch so far, oldest first.
    pub fn agents_launched(&self) -> Vec<String> {
        self.launches().into_iter().map(|launch| launch.receipt.agent).collect()
    }
}

impl Server {
    pub async fn read_run<W: Workflow>(&self, id: &RunId) -> Run<W> {
        self.runs.find(id.to_string()).await.unwrap()
    }

    /// Waits until the run has paused or ended.
    pub async fn at_rest<W: Workflow>(&self, run: &Run<W>) -> Run<W> {
        self.runs.wait(run.id.clone(), |run| run.state != RunState::Running).await.unwrap();
        self.read_run(&run.id).await
    }

    /// Lets all work finish that waits for nothing.
    pub async fn quiesce(&self) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    /// The bodies of a session's unread mail, oldest first.
    pub async fn unread_mail(&self, session: &str) -> Vec<String> {
        self.quiesce().await;
        let session = session.to_owned();
        let letters = self.store.read(move |db| db.unread(&session, true, 100, |_| true)).await.unwrap();
        letters.into_iter().map(|letter| letter.mail.body).collect()
    }
}
