//! A subagent's report reaches its supervisor exactly once, whatever happens to the server.

use crate::{
    bridge::Hello,
    model::mcp_host::Host,
    testing::{Reply, Server, World, say},
};
use serde_json::json;

/// Has a session start `bob` as a subagent. Returns the session's name.
async fn start_subagent(world: &World, server: &Server) -> String {
    let hello = Hello {
        front: "front".into(),
        agent: Host::Claude,
        cwd: world.project.clone(),
        session: None,
        env: world.env.clone(),
    };
    let session = server.bridge.attach(hello, std::process::id() as i32).await.unwrap();
    let member = server.bridge.member("front", None, None).await.unwrap().unwrap();
    server.bridge.call(member, "dispatch", json!({"agent": "bob", "prompt": "Look."})).await.unwrap();
    session.peer.name
}

#[test]
fn a_report_is_mailed_when_the_job_ends_and_not_again_by_the_next_server() {
    let world = World::with_three_agents();
    world.script("bob", [say("All is well.")]);
    let (session, mail) = world.run(async |server| {
        let session = start_subagent(&world, server).await;
        let mail = server.unread_mail(&session).await;
        (session, mail)
    });
    assert!(mail.len() == 1 && mail[0].contains("All is well."), "{mail:?}");
    assert_eq!(world.run(async |server| server.unread_mail(&session).await), mail);
}

#[test]
fn a_subagent_that_a_crash_cut_off_is_reported_once_and_not_launched_again() {
    let world = World::with_three_agents();
    world.script("bob", [Reply::new().hang()]);
    let session = world.run(async |server| {
        let session = start_subagent(&world, server).await;
        assert!(server.unread_mail(&session).await.is_empty());
        session
    });
    for _ in 0..2 {
        world.run(async |server| {
            assert!(server.store.read(|db| db.active_subagents()).await.unwrap().is_empty());
            let mail = server.unread_mail(&session).await;
            assert!(mail.len() == 1 && mail[0].contains("interrupted"), "{mail:?}");
        });
    }
    assert_eq!(world.launches().len(), 1);
}
