//! How one route reads its requests.

use config::Charset;
use config::template::{Template, Vars};

pub struct Dialect {
    /// For a request that declares none.
    pub charset: Option<Charset>,
    /// The backend decodes a compressed body, so checks may.
    pub may_be_compressed: bool,
    pub(super) vars: Vars,
    /// The values that stand for query and body in a fingerprint.
    pub(super) fingerprint: Option<Vec<Template>>,
}

impl Dialect {
    /// `None` if the route has only defaults.
    pub fn of(route: &config::Route, upstream: Option<&config::Upstream>) -> Option<Self> {
        let fingerprint = route.idempotency.as_ref().and_then(|keys| keys.fingerprint.as_ref());
        let dialect = Self {
            charset: route.charset.or(upstream.and_then(|upstream| upstream.charset)),
            may_be_compressed: upstream.is_some_and(|upstream| upstream.compressed_requests),
            vars: route.vars.clone(),
            fingerprint: fingerprint.map(|templates| templates.to_vec()),
        };
        let Self { charset, may_be_compressed, vars, fingerprint } = &dialect;
        (charset.is_some() || *may_be_compressed || !vars.is_empty() || fingerprint.is_some())
            .then_some(dialect)
    }
}
