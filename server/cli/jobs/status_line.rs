//! Shows a person who waits for a job what it is doing, on one line that is cleared at the end.

use crate::{
    cli::{client::Client, progress::Ticker},
    http::api::jobs::GetJob,
    jobs::model::Job,
    model::text,
};
use std::{
    convert::Infallible,
    io::{self, IsTerminal},
    time::Duration,
};

const INTERVAL: Duration = Duration::from_millis(500);

/// Runs `wait`, with the line on the terminal if there is one.
pub async fn show_during<T>(wait: impl Future<Output = T>, client: &Client, job: &Job) -> T {
    // A request for approval is printed meanwhile, and the line would be drawn over it.
    if job.spec.options.asks || !io::stdout().is_terminal() || !io::stderr().is_terminal() {
        return wait.await;
    }
    tokio::select! {
        ended = wait => ended,
        never = keep_showing(client, job) => match never {},
    }
}

async fn keep_showing(client: &Client, job: &Job) -> Infallible {
    let call = GetJob { key: job.id.to_string(), seen: None };
    // A wait that is over at once shows nothing.
    tokio::time::sleep(INTERVAL).await;
    let ticker = Ticker::start();
    // The wait asks the same server, so it reports whatever goes wrong here.
    while let Ok(view) = client.call(&call).await {
        ticker.show(text::label(Some(&describe(&view.job)), 200).unwrap_or_default());
        // Each response holds the whole text, so a long text is asked for less often.
        let bytes: usize = view.job.turns().map(|(_, turn)| turn.progress.text.len()).sum();
        tokio::time::sleep(INTERVAL + Duration::from_micros(bytes as u64)).await;
    }
    std::future::pending().await
}

fn describe(job: &Job) -> String {
    if let Some(check) = job.latest_check() {
        return check.sentence();
    }
    if let Some(setup) = &job.observations.setup
        && setup.is_running()
    {
        return setup.sentence("Set-up");
    }
    let turn = job.turn();
    match turn.progress.steps.last() {
        Some(step) => format!("{} · {} {}", turn.receipt.agent, step.verb(/* is_live */ true), step.subject),
        None => format!("{} is {}.", turn.receipt.agent, job.activity()),
    }
}
