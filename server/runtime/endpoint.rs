//! Makes the HTTP requests to an OpenAI-compatible endpoint, through the caller's proxy if there is one.

use crate::{
    backends::openai_compat,
    model::{Env, Error, ErrorKind, Result},
    roster::providers::Endpoint,
};
use reqwest::{Client, Method, RequestBuilder, Response, redirect::Policy};
use serde_json::Value;
use std::time::Duration;

const SHORT_BODY: usize = 4 << 20;

/// The models that the endpoint says it serves. This makes no model call.
pub async fn models(endpoint: &Endpoint, env: &Env) -> Result<Vec<String>> {
    let url = endpoint.url("/models");
    let key = endpoint.key(env)?;
    let response = send(request(Method::GET, &url, key.as_deref(), env)?.timeout(Duration::from_secs(10))).await?;
    let status = response.status();
    let body = without_key(&short_body(response).await, key.as_deref());
    if !status.is_success() {
        return Err(openai_compat::refusal(status.as_u16(), &body));
    }
    let listing: Value = serde_json::from_str(&body).unwrap_or_default();
    let ids = listing["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    Ok(ids.map(String::from).collect())
}

pub(super) async fn post(url: &str, key: Option<&str>, body: &Value, env: &Env) -> Result<Response> {
    send(request(Method::POST, url, key, env)?.json(body)).await
}

/// A sentence about the response's `Retry-After` header, if it has one.
pub(super) fn retry_after(response: &Response) -> Option<String> {
    let value = response.headers().get("retry-after")?.to_str().ok()?;
    Some(
        value
            .parse::<u32>()
            .map_or(format!("It asks you to wait until {value}."), |s| format!("It asks you to wait {s} s.")),
    )
}

/// Hides the key, which some servers repeat when they refuse it. A very short key is only a placeholder, and stays.
pub(super) fn without_key(text: &str, key: Option<&str>) -> String {
    key.filter(|key| key.len() >= 8).map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"))
}

/// Reads the first few megabytes of a response's body.
pub(super) async fn short_body(mut response: Response) -> String {
    let mut body = Vec::new();
    while let Ok(Some(chunk)) = response.chunk().await
        && body.len() < SHORT_BODY
    {
        body.extend(chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}

fn request(method: Method, url: &str, key: Option<&str>, env: &Env) -> Result<RequestBuilder> {
    let endpoint = Endpoint::new(url, "")?;
    let origin = endpoint.base_url.origin();
    let same_origin = Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
    });
    let mut client = Client::builder().no_proxy().redirect(same_origin).connect_timeout(Duration::from_secs(20));

    // The proxy is the caller's, like the rest of a turn's environment, and is never used for loopback.
    let variable = |name: &str| env.get(name).or_else(|| env.get(&name.to_uppercase()));
    let scheme = endpoint.base_url.scheme();
    let proxy = variable(&format!("{scheme}_proxy")).or_else(|| variable("all_proxy"));
    if let Some(proxy) = proxy
        && !endpoint.is_loopback()
    {
        let proxy =
            reqwest::Proxy::all(proxy).map_err(|_| Error::invalid("The proxy variable does not hold a URL."))?;
        client = client.proxy(proxy.no_proxy(variable("no_proxy").and_then(reqwest::NoProxy::from_string)));
    }
    if scheme == "http" && proxy.is_none() {
        // Loading the system's certificates is slow, and fails where there are none.
        client = client.tls_certs_only([]);
    }
    let request = client.build().map_err(|cause| unreachable_error(&cause))?.request(method, url);
    Ok(match key {
        Some(key) => request.bearer_auth(key),
        None => request,
    })
}

async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|cause| unreachable_error(&cause))
}

fn unreachable_error(cause: &reqwest::Error) -> Error {
    let root = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source()).last();
    let place = cause.url().map_or("the endpoint".into(), |url| url.origin().ascii_serialization());
    Error::new(ErrorKind::ProviderUnreachable, format!("Could not reach {place}: {}", root.unwrap_or(cause)))
        .hint("Check that the server is running, and that the URL is right.")
}
