//! Waits for a council to end, and reports each finished turn on stderr meanwhile.

use crate::{
    cli::{
        follow::{Followed, Follower, Observer},
        progress::Ticker,
    },
    councils::{
        CouncilWorkflow,
        model::{Council, CouncilStep},
        progress::{self, CouncilProgress},
    },
    http::api::councils::CouncilView,
    model::{duration, text},
    runs::RunState,
};
use std::collections::HashSet;

struct CouncilObserver {
    ticker: Ticker,
    /// The numbers of the steps whose end has been reported, or that had ended before this command began.
    reported_steps: HashSet<i64>,
    /// The index of the follow-up whose answers are waited for, in place of the council's end.
    follow_up: Option<usize>,
}

/// Waits until the council ends or pauses by itself. `is_ours` means that this command started or resumed the council,
/// and then a signal cancels it.
pub async fn wait_for_end(follower: Follower<'_>, view: CouncilView, is_ours: bool) -> CouncilView {
    let council = &view.run;
    let observer = CouncilObserver::new(council, None);
    if !observer.is_over(council) {
        let turns = CouncilProgress::of(council).outlook().len() + council.deliberating().count();
        observer.ticker.say(&if is_ours {
            format!("{}: up to {}. Watch it at {}", council.id, text::count(turns, "turn"), view.url)
        } else {
            format!("{} is already running. Waiting for it.", council.id)
        });
    }
    observer.follow(follower, view, is_ours).await
}

/// Waits for the answers to the follow-up with this index.
pub async fn wait_for_answers(follower: Follower<'_>, view: CouncilView, index: usize) -> CouncilView {
    CouncilObserver::new(&view.run, Some(index)).follow(follower, view, true).await
}

impl CouncilObserver {
    fn new(council: &Council, follow_up: Option<usize>) -> Self {
        let reported_steps =
            council.steps.iter().filter(|step| step.turn().ending.is_some()).map(|step| step.number).collect();
        Self { ticker: Ticker::start(), reported_steps, follow_up }
    }

    async fn follow(mut self, follower: Follower<'_>, view: CouncilView, is_ours: bool) -> CouncilView {
        let Followed { view, cut_short } = follower.follow(view, is_ours, &mut self).await;
        if let Some(error) = cut_short {
            self.ticker.say(&error.message);
        }
        view
    }
}

impl Observer<CouncilWorkflow> for CouncilObserver {
    fn show(&mut self, council: &Council) {
        for step in &council.steps {
            if step.turn().ending.is_none() || !self.reported_steps.insert(step.number) {
                continue;
            }
            let noun = step.stage().noun();
            let news = match progress::fault(step) {
                Some(fault) => format!("no {noun}. {}", fault.message),
                None => format!("{noun} in {}", duration::display(step.turn().elapsed_ms().unwrap_or(0))),
            };
            self.ticker.say(&format!("{}: {news}", step.agent()));
        }
        let live: Vec<&CouncilStep> = council.live_turns().collect();
        if let Some(first) = live.first() {
            let names: Vec<&str> = live.iter().map(|step| step.agent()).collect();
            self.ticker.show(format!("{}: waiting for {}", first.stage().title(), names.join(", ")));
        } else if council.state == RunState::Paused && !has_paused_itself(council) {
            self.ticker.say(&format!("Paused. Go on in the atlas, or with `convene council resume {}`.", council.id));
            self.ticker.show("paused".into());
        }
    }

    fn is_over(&self, council: &Council) -> bool {
        match self.follow_up {
            Some(index) => council.answers_to(index).all(|answer| answer.turn().ending.is_some()),
            None => council.state.has_ended() || has_paused_itself(council),
        }
    }
}

/// Whether the council paused because of `--pause` or of extra usage. The command then stops waiting, since nobody may
/// be there to resume the council.
fn has_paused_itself(council: &Council) -> bool {
    council.state == RunState::Paused && (council.config.pauses || council.credit_pause.is_some())
}
