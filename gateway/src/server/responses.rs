//! Makes a route's `respond` into the response that it stands for.

use anyhow::Context;
use bytes::Bytes;
use config::{ConfigFile, Respond};
use http::header::CONTENT_TYPE;

pub(super) fn of(respond: &Respond, file: &ConfigFile) -> anyhow::Result<http::Response<Bytes>> {
    let (kind, body) = match (&respond.body, &respond.json, &respond.file) {
        (Some(text), ..) => (Some("text/plain"), text.clone().into_bytes()),
        (_, Some(json), _) => (Some("application/json"), json.to_string().into_bytes()),
        (.., Some(path)) => {
            let bytes = std::fs::read(file.resolve(path));
            let kind =
                mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream");
            (Some(kind), bytes.with_context(|| format!("{} can't be read", path.display()))?)
        }
        _ => (None, Vec::new()),
    };
    let mut response = http::Response::builder().status(respond.status.unwrap_or(200));
    if let Some(kind) = kind {
        // A file in another character set has to say so itself.
        let is_utf8 = kind.starts_with("text/") && str::from_utf8(&body).is_ok();
        response = response
            .header(CONTENT_TYPE, [kind, if is_utf8 { "; charset=utf-8" } else { "" }].concat());
    }
    let mut response = response.body(body.into())?;
    for (name, value) in &respond.headers {
        response.headers_mut().insert(&name.0, value.0.clone());
    }
    Ok(response)
}
