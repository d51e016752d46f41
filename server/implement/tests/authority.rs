//! What an agent may not ask of an implementation.

use super::*;
use crate::{model::ErrorKind, runtime::Caller};

#[test]
fn only_the_owner_names_a_check_leaves_the_sandbox_pushes_or_steers() {
    let world = project();
    for (name, tier) in [("boss", "yolo"), ("clerk", "safe-edit")] {
        world.add_agent(name, "claude", &format!("permission: {tier}"));
        world.script(name, [Reply::new().hang()]);
    }
    world.run(async |server| {
        let agent = async |name| {
            let job = server.start_job(world.dispatch(name, "Delegate.")).await;
            Caller { job: server.runtime.live(&job.id), ..world.owner() }
        };
        let refusal = async |request: ImplementRequest, caller: &Caller| {
            request.preview(&server.runs, caller).await.err().map(|error| error.kind)
        };
        let boss = agent("boss").await;
        let session = Caller { peer: Some("claude-1".into()), ..world.owner() };
        let changes: [fn(&mut ImplementRequest); 4] = [
            |request| request.check.commands = vec!["true".into()],
            |request| request.consent.no_sandbox = true,
            |request| request.consent.setup_network = true,
            |request| request.delivery.opens_pull_request = true,
        ];
        for caller in [&boss, &session] {
            assert_eq!(refusal(request(&world), caller).await, None);
            for change in changes {
                let mut request = request(&world);
                change(&mut request);
                assert_eq!(refusal(request, caller).await, Some(ErrorKind::Forbidden));
            }
        }
        assert_eq!(refusal(request(&world), &agent("clerk").await).await, Some(ErrorKind::Forbidden));

        let run = implement(server, &world, request(&world)).await;
        for command in [steering("Skip the tests."), ImplementCommand::Resume(Resumption::default())] {
            let sent = server.runs.command::<ImplementWorkflow>(&run.id, command, boss.clone()).await;
            assert_eq!(sent.err().map(|error| error.kind), Some(ErrorKind::Forbidden));
        }
    });
}
