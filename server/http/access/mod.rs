//! Decides who may use the loopback port. The server can start programs as the user, so it is locked like a shell.

mod passphrase;
mod views;

pub use views::Reader;

use super::{App, pages};
use crate::{
    host::lock,
    model::{Error, ErrorKind, id},
};
use axum::{
    Router,
    extract::{Path, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, header},
    middleware::{Next, from_fn},
    response::{IntoResponse, Redirect, Response},
};
use std::{
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};
use subtle::ConstantTimeEq;
use tower_http::set_header::SetResponseHeaderLayer;

const TICKET_LIFE: Duration = Duration::from_secs(60);

/// There is no `frame-ancestors`: any value would shut out an IDE's pane, and a framer needs the secret anyway.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'",
    ),
    // `no-referrer` would also blank the Origin of our own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_DNS_PREFETCH_CONTROL, "off"),
];

pub struct Access {
    pub port: u16,
    pub views: views::Views,
    pub passphrase: passphrase::Passphrase,
    pub owner: Reader,
    tickets: Mutex<Vec<Ticket>>,
}

/// A one-time code that stands in for the secret on a browser's command line, which other users can read.
struct Ticket {
    code: String,
    path: String,
    issued: Instant,
}

impl Access {
    pub fn new(port: u16) -> Self {
        Self {
            port,
            views: Default::default(),
            passphrase: Default::default(),
            owner: Reader::new(&id::random_hex::<32>(), None),
            tickets: Mutex::default(),
        }
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Returns the prefix of all the owner's paths, which holds the secret.
    pub fn base(&self) -> String {
        self.owner.base.clone()
    }

    /// Makes a link to `path` that works once, and not for long.
    pub fn ticket_to(&self, path: &str) -> String {
        let code = id::random_hex::<32>();
        let link = format!("{}/t/{code}", self.origin());
        self.valid_tickets().push(Ticket { code, path: path.to_owned(), issued: Instant::now() });
        link
    }

    fn valid_tickets(&self) -> MutexGuard<'_, Vec<Ticket>> {
        let mut tickets = lock(&self.tickets);
        tickets.retain(|ticket| ticket.issued.elapsed() < TICKET_LIFE);
        tickets
    }
}

/// Checks the origin of every request on the port, before any route, and sets the security headers of every response.
pub fn guard(routes: Router, assets: Router) -> Router {
    let no_store = || HeaderValue::from_static("no-store");
    // A browser may keep only the assets, whose addresses have no secret in them.
    let routes = routes.layer(SetResponseHeaderLayer::overriding(header::CACHE_CONTROL, no_store())).merge(assets);
    let mut routes = routes.layer(from_fn(check_sender));
    for (name, value) in HEADERS {
        routes = routes.layer(SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value)));
    }
    routes.layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, no_store()))
}

async fn check_sender(request: Request, next: Next) -> Response {
    match refusal(request.method(), request.headers()) {
        Some(why) => Error::new(ErrorKind::Forbidden, why).into_response(),
        None => next.run(request).await,
    }
}

/// Says why a request is refused, if it is not for a loopback name or comes from another site.
fn refusal(method: &Method, headers: &HeaderMap) -> Option<&'static str> {
    let value = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // A foreign name that resolves to loopback is DNS rebinding. The port may differ, through a forwarded one.
    let host = value("host").unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    if !["127.0.0.1", "localhost", "[::1]"].iter().any(|loopback| name.eq_ignore_ascii_case(loopback)) {
        return Some("The atlas answers only to 127.0.0.1 and localhost.");
    }
    // Another site may link to a page or frame it, but may not fetch from us or send us anything.
    let is_visit = method.is_safe() && value("sec-fetch-mode") == Some("navigate");
    let foreign_site = matches!(value("sec-fetch-site"), Some("cross-site" | "same-site")) && !is_visit;
    let foreign_origin = value("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    if foreign_site || foreign_origin {
        return Some("The atlas takes no requests from other origins.");
    }
    None
}

/// Takes `/s/<secret>` off the path, or answers with the unlock page.
pub async fn unlock(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let target = request.uri().path_and_query().map_or("", |target| target.as_str());
    let secret_length = target.strip_prefix("/s/").map(|offered| offered.find(['/', '?']).unwrap_or(offered.len()));
    let (base, rest) = target.split_at(secret_length.map_or(0, |length| length + "/s/".len()));
    let path = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
    let owner = &app.access.owner;
    let reader = if same(base, &owner.base) { Some(owner.clone()) } else { app.access.views.with_base(base) };
    let (Some(reader), Ok(uri)) = (reader, path.parse()) else {
        return pages::unlock::page(&app, if request.method().is_safe() { &path } else { "/" }, None).await;
    };
    *request.uri_mut() = uri;
    request.extensions_mut().insert(reader);
    next.run(request).await
}

/// Keeps a view link to its one page. It runs before any route.
pub async fn confine(reader: Reader, request: Request, next: Next) -> Response {
    match reader.may_request(request.method(), request.uri().path()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    }
}

/// Uses up a one-time link, and redirects to the owner's page behind it.
pub async fn redeem(State(app): State<App>, Path(code): Path<String>) -> Response {
    let ticket = app.access.valid_tickets().extract_if(.., |ticket| same(&code, &ticket.code)).next();
    match ticket {
        Some(ticket) => Redirect::to(&format!("{}{}", app.access.base(), ticket.path)).into_response(),
        None => pages::unlock::page(&app, "/", None).await,
    }
}

/// Compares in constant time.
fn same(offered: &str, secret: &str) -> bool {
    offered.as_bytes().ct_eq(secret.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(method: Method, headers: &str) -> bool {
        let pairs = headers.split(' ').filter_map(|pair| pair.split_once('='));
        let headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        refusal(&method, &headers).is_none()
    }

    #[test]
    fn only_loopback_names_are_served() {
        for host in ["127.0.0.1:1", "LocalHost:9", "[::1]:9", "[::1]", "localhost"] {
            assert!(allowed(Method::GET, &format!("host={host}")), "{host}");
        }
        for host in ["", "evil.example", "127.0.0.1.evil.example:1", "localhost:1@evil.example", "localhost:x"] {
            assert!(!allowed(Method::GET, &format!("host={host}")), "{host}");
        }
    }

    #[test]
    fn another_origin_may_only_link_or_frame() {
        let check = |method, rest| allowed(method, &format!("host=127.0.0.1:1 {rest}"));
        assert!(check(Method::POST, "origin=http://127.0.0.1:1 sec-fetch-site=same-origin"));
        assert!(check(Method::GET, "sec-fetch-site=cross-site sec-fetch-mode=navigate"));
        for foreign in ["origin=http://127.0.0.1:2", "origin=null", "sec-fetch-site=same-site sec-fetch-mode=no-cors"] {
            assert!(!check(Method::GET, foreign) && !check(Method::POST, foreign), "{foreign}");
        }
        assert!(!check(Method::POST, "sec-fetch-site=cross-site sec-fetch-mode=navigate"));
    }
}
