//! Moves a council on: after each turn and each move, does what its [`CouncilProgress`] says is next.

use super::{
    Councils, Desk,
    bench::Bench,
    export,
    model::{Council, CouncilStep, Stage, State, StepInputs},
    progress::{CouncilProgress, Next},
    prompt,
};
use crate::{
    host::code_state,
    model::{Env, ErrorKind, Result, now_ms},
    runtime::{Panelist, QueuedTurn, TurnHandle},
};
use std::{sync::Arc, time::Duration};
use tokio::task::block_in_place;
use tokio_util::task::AbortOnDropHandle;

/// What a council that is under way holds in memory, its caller's environment above all.
pub struct Run {
    pub bench: Bench,
    pub parent: Option<Arc<TurnHandle>>,
    /// The state that it ends in, as soon as its turns have stopped.
    pub halt: Option<State>,
    _clock: Option<AbortOnDropHandle<()>>,
}

impl Run {
    pub fn new(councils: &Arc<Councils>, council: &Council, bench: Bench, parent: Option<Arc<TurnHandle>>) -> Self {
        let clock = council.charter.timeouts.overall.map(|limit| {
            let (councils, id) = (councils.clone(), council.id.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                let due = tokio::time::Instant::now() + limit;
                tokio::time::sleep_until(due).await;
                crate::runtime::catch_up(due).await;
                let mut desk = councils.desk(&id).await;
                desk.iter_mut().for_each(|run| run.halt = run.halt.or(Some(State::TimedOut)));
                councils.settle(&id, &mut desk).await;
            }))
        });
        Self { bench, parent, halt: None, _clock: clock }
    }
}

impl Councils {
    /// While the disk refuses, it tries again. Any other trouble ends the council in a state that can be resumed.
    pub(super) async fn settle(self: &Arc<Self>, id: &str, desk: &mut Desk) {
        while let Err(error) = self.advance(id, desk).await {
            tracing::error!(council = id, "could not go on: {error}");
            if error.kind == ErrorKind::JournalFailure && !self.runtime.is_stopping() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            let Some(run) = desk.as_mut().filter(|run| run.halt.is_none()) else { return };
            run.halt = Some(State::Interrupted);
            let (id, warning) = (id.to_owned(), format!("It could not go on. {}", error.message));
            let note = self.store.write(move |tx| {
                let mut council = tx.council(&id)?;
                council.course.warn(warning);
                tx.update_council(&council)
            });
            note.await.unwrap_or_else(|error| tracing::error!("could not store that: {error}"));
        }
    }

    async fn advance(self: &Arc<Self>, id: &str, desk: &mut Desk) -> Result<()> {
        let Some(run) = &**desk else { return Ok(()) };
        let mut council = self.get(id.to_owned()).await?;
        let halt = (self.runtime.is_stopping().then_some(State::Interrupted)).or(run
            .parent
            .as_ref()
            .filter(|parent| parent.cancel.is_cancelled())
            .map(|_| State::Cancelled));
        let progress = CouncilProgress::of(&council);
        let ending = match (run.halt.or(halt), progress.next()) {
            (Some(_), _) if council.deliberating().next().is_some() => {
                return self.runtime.cancel(council.deliberating().map(|it| it.turn.id.clone()).collect(), None).await;
            }
            (Some(state), _) if progress.verdict().is_none() => state,
            (_, Next::Wait(unwanted)) if unwanted.is_empty() => return Ok(()),
            (_, Next::Wait(unwanted)) => return self.runtime.cancel(unwanted, None).await,
            (_, Next::Ask(stage, slots)) => {
                let asked: Vec<_> = slots.iter().map(|slot| (slot.agent.to_owned(), slot.brief.clone())).collect();
                let Council { charter, course, .. } = &council;
                let is_new = course.cleared != Some(stage) && council.deliberating().next().is_none();
                if is_new && stage != Stage::Position {
                    let is_wanted = charter.pauses || course.pause_wanted;
                    council.course.credit_pause = self.credit_pause(&run.bench, &asked).await?;
                    if is_wanted || council.course.credit_pause.is_some() {
                        council.state = State::Paused;
                        return self.save(council).await;
                    }
                }
                (council.state, council.course.cleared) = (State::Running, Some(stage));
                // Only between stages, so that no member can read on disk what another has just written.
                if council.deliberating().next().is_none() {
                    self.export(&mut council).await;
                }
                return self.launch(council, asked, &run.bench, run.parent.as_ref()).await;
            }
            (_, Next::Done) => {
                if council.course.code.is_none() && progress.verdict().is_some() {
                    council.course.code =
                        Some(code_digest(&council, run.bench.env()).await.unwrap_or_else(|_| code_state::unknown()));
                }
                State::Finished
            }
        };
        self.conclude(council, ending).await.map(|()| **desk = None)
    }

    /// Why these turns must wait for the owner, if one of them would be billed as extra usage.
    async fn credit_pause(&self, bench: &Bench, asked: &[(String, StepInputs)]) -> Result<Option<String>> {
        let panelists: Vec<_> =
            asked.iter().map(|(agent, brief)| bench.seat(brief.stage, agent)).collect::<Result<_>>()?;
        self.runtime.credit_pause(&panelists).await
    }

    /// Stores the turns, with the council as it is given, and starts them.
    pub(super) async fn launch(
        self: &Arc<Self>,
        mut council: Council,
        asked: Vec<(String, StepInputs)>,
        bench: &Bench,
        parent: Option<&Arc<TurnHandle>>,
    ) -> Result<()> {
        let (earlier, timeouts) = (council.sittings.len(), council.charter.timeouts);
        let mut turns = Vec::new();
        for (agent, brief) in asked {
            let panelist = bench.seat(brief.stage, &agent)?;
            let timeout = if brief.stage == Stage::Chair { timeouts.chair } else { timeouts.member };
            let queued = panelist.enqueue(&self.runtime, timeout, parent)?;
            let (number, generation) = (council.sittings.len() as i64 + 1, council.course.generation);
            council.sittings.push(CouncilStep { number, generation, brief, released: None, turn: queued.turn.clone() });
            turns.push((panelist, queued));
        }
        let (council, parent) = (Arc::new(council), parent.map(|parent| parent.id.clone()));
        let stored = council.clone();
        let store = self.store.write(move |tx| {
            stored.sittings[earlier..].iter().try_for_each(|it| tx.add_sitting(&stored, it, parent.as_ref()))?;
            tx.update_council(&stored)
        });
        store.await?;
        for (index, (panelist, queued)) in turns.into_iter().enumerate() {
            self.sit(council.clone(), earlier + index, panelist, queued);
        }
        Ok(())
    }

    /// The ticket is kept until the council has taken its next step, so the server is never idle in between.
    fn sit(self: &Arc<Self>, council: Arc<Council>, index: usize, panelist: Panelist, queued: QueuedTurn) {
        let councils = self.clone();
        tokio::spawn(async move {
            let sitting = &council.sittings[index];
            // Taking the names out of long texts is real work.
            let prompt =
                block_in_place(|| prompt::compose(&CouncilProgress::of(&council), sitting.agent(), &sitting.brief));
            panelist.consult(&councils.runtime, &queued, prompt).await;
            councils.settle(&council.id, &mut councils.desk(&council.id).await).await;
        });
    }

    pub(super) async fn conclude(&self, mut council: Council, state: State) -> Result<()> {
        (council.state, council.course.ended_ms) = (state, Some(now_ms()));
        council.course.pause_wanted = false;
        council.course.credit_pause = None;
        self.save(council).await
    }

    /// The files come first, so that whoever hears of the new state finds them.
    async fn save(&self, mut council: Council) -> Result<()> {
        self.export(&mut council).await;
        self.store.write(move |tx| tx.update_council(&council)).await
    }

    pub(super) async fn export(&self, council: &mut Council) {
        let (copy, url) = (council.clone(), self.url(&council.id));
        let home = self.home.clone();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || export::write(&copy, &url, &home)).await {
            council.course.warn(error.message);
        }
    }
}

pub(super) async fn code_digest(council: &Council, env: &Env) -> Result<String> {
    code_state::digest(&council.charter.cwd, &council.course.aside, env).await
}
