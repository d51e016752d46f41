//! Serves the styles, scripts and icons that are built into the binary. They hold nothing private, so they need no
//! secret.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use include_dir::{Dir, include_dir};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

pub async fn serve(Path(path): Path<String>) -> Response {
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    match ASSETS.get_file(&path) {
        Some(file) => ([(header::CONTENT_TYPE, media_type)], file.contents()).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Joins the named style sheets into one, for a page that must stand alone.
pub fn styles(names: &[&str]) -> String {
    names.iter().filter_map(|name| ASSETS.get_file(format!("css/{name}.css"))?.contents_utf8()).collect()
}
