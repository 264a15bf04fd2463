//! The web pages and their files, which are compiled into the binary.

use std::io::Read;
use std::sync::LazyLock;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use super::http::Failure;
use crate::model::text::stable_hash;

macro_rules! file {
    ($name:literal, $kind:literal) => {
        (concat!("/", $name), $kind, include_bytes!(concat!("../../assets/web/", $name)))
    };
}

macro_rules! script {
    ($name:literal) => {
        file!($name, "text/javascript; charset=utf-8")
    };
}

/// A file's URL path, content type and content.
type File = (&'static str, &'static str, &'static [u8]);

static SCRIPTS: &[File] = include!("../../assets/web/scripts.in");
static OTHERS: &[File] = &[
    file!("index.html", "text/html; charset=utf-8"),
    file!("views.css", "text/css; charset=utf-8"),
    file!("app.css", "text/css; charset=utf-8"),
    file!("icon.svg", "image/svg+xml"),
    file!("icon.png", "image/png"),
    file!("manifest.webmanifest", "application/manifest+json"),
    file!("licenses.txt", "text/plain; charset=utf-8"),
];

/// The first segment of each path that the web app routes itself, starting from `index.html`.
const PAGES: [&str; 10] = [
    "", "sessions", "yard", "operator", "new", "events", "history", "spend", "devices", "settings",
];

fn files() -> impl Iterator<Item = &'static File> {
    SCRIPTS.iter().chain(OTHERS)
}

static GZIPPED: LazyLock<Vec<Bytes>> = LazyLock::new(|| {
    let pack = |(.., plain): &File| {
        let mut packed = Vec::new();
        let read = flate2::read::GzEncoder::new(*plain, flate2::Compression::best())
            .read_to_end(&mut packed);
        read.expect("it is all in memory");
        packed.into()
    };
    files().map(pack).collect()
});

/// A hash of all the files, which serves as their `ETag`.
pub static BUILD: LazyLock<String> = LazyLock::new(|| {
    format!("{:016x}", files().fold(0, |hash, (.., content)| hash ^ stable_hash(content)))
});

pub async fn serve(method: Method, uri: Uri, headers: HeaderMap) -> Response {
    let is_page = uri.path().split('/').nth(1).is_some_and(|first| PAGES.contains(&first));
    let wanted = if is_page { "/index.html" } else { uri.path() };
    let Some((at, &(_, kind, plain))) = files()
        .enumerate()
        .find(|(_, (path, ..))| *path == wanted && matches!(method, Method::GET | Method::HEAD))
    else {
        let reason = "there is no such route; see /api/v1/openapi.json";
        return Failure::new(StatusCode::NOT_FOUND, reason).into_response();
    };
    let has = |name, part: &str| {
        let value = headers.get(name).and_then(|value| value.to_str().ok());
        value.is_some_and(|value| value.contains(part))
    };
    let tag = format!("W/\"{}\"", *BUILD);
    let common = [
        (header::CONTENT_TYPE, kind),
        (header::ETAG, &tag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    if has(header::IF_NONE_MATCH, &BUILD) {
        (StatusCode::NOT_MODIFIED, common).into_response()
    } else if has(header::ACCEPT_ENCODING, "gzip") {
        (common, [(header::CONTENT_ENCODING, "gzip")], GZIPPED[at].clone()).into_response()
    } else {
        (common, plain).into_response()
    }
}
