//! The request as the backend gets it.

use config::{HeaderEdits, PathPattern, Segment};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Uri};
use hyper::body::Body as _;
use proxy::problem::Problem;
use proxy::request::{Request, Values, headers, path, unless_missing};
use proxy::upstream;

/// Sets and removes headers. One whose template has no value is removed.
pub(super) fn edit(edits: &HeaderEdits, request: &Request, headers: &mut HeaderMap) {
    edits.remove.iter().for_each(|name| headers::replace(headers, &name.0, None));
    for (name, template) in &edits.set {
        headers::replace(headers, &name.0, request.header(template).ok());
    }
}

/// Unless it `is_read_later`, the request gives up its headers and its body.
pub(super) fn outgoing(
    config: &config::Route,
    request: &mut Request,
    is_read_later: bool,
) -> Result<upstream::Request, Problem> {
    config
        .request_headers
        .set
        .values()
        .try_for_each(|t| unless_missing(request.header(t)).map(drop))?;
    let target = target(config, request)?;
    let (mut sent, body) = match is_read_later || !config.request_headers.set.is_empty() {
        true => (request.head.headers.clone(), request.content.share()),
        false => (std::mem::take(&mut request.head.headers), request.content.take()),
    };
    request.client.describe(&mut sent);
    sent.insert(headers::REQUEST_ID, request.id.clone());
    if let Some(caller) = request.identity.known().filter(|caller| caller.is_verified) {
        sent.insert(headers::CALLER, headers::escaped(&caller.text));
        sent.extend(
            headers::escaped_list(&request.identity.roles).map(|roles| (headers::ROLES, roles)),
        );
    }
    if let Some(trace) = &request.trace {
        sent.insert(headers::TRACEPARENT, headers::escaped(trace.traceparent().as_bytes()));
    }
    if request.content.is_declared && body.is_end_stream() {
        sent.insert(CONTENT_LENGTH, 0.into());
    }
    if let Some(prefix) = &config.strip_prefix {
        let prefix = headers::escaped(prefix.text.trim_end_matches('/').as_bytes());
        sent.insert(headers::FORWARDED_PREFIX, prefix);
    }
    request.jar.send_with(&mut sent, Some(target.path()));
    edit(&config.request_headers, request, &mut sent);

    let mut outgoing = Box::new(http::Request::new(body));
    *outgoing.method_mut() = request.head.method.clone();
    *outgoing.uri_mut() = target;
    *outgoing.headers_mut() = sent;
    // Among them is the letter case of the headers' names.
    *outgoing.extensions_mut() = std::mem::take(&mut request.head.extensions);
    if let Some(query) = request.raw_query.clone().filter(|_| config.rewrite.is_none()) {
        outgoing.extensions_mut().insert(query);
    }
    Ok(outgoing)
}

/// What `rewrite` gives, or else the client's own path and query, less `strip_prefix`.
fn target(config: &config::Route, request: &Request) -> Result<Uri, Problem> {
    if let Some(rewrite) = &config.rewrite {
        return request.rewritten(rewrite, &config.path);
    }
    let uri = &request.head.uri;
    // A filter may have taken the prefix away already.
    let is_there = |prefix: &&PathPattern| {
        let mut words = request.path.split('/').skip(1);
        prefix.segments.iter().all(|it| match (it, words.next()) {
            (Segment::Literal(text), Some(word)) => {
                text == word || text.to_lowercase() == word.to_lowercase()
            }
            _ => false,
        })
    };
    let Some(prefix) = config.strip_prefix.as_ref().filter(is_there) else {
        return Ok(uri.path_and_query().cloned().map(Uri::from).unwrap_or_default());
    };
    let mut target = path::strip_segments(uri.path(), &request.path, prefix.segments.len());
    target.extend(uri.query().into_iter().flat_map(|query| ["?", query]));
    target.parse().map_err(|_| Problem::bad_request("The URL is too long."))
}
