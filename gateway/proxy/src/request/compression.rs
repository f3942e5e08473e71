//! `server.compress`: text is compressed on its way out, in a coding that the client accepts.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE,
    ETAG, IF_NONE_MATCH, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::{Body as HttpBody, Frame};
use parking_lot::Mutex;
use room::memory::Share;

use super::{Body, BodyError, NextFrame, Response, coding, headers};

/// Ours in order of choice, for a client that likes them equally.
const CODINGS: [&str; 3] = ["zstd", "br", "gzip"];
/// Below this, compressing saves no packet.
const LEAST: u64 = 256;
/// Up to this, a body that is in hand is compressed in one go, and keeps a length.
const AT_ONCE: usize = 32 << 10;
/// As a power of two. It bounds an encoder's memory, which counts against `max_buffered`.
const WINDOW: u32 = 17;
const ENCODER_SIZE: usize = 1 << 20;

/// What a request allows.
pub struct Compression {
    coding: Option<&'static str>,
    is_head: bool,
    /// It asks whether a compressed copy is still good.
    has_weak_tag: bool,
}

enum Encoder {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

struct Compressed {
    body: Body,
    /// `None` once it has finished. The lock only makes it `Sync`.
    encoder: Mutex<Option<Encoder>>,
    has_unflushed: bool,
    trailers: Option<Frame<Bytes>>,
    _room: Share,
}

impl Compression {
    pub fn of(request: &Parts) -> Self {
        let named = |coding| coding::weight(&request.headers, coding);
        // A client that takes anything is surest to know gzip.
        let weight = |coding| named(coding).or_else(|| named("*").filter(|_| coding == "gzip"));
        let least = named("identity").unwrap_or(0.).max(f32::MIN_POSITIVE);
        let liked = CODINGS.iter().rev().filter_map(|it| Some((*it, weight(it)?)));
        let best = liked.filter(|(_, weight)| *weight >= least).max_by(|a, b| a.1.total_cmp(&b.1));
        let has_weak_tag =
            headers::list(&request.headers, &IF_NONE_MATCH).any(|it| it.starts_with("W/"));
        Self {
            coding: best.map(|(coding, _)| coding),
            is_head: request.method == Method::HEAD,
            has_weak_tag,
        }
    }

    pub fn apply(&self, response: &mut Response) {
        let status = response.status();
        if status == StatusCode::NOT_MODIFIED {
            vary(response.headers_mut());
            if self.coding.is_some() && self.has_weak_tag {
                weaken_tag(response.headers_mut());
            }
            return;
        }
        let declared = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        let length = response.body().size_hint().exact();
        let length = if self.is_head && length == Some(0) { declared() } else { length };
        let is_short = length.is_some_and(|it| it < LEAST);
        let has_whole_body = status.as_u16() >= 200 && ![204, 206].contains(&status.as_u16());
        if is_short || !has_whole_body || !is_compressible(response.headers()) {
            return;
        }
        vary(response.headers_mut());
        let Some(coding) = self.coding else { return };
        let body = if self.is_head {
            Some(Body::default())
        } else {
            compress(response.body_mut(), coding)
        };
        let Some(body) = body else { return };
        *response.body_mut() = body;
        let headers = response.headers_mut();
        for name in headers::DIGESTS {
            headers.remove(name);
        }
        headers.remove(ACCEPT_RANGES);
        headers.remove(CONTENT_LENGTH);
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding));
        weaken_tag(headers);
    }
}

/// `None`, with the body left as it was, if there is no room for an encoder.
fn compress(body: &mut Body, coding: &str) -> Option<Body> {
    if let Some(whole) = body.whole().filter(|whole| whole.len() <= AT_ONCE) {
        let mut encoder = Encoder::new(coding, Some(whole.len())).ok()?;
        encoder.input().write_all(whole).ok()?;
        return Some(encoder.finish().ok()?.into());
    }
    let _room = Some(Share::default()).filter(|room| room.grow(ENCODER_SIZE))?;
    let encoder = Mutex::new(Some(Encoder::new(coding, None).ok()?));
    let body = std::mem::take(body);
    Some(Body::stream(Compressed { body, encoder, has_unflushed: false, trailers: None, _room }))
}

fn is_compressible(head: &HeaderMap) -> bool {
    let label = head.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let kind = label.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_text = kind.starts_with("text/")
        || ["json", "/xml", "+xml", "javascript"].iter().any(|end| kind.ends_with(end));
    is_text
        // An event stream is open for long, and would hold an encoder all that time.
        && !headers::is_event_stream(head)
        && !coding::is_compressed(head)
        && !headers::list(head, &CACHE_CONTROL).any(|it| it.eq_ignore_ascii_case("no-transform"))
}

fn vary(head: &mut HeaderMap) {
    let is_named = |it: &str| it == "*" || it.eq_ignore_ascii_case(ACCEPT_ENCODING.as_str());
    if !headers::list(head, &VARY).any(is_named) {
        head.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    }
}

/// A strong tag promises the very same bytes.
fn weaken_tag(head: &mut HeaderMap) {
    if let Some(tag) = head.get_mut(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::try_from([b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
}

impl Encoder {
    /// Each is at a level that is quick enough to do for every response.
    fn new(coding: &str, length: Option<usize>) -> io::Result<Self> {
        Ok(match coding {
            "zstd" => {
                let mut encoder = zstd::Encoder::new(Vec::new(), 2)?;
                encoder.window_log(WINDOW)?;
                encoder.set_pledged_src_size(length.map(|length| length as u64))?;
                Self::Zstd(encoder)
            }
            "br" => Self::Brotli(brotli::CompressorWriter::new(Vec::new(), 4096, 3, WINDOW).into()),
            _ => Self::Gzip(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3))),
        })
    }

    fn input(&mut self) -> &mut dyn Write {
        match self {
            Self::Gzip(it) => it,
            Self::Brotli(it) => it,
            Self::Zstd(it) => it,
        }
    }

    fn take_output(&mut self) -> Bytes {
        Bytes::from(std::mem::take(match self {
            Self::Gzip(it) => it.get_mut(),
            Self::Brotli(it) => it.get_mut(),
            Self::Zstd(it) => it.get_mut(),
        }))
    }

    fn finish(self) -> io::Result<Bytes> {
        Ok(Bytes::from(match self {
            Self::Gzip(it) => it.finish()?,
            Self::Brotli(it) => it.into_inner(),
            Self::Zstd(it) => it.finish()?,
        }))
    }
}

impl HttpBody for Compressed {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
        let Self { body, encoder, has_unflushed, trailers, .. } = &mut *self;
        let slot = encoder.get_mut();
        let Some(encoder) = slot else { return Poll::Ready(trailers.take().map(Ok)) };
        let output = match Pin::new(body).poll_frame(cx)? {
            Poll::Pending if !*has_unflushed => return Poll::Pending,
            // What the backend has sent so far is not held back while it pauses.
            Poll::Pending => {
                *has_unflushed = false;
                encoder.input().flush().map(|()| encoder.take_output())
            }
            Poll::Ready(Some(frame)) if frame.is_data() => {
                *has_unflushed = true;
                let data = frame.into_data().unwrap_or_default();
                encoder.input().write_all(&data).map(|()| encoder.take_output())
            }
            Poll::Ready(last) => {
                *trailers = last;
                slot.take().map_or(Ok(Bytes::new()), Encoder::finish)
            }
        };
        match output {
            // Others get a turn between pieces.
            Ok(output) if output.is_empty() => {
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            output => {
                Poll::Ready(Some(output.map(Frame::data).map_err(|_| BodyError::Undecodable)))
            }
        }
    }
}
