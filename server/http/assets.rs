//! Serves the styles, scripts and icons that are built into the binary. They hold nothing private, so they need no
//! secret.

use crate::model::BUILD;
use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use include_dir::{Dir, include_dir};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// The address of an asset. It names the build, so a browser can keep the asset until Convene is upgraded.
pub fn url(path: &str) -> String {
    format!("/assets/{}{path}", build_folder())
}

pub async fn serve(Path(path): Path<String>) -> Response {
    let (path, caching) = match path.strip_prefix(&build_folder()) {
        Some(path) => (path, "max-age=31536000, immutable"),
        None => (path.as_str(), "no-store"),
    };
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, caching)];
    match ASSETS.get_file(path) {
        Some(file) => (headers, file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

fn build_folder() -> String {
    format!("{}/", &BUILD[..16])
}

/// Joins the named style sheets into one, for a page that must stand alone.
pub fn styles(names: &[&str]) -> String {
    names.iter().filter_map(|name| ASSETS.get_file(format!("css/{name}.css"))?.contents_utf8()).collect()
}
