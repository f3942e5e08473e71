//! A call that is rendered now and made later, perhaps by another gateway.

use bytes::Bytes;

/// It has none of the upstream's `service_headers`: those are added when it is sent.
#[derive(Clone, PartialEq)]
pub struct StoredCall {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, Bytes)>,
    pub body: Bytes,
}

impl StoredCall {
    pub(crate) fn of(request: http::Request<Bytes>) -> Self {
        let (head, body) = request.into_parts();
        let headers = head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec().into()));
        Self {
            method: head.method.to_string(),
            target: head.uri.to_string(),
            headers: headers.collect(),
            body,
        }
    }

    pub(crate) fn request(&self) -> http::Result<http::Request<Bytes>> {
        let start = http::Request::builder().method(&*self.method).uri(&self.target);
        let head =
            self.headers.iter().fold(start, |head, (name, value)| head.header(name, &value[..]));
        head.body(self.body.clone())
    }
}
