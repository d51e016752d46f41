//! Carries out a person's move on a council: checks it, seats whoever it calls for, stores it, and goes on.

use super::{
    Councils, TEXT_LIMIT,
    bench::Bench,
    check_text,
    convene::{Files, out_is_taken, writer_of_out},
    drive::{Run, code_digest},
    model::{Council, Stage, State, StepInputs, Timeouts},
    moves::{Move, release},
    progress::CouncilProgress,
};
use crate::{
    host::Home,
    model::{Env, Error, ErrorKind, Result},
    runtime::TurnHandle,
    store::Tx,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub struct Steering {
    pub action: Move,
    pub files: Files,
    /// Also repeat the turns whose agent, or whose code, is no longer what it was.
    pub refresh: bool,
    pub timeouts: Option<Timeouts>,
}

impl From<Move> for Steering {
    fn from(action: Move) -> Self {
        Self { action, files: Files::default(), refresh: false, timeouts: None }
    }
}

impl Steering {
    /// Makes the change in memory. Gives the agents, if the council has turns to launch because of it.
    pub async fn prepare(&self, council: &mut Council, env: &Env, home: &Home) -> Result<Option<Bench>> {
        let before = council.state;
        if let Some(timeouts) = self.timeouts {
            if before == State::Running {
                return Err(Error::conflict("A running council keeps the time limits that it has."));
            }
            council.charter.timeouts = timeouts;
        }
        self.files.apply(&mut council.course);
        self.action.apply(council)?;
        if matches!(self.action, Move::Pause | Move::Drop { .. }) {
            return Ok(None);
        }
        let bench = Bench::new(&council.charter, env, home)?;
        if let Move::Chair { agent } = &self.action {
            council.course.reseat(bench.seat(Stage::Chair, agent)?.card());
        }
        if self.refresh && before.has_ended() {
            refresh(council, &bench, matches!(self.action, Move::Resume { context: None })).await;
        }
        self.action.reopen(council);
        let outlook = CouncilProgress::of(council).outlook();
        let seat = |(stage, agent): &(Stage, &str)| {
            let way_out = match stage {
                Stage::Chair => format!("`convene council chair {} AGENT` chooses another chair.", council.id),
                _ => format!("`convene council drop {} {agent}` goes on without it.", council.id),
            };
            bench.seat(*stage, agent).map(|panelist| panelist.card()).map_err(|error| error.hint(way_out))
        };
        let is_due = council.state == State::Running;
        let cards: Vec<_> = outlook.iter().filter(|_| is_due).map(seat).collect::<Result<_>>()?;
        cards.into_iter().for_each(|card| council.course.reseat(card));
        Ok(is_due.then_some(bench))
    }
}

/// Sets aside the turns whose inputs have changed, and says why. The code counts only once there is a synthesis.
async fn refresh(council: &mut Council, bench: &Bench, minds_code: bool) {
    let then = council.course.code.clone().filter(|_| minds_code && CouncilProgress::of(council).verdict().is_some());
    let mut changed: Vec<String> = Vec::new();
    for slot in CouncilProgress::of(council).slots() {
        let now = bench.seat(slot.brief.stage, slot.agent).ok().map(|panelist| panelist.card());
        if slot.answer().zip(now).is_some_and(|(then, now)| now != (&then.turn.receipt).into()) {
            changed.push(slot.agent.to_owned());
        }
    }
    changed.sort();
    changed.dedup();
    release(council, |slot| changed.iter().any(|agent| agent == slot.agent));
    let mut reasons: Vec<String> = changed.iter().map(|agent| format!("`{agent}` was redefined")).collect();
    if let Some(then) = then {
        let reason = match code_digest(council, bench.env()).await {
            Ok(now) if now == then => None,
            Ok(_) => Some("the code changed".to_owned()),
            Err(error) => Some(format!("the code could not be checked ({})", error.message.trim_end_matches('.'))),
        };
        if let Some(reason) = reason {
            release(council, |slot| slot.brief.stage == Stage::Position);
            council.course.code = None;
            reasons.push(reason);
        }
    }
    if !reasons.is_empty() {
        let warning = format!("A resume repeats finished turns, because {}.", reasons.join(" and "));
        council.course.warn(warning);
    }
}

impl Councils {
    pub async fn steer(self: &Arc<Self>, id: &str, steering: Steering, env: &Env) -> Result<Council> {
        let mut desk = self.desk(id).await;
        if desk.as_ref().is_some_and(|run| run.halt.is_some()) {
            return Err(Error::conflict("The council is stopping.").hint("Try again in a moment."));
        }
        let mut council = self.get(id.to_owned()).await?;
        let bench = steering.prepare(&mut council, env, &self.home).await?;
        let (stored, is_due) = (council.clone(), bench.is_some());
        let store = move |tx: &Tx| match writer_of_out(tx, &stored)?.filter(|_| is_due) {
            Some(other) => Err(out_is_taken(&other)),
            None => tx.update_council(&stored),
        };
        self.store.write(store).await?;
        match (bench, &mut *desk) {
            (Some(bench), Some(run)) if steering.timeouts.is_none() => run.bench = bench,
            (Some(bench), desk) => *desk = Some(Run::new(self, &council, bench, None)),
            (None, _) => {}
        }
        if steering.files.out.is_some() && council.deliberating().next().is_none() {
            self.export(&mut council).await;
        }
        self.settle(id, &mut desk).await;
        self.get(council.id).await
    }

    /// Stops whatever is live, follow-ups too. An agent, `by`, may cancel only a council that it convened.
    pub async fn cancel(self: &Arc<Self>, id: &str, by: Option<&TurnHandle>) -> Result<Council> {
        let mut desk = self.desk(id).await;
        let convener = desk.as_ref().and_then(|run| run.parent.as_ref());
        if by.is_some_and(|by| convener.is_none_or(|convener| convener.id != by.id)) {
            return Err(Error::new(ErrorKind::Forbidden, "An agent can cancel only a live council that it convened."));
        }
        let council = self.get(id.to_owned()).await?;
        let live = council.live_turns().map(|sitting| sitting.turn.id.clone()).collect();
        match &mut *desk {
            Some(run) => run.halt = run.halt.or(Some(State::Cancelled)),
            None if council.state.has_ended() => {}
            None => self.conclude(council, State::Cancelled).await?,
        }
        self.runtime.cancel(live, by).await?;
        self.settle(id, &mut desk).await;
        drop(desk);
        self.wait(id.to_owned(), |council| council.state.has_ended() && council.live_turns().next().is_none()).await
    }

    /// Asks one agent, or else every member that gave a position. Also gives the follow-up's index.
    pub async fn ask(
        self: &Arc<Self>,
        id: &str,
        text: String,
        to: Option<String>,
        env: &Env,
    ) -> Result<(Council, usize)> {
        check_text("follow-up", &text, TEXT_LIMIT)?;
        let _desk = self.desk(id).await;
        let mut council = self.get(id.to_owned()).await?;
        if !council.state.has_ended() {
            return Err(Error::conflict("A follow-up can be asked once the council has ended."));
        }
        let (asked, index) = (whom(&CouncilProgress::of(&council), to.as_deref())?, council.course.follow_ups.len());
        let is_same = |last: &usize| {
            council.course.follow_ups[*last] == text
                && council.answers_to(*last).map(|it| it.agent()).eq(asked.iter().map(String::as_str))
                && council.answers_to(*last).any(|it| it.turn.ending.is_none())
        };
        if let Some(last) = index.checked_sub(1).filter(is_same) {
            return Ok((council, last));
        }
        council.course.follow_ups.push(text);
        let brief = StepInputs { stage: Stage::FollowUp(index), given: Vec::new(), notes: 0 };
        let bench = Bench::new(&council.charter, env, &self.home)?;
        self.launch(council, asked.into_iter().map(|agent| (agent, brief.clone())).collect(), &bench, None).await?;
        Ok((self.get(id.to_owned()).await?, index))
    }
}

fn whom(progress: &CouncilProgress, to: Option<&str>) -> Result<Vec<String>> {
    let members: Vec<String> = progress.positions.done().map(|sitting| sitting.agent().to_owned()).collect();
    match to {
        None if members.is_empty() => Err(Error::conflict("No member gave a position to ask about.")),
        None => Ok(members),
        Some(to) if progress.slots().any(|slot| slot.agent == to && slot.answer().is_some()) => Ok(vec![to.to_owned()]),
        Some(to) => {
            let message = format!("`{to}` has no position or synthesis here to ask about.");
            Err(Error::invalid(message).hint(format!("Those with a position are {}.", members.join(", "))))
        }
    }
}
