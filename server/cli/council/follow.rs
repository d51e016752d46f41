//! Waits for a council, and tells stderr how it is going.

use crate::{
    cli::{
        client::{self, Client},
        progress::Ticker,
    },
    councils::{
        model::{Council, CouncilStep, State},
        progress::{self, CouncilProgress},
    },
    host::{Home, platform::StopSignals},
    http::api::councils::{CancelCouncil, CouncilView, GetCouncil},
    model::{Error, ErrorKind, Result, duration, now_ms, text},
    store::Store,
};
use std::{cell::RefCell, collections::HashSet};

/// Made before the request is sent, so that no signal is missed.
pub struct Watch<'a> {
    client: &'a Client,
    home: &'a Home,
    signals: StopSignals,
    since_ms: i64,
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a Client, home: &'a Home) -> Result<Self> {
        Ok(Self { client, home, signals: StopSignals::listen().map_err(Error::internal)?, since_ms: now_ms() })
    }

    /// Until it ends, or pauses by itself. A signal cancels it if it `is_ours`.
    pub async fn council(self, view: CouncilView, is_ours: bool) -> CouncilView {
        let is_over = |it: &Council| it.state.has_ended() || has_paused_itself(it);
        let progress = CouncilProgress::of(&view.council);
        let turns = text::count(progress.outlook().len() + view.council.deliberating().count(), "turn");
        let opening = match is_ours {
            true => format!("{}: up to {turns}. Watch it at {}", view.council.id, view.url),
            false => format!("{} is already running. Waiting for it.", view.council.id),
        };
        let opening = Some(opening).filter(|_| !is_over(&view.council));
        self.until(view, opening, is_ours, is_over).await
    }

    pub async fn follow_up(self, view: CouncilView, index: usize) -> CouncilView {
        self.until(view, None, true, |council| council.answers_to(index).all(|it| it.turn.ending.is_some())).await
    }

    async fn until(
        self,
        view: CouncilView,
        opening: Option<String>,
        is_ours: bool,
        is_over: impl Fn(&Council) -> bool,
    ) -> CouncilView {
        let (Self { client, home, signals, since_ms }, ticker) = (self, Ticker::start());
        opening.iter().for_each(|line| ticker.say(line));
        let id = view.council.id.clone();
        let is_old = |it: &&CouncilStep| it.turn.ending.as_ref().is_some_and(|ending| ending.at_ms < Some(since_ms));
        let mut told: HashSet<i64> = view.council.sittings.iter().filter(is_old).map(|it| it.number).collect();
        let latest = RefCell::new(view);
        let follow = async {
            loop {
                let seen = {
                    let council = &latest.borrow().council;
                    report(council, &mut told, &ticker);
                    if is_over(council) {
                        return Ok(());
                    }
                    council.revision()
                };
                latest.replace(client.call(&GetCouncil { id: id.clone(), seen: Some(seen) }).await?);
            }
        };
        let cancel = async {
            if !is_ours {
                return Err(Error::new(ErrorKind::Cancelled, "The council goes on without this command."));
            }
            client.call(&CancelCouncil { id: id.clone() }).await.map(|view| drop(latest.replace(view)))
        };
        let ended = client::cancellable(signals, follow, cancel).await;
        let mut view = latest.into_inner();
        if let Err(error) = ended {
            ticker.say(&error.message);
            last_known(&mut view.council, &error, home);
        }
        view
    }
}

/// It was convened to pause, or met extra usage, so nobody is known to be there to resume it.
fn has_paused_itself(council: &Council) -> bool {
    council.state == State::Paused && (council.charter.pauses || council.course.credit_pause.is_some())
}

fn report(council: &Council, told: &mut HashSet<i64>, ticker: &Ticker) {
    for sitting in council.sittings.iter().filter(|it| it.turn.ending.is_some() && told.insert(it.number)) {
        let outcome = match progress::fault(sitting) {
            Some(fault) => format!("no {}. {}", sitting.brief.stage.noun(), fault.message),
            None => format!(
                "{} in {}",
                sitting.brief.stage.noun(),
                duration::display(sitting.turn.elapsed_ms().unwrap_or(0))
            ),
        };
        ticker.say(&format!("{}: {outcome}", sitting.agent()));
    }
    let live: Vec<&CouncilStep> = council.live_turns().collect();
    let names: Vec<&str> = live.iter().map(|sitting| sitting.agent()).collect();
    match live.first() {
        Some(first) => ticker.show(format!("{}: waiting for {}", first.brief.stage.title(), names.join(", "))),
        None if council.state == State::Paused && !has_paused_itself(council) => {
            ticker.say(&format!("Paused. Go on in the atlas, or with `convene council resume {}`.", council.id));
            ticker.show("paused".into());
        }
        None => {}
    }
}

/// What the database says of a council whose end was not heard.
fn last_known(council: &mut Council, error: &Error, home: &Home) {
    if let Ok(stored) = Store::peek(&home.database(), |db| db.council(&council.id)) {
        *council = stored;
    }
    if error.kind == ErrorKind::Interrupted {
        council.sittings.iter_mut().for_each(|sitting| sitting.turn.abandon(error));
        if council.state == State::Running {
            (council.state, council.course.ended_ms) = (State::Interrupted, Some(now_ms()));
        }
    }
}
