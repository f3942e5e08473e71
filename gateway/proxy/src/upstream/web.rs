//! Rare calls to whole URLs: an issuer's keys, or a certificate authority. Each has a new connection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http::header::{LOCATION, USER_AGENT};
use http::{HeaderValue, Uri};
use url::Url;

use super::{Network, Terms, Trust, Upstream};
use crate::problem::Problem;
use crate::request::Answer;

const MAX_SIZE: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub struct Web {
    /// What the log calls it.
    pub name: &'static str,
    pub trust: Trust,
    pub network: Arc<dyn Network>,
    pub timeout: Duration,
}

impl Web {
    /// A `Location` in the answer is made a whole URL.
    pub async fn send(&self, mut request: http::Request<Bytes>) -> anyhow::Result<Answer> {
        let url: config::Url = request.uri().to_string().parse().map_err(anyhow::Error::msg)?;
        let host =
            Upstream::new(self.name, &config::Upstream::at(&url), &self.trust, &self.network)?;
        *request.uri_mut() = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static("ordergate"));
        let terms = Terms { timeout: self.timeout, ..host.terms(MAX_SIZE) };
        let answer = Arc::new(host).call(request, &terms).await.into_result();
        let mut answer = answer.map_err(|problem| match problem {
            Problem::UpstreamUnreachable => {
                anyhow!("it can't be reached, or its certificate needs a `ca`")
            }
            problem => anyhow!("{}", problem.code()),
        })?;
        if let Some(location) = answer.response.headers_mut().get_mut(LOCATION) {
            let whole = Url::parse(&url.to_string())?.join(location.to_str()?);
            *location = whole.context("its `Location` is no URL")?.as_str().parse()?;
        }
        Ok(answer)
    }

    /// Follows redirects, but never from HTTPS to plain HTTP. It gives the last URL too.
    pub async fn get(&self, url: &Uri) -> anyhow::Result<(Answer, Url)> {
        let mut url = Url::parse(&url.to_string())?;
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.send(http::Request::get(url.as_str()).body(Bytes::new())?).await?;
            let location = answer.response.headers().get(LOCATION);
            let Some(location) = location.filter(|_| answer.status().is_redirection()) else {
                return Ok((answer, url));
            };
            let next = Url::parse(location.to_str()?)?;
            ensure!(
                [url.scheme(), "https"].contains(&next.scheme()),
                "it redirects away from HTTPS"
            );
            url = next;
        }
        Err(anyhow!("it redirects more than {MAX_REDIRECTS} times"))
    }
}
