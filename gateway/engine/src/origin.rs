//! Which request a record came from: what a person would search by.

use proxy::request::Request;

#[derive(Clone, Default)]
pub struct Origin {
    pub route: String,
    pub caller: Option<String>,
    pub request_id: String,
}

impl Origin {
    pub(crate) fn of(request: &Request, route: &str) -> Self {
        let caller = request.identity.known().map(|caller| caller.label().into_owned());
        Self { route: route.into(), caller, request_id: request.id().into() }
    }
}
