//! Jobs: one agent, one prompt, one envelope.

mod prepare;

pub use prepare::{Dispatch, Prepared};

use crate::{
    host::{Home, git},
    model::{Result, turn::Turn},
    runtime::{Ask, Live, Runtime},
    store::{Store, Tx},
};
use std::sync::Arc;

pub struct Jobs {
    pub home: Home,
    pub store: Store,
    pub runtime: Runtime,
}

impl Jobs {
    /// Returns once the job is on disk. It then runs to its end, whether or not anybody waits.
    pub async fn start(&self, mut dispatch: Dispatch, parent: Option<&Arc<Live>>) -> Result<Turn> {
        if let Some(parent) = parent {
            dispatch.search.agents_dir.iter().try_for_each(|folder| parent.may_use_agents_in(folder))?;
            dispatch.env = parent.env_for_child(dispatch.env);
        }
        let Prepared { seat, receipt, .. } = dispatch.prepare(&self.home).map_err(|refusal| refusal.error)?;
        let project = git::project(&receipt.cwd);
        let ticket = self.runtime.enlist(&seat, receipt, parent)?;
        let (turn, parent, prompt) = (ticket.turn.clone(), ticket.parent(), dispatch.prompt);
        let queue = move |tx: &Tx| {
            tx.note_project(&project)?;
            tx.queue_job(&turn, &project.id, parent.as_ref(), &prompt)?;
            Ok((turn, prompt))
        };
        let (turn, prompt) = self.store.write(queue).await?;

        let warnings = seat.is_text_only().then(|| prepare::TEXT_SEAT.to_owned()).into_iter().collect();
        let (runtime, ask) = (self.runtime.clone(), Ask { prompt, resume: dispatch.resume, warnings });
        tokio::spawn(async move { runtime.run(&ticket, &seat, Ok(ask)).await });
        Ok(turn)
    }

    pub async fn wait(&self, id: String) -> Result<Turn> {
        self.store.wait_for(move |db| Ok(Some(db.turn(&id)?).filter(|turn| turn.ending.is_some()))).await
    }

    /// Cancelling a job that has ended does nothing.
    pub async fn cancel(&self, id: String, by: Option<&Live>) -> Result<()> {
        let turn = self.store.read(move |db| db.turn(&id)).await?;
        self.runtime.cancel(vec![turn.id], by).await
    }
}
