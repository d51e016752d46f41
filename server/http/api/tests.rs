//! Tests that the router serves every call. The compiler cannot see a missing `serve`, so the calls are found in the sources.

use crate::{
    http::{Shared, access::Access},
    testing::{World, sources_in},
};
use axum::{
    body::{Body, to_bytes},
    extract::Request,
    handler::Handler,
    routing::any_service,
};
use regex::Regex;
use std::{collections::BTreeSet, path::Path};

#[test]
fn every_call_is_served() {
    let sources = sources_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("server/http"));
    let call = Regex::new(r"(?m)^impl (Call|RoomRequest) for ").unwrap();
    let route = Regex::new(r#"const ROUTE: Route =\s+Route::(Get|Post)\("([^"]+)"\)"#).unwrap();
    let routes: BTreeSet<[&str; 2]> = route.captures_iter(&sources).map(|found| found.extract().1).collect();
    assert!(routes.len() > 50, "the sources were not found");
    assert_eq!(routes.len(), call.find_iter(&sources).count(), "each call has a route of its own");

    let world = World::new();
    world.run(async |server| {
        let features = (**server).clone();
        let app =
            Shared::new(world.home.clone(), server.store.clone(), server.runtime.clone(), features, Access::new(1));
        let router = super::routes().merge(super::uncounted_routes()).with_state(app);
        for [method, path] in routes {
            // A call that is served refuses this body before its handler does anything.
            let request = Request::builder().method(&*method.to_uppercase()).uri(path).body(Body::from("{")).unwrap();
            let response = Handler::call(any_service(router.clone()), request, ()).await;
            let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let answer = String::from_utf8_lossy(&body);
            assert!(answer.contains("The request is malformed"), "{method} {path} is not served: {answer}");
        }
    });
}
