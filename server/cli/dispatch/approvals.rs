//! Tells the person at the terminal that a job waits for their approval, and where to give it.

use crate::{
    cli::{Output, browser, client::Client},
    http::api::jobs::{PendingApproval, WatchApprovals},
    jobs::model::Job,
    model::{Result, text},
};
use std::{collections::HashSet, convert::Infallible};

/// Runs `wait`, and meanwhile announces each request that the job makes.
pub async fn announce_during<T>(wait: impl Future<Output = T>, client: &Client, job: &Job) -> T {
    if !job.spec.options.asks {
        return wait.await;
    }
    tokio::select! {
        ended = wait => ended,
        never = async {
            // `wait` asks the same server, so it reports whatever went wrong here.
            let _ = announce(client, job).await;
            std::future::pending::<Infallible>().await
        } => match never {},
    }
}

async fn announce(client: &Client, job: &Job) -> Result<Infallible> {
    let mut announced = HashSet::new();
    let mut seen = None;
    loop {
        let pending = client.call(&WatchApprovals { id: job.id.clone(), seen }).await?;
        seen = Some(pending.revision);
        for PendingApproval { id, request } in pending.approvals {
            if announced.insert(id) {
                let agent = &job.turn().receipt.agent;
                let command = text::head(request.command.trim(), 400);
                let place = where_to_answer(client, job, &pending.url).await;
                let command = command.replace('\n', "\n  ");
                Output::alert(&format!("{agent} waits for your approval of {}:\n  {command}\n{place}", request.tool));
            }
        }
    }
}

async fn where_to_answer(client: &Client, job: &Job, plain_url: &str) -> String {
    let link = browser::link_for_stderr(client, job.spec.cwd.clone(), format!("/jobs/{}", job.id), plain_url).await;
    format!("Allow or deny it at {link}")
}
