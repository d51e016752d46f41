//! Makes a form that is sent twice act once.
//!
//! A form that spends has a `request_key`. The same fields under the same key are the same request, and are answered
//! with the redirect that the first one got. Any edit makes it a new request, and a refused one may be sent again.
//! Memory is enough for this: every form's address holds the server's secret, so none can be sent to the next server.

use crate::{
    host::lock,
    http::{BODY_LIMIT, extract::malformed, form},
    model::Result,
};
use axum::{
    body::{self, Body},
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

const REMEMBERED: usize = 4096;

/// The address that a request redirected to, once it has succeeded. It is locked while the request is carried out.
type RedirectSlot = Arc<tokio::sync::Mutex<Option<HeaderValue>>>;

/// The latest requests that had a key, newest first.
#[derive(Clone, Default)]
pub struct Submissions(Arc<Mutex<VecDeque<(String, RedirectSlot)>>>);

impl Submissions {
    fn slot_of(&self, request: String) -> RedirectSlot {
        let mut recent = lock(&self.0);
        if let Some((_, slot)) = recent.iter().find(|(known, _)| *known == request) {
            return slot.clone();
        }
        let slot = RedirectSlot::default();
        recent.push_front((request, slot.clone()));
        recent.truncate(REMEMBERED);
        slot
    }
}

pub async fn act_once(State(submissions): State<Submissions>, request: Request, next: Next) -> Result<Response> {
    let media_type = request.headers().get(header::CONTENT_TYPE);
    if !media_type.is_some_and(|value| value.as_bytes().starts_with(b"application/x-www-form-urlencoded")) {
        return Ok(next.run(request).await);
    }
    let (parts, body) = request.into_parts();
    let bytes = body::to_bytes(body, BODY_LIMIT).await.map_err(malformed)?;
    let request_id = form::request_id(&bytes);
    let request = Request::from_parts(parts, Body::from(bytes));
    let Some(request_id) = request_id else { return Ok(next.run(request).await) };

    let slot = submissions.slot_of(format!("{} {request_id}", request.uri()));
    let mut redirect = slot.lock().await;
    if let Some(location) = redirect.clone() {
        return Ok((StatusCode::SEE_OTHER, [(header::LOCATION, location)]).into_response());
    }
    let response = next.run(request).await;
    *redirect = response.headers().get(header::LOCATION).cloned();
    Ok(response)
}
