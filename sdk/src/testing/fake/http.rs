//! The fake upstreams.

use super::State;
use crate::__private::wit::ordergate::plugin::http::{Call, Reply};
use crate::Request;
use crate::testing::rules;
use crate::types::{Error, Header};

pub(crate) fn send(upstream: &str, call: &Call) -> Result<Reply, Error> {
    let answer = State::with(|state| state.upstreams.get(upstream).cloned())
        .ok_or_else(|| Error::NotGranted(format!("add `upstreams = [{upstream:?}]`")))?;
    let has_target = call.target.starts_with('/') && rules::is_target(&call.target);
    let has_method = rules::is_token(&call.method) && call.method != "CONNECT";
    if !has_method || !has_target || rules::fault_of_headers(&call.headers).is_some() {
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
