//! Copies of a request: for another thread, or for a GET that the gateway makes as its customer.

use http::header::{ACCEPT_ENCODING, ORIGIN, RANGE};
use http::{HeaderMap, HeaderName, Method, Uri};

use super::headers::{IDEMPOTENCY_KEY, WantsWebSocket};
use super::{Body, Content, Request, path};
use crate::problem::Problem;

impl Request {
    /// It has this request's address, cookies and credentials, and nothing that is about its body.
    pub fn follow_up(&self) -> Box<Self> {
        let mut head = self.head.clone();
        head.method = Method::GET;
        head.extensions.remove::<WantsWebSocket>();
        Self::ask_for_whole_page(&mut head.headers);
        remove_where(&mut head.headers, |name| {
            let name_has = |text| name.as_str().contains(text);
            name_has("content-")
                || name_has("-method")
                || name.as_str().starts_with("if-")
                || [ORIGIN, IDEMPOTENCY_KEY].contains(name)
        });
        let content = Content::new(Body::default());
        Box::new(Self { head, content, raw_query: None, ..self.copy() })
    }

    /// It has the same values, if the body has been read.
    pub fn copy(&self) -> Self {
        Self {
            head: self.head.clone(),
            content: self.content.copy(),
            id: self.id.clone(),
            started: self.started,
            client: self.client.clone(),
            path: self.path.clone(),
            params: self.params.clone(),
            identity: self.identity.clone(),
            vars: self.vars.clone(),
            raw_query: self.raw_query.clone(),
            marker: self.marker.clone(),
            dialect: self.dialect.clone(),
            jar: self.jar.clone(),
            reply_headers: HeaderMap::new(),
            trace: None,
            trail: Default::default(),
        }
    }

    /// Gives it another path and query.
    pub fn redirect(&mut self, target: Uri) -> Result<(), Problem> {
        self.path = path::canonical(target.path())?;
        self.head.uri = target;
        Ok(())
    }

    /// Removes the headers for which a backend would send a part, a 304 or a compressed page.
    pub fn ask_for_whole_page(headers: &mut HeaderMap) {
        remove_where(headers, |name| {
            matches!(name.as_str(), "if-none-match" | "if-modified-since" | "if-range")
                || [RANGE, ACCEPT_ENCODING].contains(name)
        });
    }
}

fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted: Vec<HeaderName> =
        headers.keys().filter(|name| is_unwanted(name)).cloned().collect();
    unwanted.iter().for_each(|name| drop(headers.remove(name)));
}
