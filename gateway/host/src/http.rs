//! The grant `upstreams = [...]`: HTTP calls to those upstreams, and nowhere else.

use bytes::Bytes;
use http::uri::PathAndQuery;
use proxy::request::headers::REQUEST_ID;
use proxy::upstream::Terms;

use super::state::State;
use super::verdict::{header_list, header_map};
use super::wit::ordergate::plugin::http::{Call, Host, Reply};
use super::wit::ordergate::plugin::types::Error;

const MAX_REPLY: usize = 1 << 20;

impl Host for State {
    async fn send(&mut self, upstream: String, call: Call) -> Result<Reply, Error> {
        let Some(to) = self.grants.upstreams.get(&upstream) else {
            let plugin = &self.grants.name;
            let advice = format!("add `upstreams = [{upstream:?}]` to [plugins.{plugin}]");
            return Err(Error::NotGranted(advice));
        };
        let Some(request_id) = &self.invocation.request_id else {
            return Err(Error::Unavailable("there are no calls while a config is checked".into()));
        };
        let mut request = request(call).map_err(|error| Error::Invalid(format!("{error:#}")))?;
        request.headers_mut().insert(REQUEST_ID, request_id.clone());
        let terms = Terms { is_repeatable: request.method().is_safe(), ..to.terms(MAX_REPLY) };
        let answer = to.call(request, &terms).await.into_result();
        let answer =
            answer.map_err(|why| Error::Unavailable(format!("{upstream}: {}", why.code())))?;
        let body = answer.body().filter(|body| body.len() <= MAX_REPLY);
        let body = body.ok_or_else(|| Error::OverQuota("the reply is over 1 MiB".into()))?;
        let headers = header_list(answer.response.headers());
        Ok(Reply { status: answer.status().as_u16(), headers, body: body.to_vec() })
    }
}

fn request(call: Call) -> anyhow::Result<http::Request<Bytes>> {
    anyhow::ensure!(call.target.starts_with('/'), "the target must start with `/`");
    anyhow::ensure!(call.method != "CONNECT", "CONNECT is not for plugins");
    let target: PathAndQuery = call.target.parse()?;
    let mut request =
        http::Request::builder().method(&*call.method).uri(target).body(call.body.into())?;
    *request.headers_mut() = header_map(call.headers)?;
    Ok(request)
}
