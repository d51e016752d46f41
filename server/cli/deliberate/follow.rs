//! Waits for a vote, tells stderr what enters its ledger, and prints how it ended.

use crate::{
    cli::{
        Output,
        client::{self, Client},
        progress::Ticker,
    },
    deliberations::{
        Vote,
        entry::{Action, State},
        model::Activity,
    },
    host::{Home, platform::StopSignals},
    http::api::deliberations::{CommandVote, GetVote, VoteView},
    model::{Env, Error, ErrorKind, Result, now_ms, spend::Spend},
    store::Store,
};
use std::{
    cell::{Cell, RefCell},
    process::ExitCode,
};

/// `since` is how many entries there were before this command. Without it, the vote is another command's, and a signal
/// ends only the wait.
pub async fn to_end(
    client: &Client,
    signals: StopSignals,
    home: &Home,
    view: VoteView,
    since: Option<usize>,
) -> Result<VoteView> {
    let ticker = Ticker::start();
    let id = view.run.id.clone();
    ticker.say(&format!("{}. Watch it at {}", view.run.id, view.url));
    let (told, latest) = (Cell::new(since.unwrap_or(view.run.lines.len())), RefCell::new(view));
    let follow = async || loop {
        let vote = latest.borrow().vote()?;
        let news = vote.ledger.entries.iter().skip(told.replace(vote.ledger.entries.len()));
        for (who, words) in news.filter(|entry| !entry.event.is_routine()).map(|entry| vote.ledger.words(&entry.event))
        {
            ticker.say(&format!("{who}: {words}"));
        }
        if vote.activity() != Activity::Voting && vote.run.live_turns().next().is_none() {
            return Ok(());
        }
        let open: Vec<&str> = vote.ledger.machine.open().map(|attempt| &*attempt.binding.seat_id).collect();
        ticker.show(format!("round {}: waiting for {}", vote.ledger.machine.round(), open.join(", ")));
        latest.replace(client.call(&GetVote { id: id.clone(), seen: Some(vote.run.revision()) }).await?);
    };
    let cancel = async {
        since.ok_or(Error::new(ErrorKind::Cancelled, "The vote goes on without this command."))?;
        let request = CommandVote { id: id.clone(), action: Action::Cancel, command_id: None, env: Env::default() };
        // It is refused if the vote has just ended, which the next look shows.
        let _ = client.call(&request).await;
        follow().await
    };
    let ended = client::cancellable(signals, follow(), cancel).await;
    let mut view = latest.into_inner();
    match ended {
        Err(error) if error.kind == ErrorKind::Interrupted => {
            ticker.say(&error.message);
            // What the next server will record of it.
            let mut vote =
                Vote::read(Store::peek(&home.database(), |db| db.deliberation(&view.run.id)).unwrap_or(view.run))?;
            vote.run.turns.iter_mut().for_each(|turn| turn.abandon(&error));
            vote.preview(now_ms());
            view.run = vote.run;
            Ok(view)
        }
        ended => ended.map(|()| view),
    }
}

pub fn show_outcome(view: &VoteView, verb: &str, output: &Output) -> Result<ExitCode> {
    let vote = view.vote()?;
    output.show(&vote.outcome(verb, &view.url), || summary(&vote));
    next_steps(&vote, output);
    Ok(u8::from(!vote.is_success()).into())
}

pub fn summary(vote: &Vote) -> String {
    let machine = &vote.ledger.machine;
    let rounds = machine.tallies.iter().map(|tally| format!("  Round {}, {}\n", tally.round, machine.count(tally)));
    let absent = vote
        .absent()
        .map(|(it, error)| format!("  {} was absent in round {}. {error}\n", it.binding.seat_id, it.round));
    format!("{}: {}\n{}", machine.state, vote.headline_for("the owner"), rounds.chain(absent).collect::<String>())
}

pub fn next_steps(vote: &Vote, output: &Output) {
    let (machine, short) = (&vote.ledger.machine, vote.run.short_id());
    output.note(&format!("── {short} · {}", Spend::of(&vote.run.turns).line()));
    output.note(&match (machine.state, machine.held().next()) {
        (State::WaitingHuman, _) => format!("Before the deadline, run `convene deliberate approve {short}`, or `deny`."),
        (State::Running, Some(_)) => format!(
            "A turn's spend is uncertain. Go on with `convene deliberate resume {short}` and --retry-indeterminate or --skip-indeterminate."
        ),
        _ if vote.credit_pause().is_some() => format!(
            "`convene deliberate resume {short}` pays for one round as extra usage, and with --allow-credit for all."
        ),
        _ if machine.is_stalled() => format!("Go on with `convene deliberate resume {short}`."),
        _ => format!("Read the reasoning with `convene deliberate open {short}`."),
    });
}
