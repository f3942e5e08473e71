//! A request or a response as a filter sees it, and the ABI's form of a list of headers.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, bail};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderName, HeaderValue};
use proxy::request::headers::REQUEST_ID;
use proxy::request::{RawQuery, Request};

use crate::Asked;

/// Pseudo-headers, in the order in which Envoy lists them.
const PSEUDO: [&str; 5] = [":authority", ":path", ":method", ":scheme", ":status"];

#[derive(Clone, Default)]
pub(super) struct Message {
    /// A copy of the message shares it until one of the two is changed, which most filters never do.
    /// An empty message has none.
    head: Option<Arc<Head>>,
    /// `None` if it streams past the filter.
    pub body: Option<Bytes>,
    /// The filter has written to its headers.
    pub is_touched: bool,
}

#[derive(Clone, Default)]
struct Head {
    pseudo: [Option<Bytes>; PSEUDO.len()],
    headers: HeaderMap,
}

impl Message {
    fn new(head: Head, body: Option<Bytes>) -> Self {
        Self { head: Some(head.into()), body, is_touched: false }
    }

    pub(super) fn of_request(request: &Request, with_body: bool) -> Self {
        let (head, copy) = (&request.head, |text: &[u8]| Some(Bytes::copy_from_slice(text)));
        let mut headers = head.headers.clone();
        request.client.describe(&mut headers);
        headers.insert(REQUEST_ID, request.id.clone());
        let is_empty = request.content.length() == Some(0);
        let body = (with_body || is_empty).then(|| request.content.decoded());
        if with_body && headers.remove(CONTENT_ENCODING).is_some() {
            headers.insert(CONTENT_LENGTH, request.content.bytes().len().into());
        }
        let target = match &request.raw_query {
            Some(RawQuery(query)) => Some(format!("{}?{query}", head.uri.path()).into()),
            None => copy(head.uri.path_and_query().map_or("/", |it| it.as_str()).as_bytes()),
        };
        let host = headers.remove(HOST).and_then(|host| copy(host.as_bytes()));
        let (method, scheme) = (copy(head.method.as_str().as_bytes()), request.client.scheme());
        let pseudo = [host, target, method, Some(scheme.into()), None];
        Self::new(Head { pseudo, headers }, body)
    }

    /// What is known of a request when `verify` or an operator supplies its answer.
    pub(super) fn recalled(asked: &Asked) -> Self {
        let pseudo =
            [None, Some(asked.path.clone().into()), Some(asked.method.clone().into()), None, None];
        let headers = HeaderMap::from_iter(asked.id.parse().ok().map(|id| (REQUEST_ID, id)));
        Self::new(Head { pseudo, headers }, None)
    }

    pub(super) fn of_response(response: http::Response<Option<Bytes>>) -> Self {
        let (head, body) = response.into_parts();
        let status = Bytes::copy_from_slice(head.status.as_str().as_bytes());
        let pseudo = [None, None, None, None, Some(status)];
        Self::new(Head { pseudo, headers: head.headers }, body)
    }

    pub(super) fn decode(list: &[u8]) -> anyhow::Result<Self> {
        let mut message = Self { is_touched: true, ..Self::default() };
        // The spec allows one zero byte for an empty list.
        if list.len() > 1 {
            for (name, value) in pairs(list).context("a list of headers is malformed")? {
                message.add(name, value)?;
            }
        }
        Ok(message)
    }

    /// A count, then the lengths of each name and value, then each of those with a zero after it.
    pub(super) fn encode(&self) -> Vec<u8> {
        let parts = || self.lines().flat_map(|(name, value)| [name, value]);
        let lengths = std::iter::once(self.count()).chain(parts().map(|part| part.len() as u32));
        let texts = parts().flat_map(|part| part.iter().copied().chain([0]));
        lengths.flat_map(u32::to_le_bytes).chain(texts).collect()
    }

    pub(super) fn count(&self) -> u32 {
        (self.head().pseudo.iter().flatten().count() + self.head().headers.len()) as u32
    }

    pub(super) fn headers(&self) -> &HeaderMap {
        &self.head().headers
    }

    pub(super) fn into_headers(self) -> HeaderMap {
        self.head.map(Arc::unwrap_or_clone).unwrap_or_default().headers
    }

    pub(super) fn pseudo(&self, name: &str) -> Option<&Bytes> {
        self.head().pseudo[position(name.as_bytes())?].as_ref()
    }

    /// Of several lines it gives the first, as Envoy does.
    pub(super) fn get(&self, name: &[u8]) -> Option<Bytes> {
        if let Some(index) = position(name) {
            return self.head().pseudo[index].clone();
        }
        let line = self.head().headers.get(HeaderName::from_bytes(name).ok()?)?;
        Some(Bytes::copy_from_slice(line.as_bytes()))
    }

    pub(super) fn add(&mut self, name: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let head = self.touch();
        if let Some(index) = position(name) {
            head.pseudo[index] = Some(Bytes::copy_from_slice(value));
            return Ok(());
        }
        let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), HeaderValue::from_bytes(value))
        else {
            bail!("a header's name is malformed, or its value has a control character");
        };
        head.headers.try_append(name, value).map(drop).context("it set too many headers")
    }

    pub(super) fn remove(&mut self, name: &[u8]) {
        let head = self.touch();
        match (position(name), HeaderName::from_bytes(name)) {
            (Some(index), _) => head.pseudo[index] = None,
            (None, Ok(name)) => drop(head.headers.remove(name)),
            (None, Err(_)) => {}
        }
    }

    fn head(&self) -> &Head {
        static EMPTY: LazyLock<Head> = LazyLock::new(Head::default);
        self.head.as_deref().unwrap_or(&EMPTY)
    }

    fn touch(&mut self) -> &mut Head {
        self.is_touched = true;
        Arc::make_mut(self.head.get_or_insert_default())
    }

    fn lines(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let pseudo = PSEUDO.iter().zip(&self.head().pseudo);
        let pseudo =
            pseudo.filter_map(|(name, value)| Some((name.as_bytes(), &value.as_ref()?[..])));
        pseudo.chain(
            self.head().headers.iter().map(|(name, value)| (name.as_ref(), value.as_bytes())),
        )
    }
}

/// `host` is another name for `:authority`.
fn position(name: &[u8]) -> Option<usize> {
    let name = if name.eq_ignore_ascii_case(b"host") { PSEUDO[0].as_bytes() } else { name };
    PSEUDO.iter().position(|pseudo| name.eq_ignore_ascii_case(pseudo.as_bytes()))
}

fn pairs(list: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let (count, rest) = list.split_first_chunk()?;
    let (lengths, mut texts) = rest.split_at_checked(u32::from_le_bytes(*count) as usize * 8)?;
    let mut parts = lengths.as_chunks().0.iter().map(|length| {
        let text = texts.split_off(..u32::from_le_bytes(*length) as usize)?;
        texts.split_off_first().map(|_| text)
    });
    std::iter::from_fn(|| Some(parts.next()?.zip(parts.next()?))).collect()
}
