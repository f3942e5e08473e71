//! The fake upstreams.

use super::State;
use crate::__private::wit::ordergate::plugin::http::{Call, Reply};
use crate::Request;
use crate::types::{Error, Header};

pub(crate) fn send(upstream: &str, call: &Call) -> Result<Reply, Error> {
    let answer = State::with(|state| state.upstreams.get(upstream).cloned())
        .ok_or_else(|| Error::NotGranted(format!("add `upstreams = [{upstream:?}]`")))?;
    let has_target = call.target.starts_with('/') && is_target(&call.target);
    if !is_token(&call.method) || !has_target || !call.headers.iter().all(is_header) {
        return Err(Error::Invalid("the method, the target or a header is malformed".into()));
    }
    let request = Request::new(&call.method, &call.target).with_body(call.body.clone());
    let add = |request: Request, (name, value): &Header| request.with_header(name, value.clone());
    match answer(&call.headers.iter().fold(request, add)) {
        None => Err(Error::Unavailable(format!("`{upstream}` gave no answer"))),
        Some(reply) if reply.body().len() > 1 << 20 => {
            Err(Error::OverQuota("the reply is over 1 MiB".into()))
        }
        Some(reply) => Ok(reply.0),
    }
}

pub(crate) fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}

pub(crate) fn is_header((name, value): &Header) -> bool {
    is_token(name) && value.iter().all(|byte| !byte.is_ascii_control() || *byte == b'\t')
}

pub(crate) fn is_target(text: &str) -> bool {
    text.bytes().all(|byte| !byte.is_ascii_control() && !b" #<>".contains(&byte))
}
