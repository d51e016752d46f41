//! Lets an in-process test request the atlas's pages, with no port.

use super::{App, Shared, access::Access, atlas_routes};
use crate::{features::Features, host::Home, runtime::Runtime, store::Store};
use axum::{
    body::{Body, to_bytes},
    extract::Request,
    handler::Handler,
    http::{Method, StatusCode},
    routing::any_service,
};

pub struct Browser {
    app: App,
}

impl Browser {
    pub fn new(home: &Home, store: &Store, runtime: &Runtime, features: &Features) -> Self {
        Self { app: Shared::new(home.clone(), store.clone(), runtime.clone(), features.clone(), Access::new(1)) }
    }

    /// The prefix of the owner's paths.
    pub fn owner_base(&self) -> String {
        self.app.access.base()
    }

    pub async fn get(&self, path: &str) -> (StatusCode, String) {
        self.send(Method::GET, path, "").await
    }

    pub async fn post(&self, path: &str, form: &str) -> (StatusCode, String) {
        self.send(Method::POST, path, form).await
    }

    async fn send(&self, method: Method, path: &str, form: &str) -> (StatusCode, String) {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("host", "127.0.0.1:1")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(Body::from(form.to_owned()))
            .unwrap();
        let response = Handler::call(any_service(atlas_routes(&self.app)), request, ()).await;
        let status = response.status();
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        (status, String::from_utf8(body.into()).unwrap())
    }
}
