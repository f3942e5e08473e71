//! The grant `upstreams = [...]`: HTTP calls to those upstreams, and nowhere else.

use bytes::Bytes;

use super::messages::{header_list, header_map};
use super::state::State;
use super::wit::ordergate::plugin::http::{Call, Host, Reply};
use super::wit::ordergate::plugin::types::Error;
use crate::grants::{self, CallError};

impl Host for State {
    async fn send(&mut self, upstream: String, call: Call) -> Result<Reply, Error> {
        let to = self.grants.upstream(&upstream).map_err(Error::NotGranted)?;
        let Some(request_id) = self.invocation.request_id.clone() else {
            return Err(Error::Unavailable("there are no calls while a config is checked".into()));
        };
        let request = request(call).map_err(|error| Error::Invalid(format!("{error:#}")))?;
        let reply =
            grants::send(request, to, Some(request_id)).await.map_err(|error| match error {
                CallError::Unavailable(why) => Error::Unavailable(why),
                CallError::TooLarge => Error::OverQuota("the reply is over 1 MiB".into()),
            })?;
        let (status, headers) = (reply.status().as_u16(), header_list(reply.headers()));
        Ok(Reply { status, headers, body: reply.into_body().into() })
    }
}

fn request(call: Call) -> anyhow::Result<http::Request<Bytes>> {
    let mut request = grants::call_to(call.method.as_bytes(), call.target.as_bytes())?;
    (*request.headers_mut(), *request.body_mut()) = (header_map(call.headers)?, call.body.into());
    Ok(request)
}
