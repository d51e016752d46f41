//! `--probe`: one real turn on each installed CLI, dispatched as any other job is.

use crate::{
    cli::{dispatch, starter},
    host::files,
    jobs,
    model::{Result, turn_options::TurnOptions},
    roster::profiles::Profile,
    setup::{self, CommandContext, health::Healths},
};
use std::time::Duration;

pub const PATIENCE: Duration = Duration::from_secs(120);
const PROMPT: &str = "This is a connection check. Use no tools, and reply with the one word: ready";

pub async fn run(
    healths: &mut Healths,
    context: &CommandContext,
    profile: Option<&Profile>,
    limit: Duration,
) -> Result<()> {
    // A folder of its own keeps the project's configuration, and the user's agents, out of the turn.
    context.home.create()?;
    let folder = context.home.path().join("probe");
    let mut turns = Vec::new();
    for (&backend, health) in healths.iter_mut().filter(|(_, health)| health.binary_ok) {
        let agent = format!("{backend}-probe");
        let source =
            format!("---\nrun-agent: {backend}\npermission: read-only\neffort: none\ncapability: text-only\n---\n");
        files::write_private(&folder.join(format!("{agent}.md")), &source)?;
        let mut request = jobs::Dispatch::new(agent, PROMPT.into(), folder.clone(), context.env.clone());
        request.spec.agents_dir = Some(folder.clone());
        request.spec.strict_agents_dir = true;
        request.spec.options = TurnOptions {
            timeout: limit,
            profile: profile.map(|profile| profile.name.clone()),
            model: profile.and_then(|profile| profile.models.first().cloned()),
            ..TurnOptions::default()
        };
        match request.resolve(jobs::Origin::default(), &context.home) {
            Ok(_) => turns.push((backend, request, context.home.clone())),
            Err(refusal) => health.record(Some(refusal.error), false),
        }
    }
    if turns.is_empty() {
        return Ok(());
    }
    // The server is started here, so that the turns do not wait on one another for the starter's lock.
    starter::server(&context.home).await?;
    let turns = turns.into_iter().map(|(backend, request, home)| async move {
        dispatch::run_to_end(&home, &request).await.map(|job| (backend, job))
    });
    for (backend, job) in setup::together(turns).await?.into_iter().collect::<Result<Vec<_>>>()? {
        let failure = job.turn().ending.clone().and_then(|ending| ending.failure);
        healths.entry(backend).and_modify(|health| health.record(failure, true));
    }
    Ok(())
}
