//! Backends and clients as they really are: XML, character sets, compression, Windows logins.

mod addresses;
mod character_sets;
mod clients;
mod codings;
mod error_pages;
mod first_release;
mod logins;
mod soap;
mod text_values;

use ordergate_tests::{Backend, Received, Reply, eventually};

/// Judged by its code, and with a job that reads the answer's id.
const BY_CODE: &str = r#"
    success = { "{response.json.code}" = "0" }
    idempotency.release_on = "failure"
    jobs = ["timer"]
    [jobs.timer]
    upstream = "shop"
    path = "/timer/{response.json.id}"
"#;

/// Answers with the request's body, and with each of its headers `X-Reply-NAME` as `NAME`.
fn mirror() -> Backend {
    Backend::answering(|request| {
        let status = request.header("x-status").map_or(200, |status| status.parse().unwrap());
        let asked = request.headers.iter().filter_map(|(name, value)| {
            Some((name.as_str().strip_prefix("x-reply-")?, value.to_str().unwrap()))
        });
        let reply = Reply::new(status, request.body.clone());
        asked.fold(reply, |reply, (name, value)| reply.header(name, value))
    })
}

async fn heard(backend: &Backend, path: &str) -> Received {
    eventually(path, async || backend.requests_to(path).pop()).await
}

fn gbk(text: &str) -> Vec<u8> {
    encoding_rs::GBK.encode(text).0.into()
}
