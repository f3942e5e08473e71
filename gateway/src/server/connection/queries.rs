//! Lets a query with `"`, `<` or `>` past hyper, which would refuse it.
//!
//! Only the first line that comes while no request is open is looked at, and its length is never
//! changed, so that this can't move the border between two messages.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use proxy::request::RawQuery;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;

#[derive(Clone, Default)]
pub(super) struct Queries(Arc<Mutex<Line>>);

#[derive(Default)]
struct Line {
    place: Place,
    query: Vec<u8>,
}

/// How far a request's line has been read.
#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Before,
    Method,
    Path,
    Query,
    After,
}

pub(super) struct Masking<S> {
    pub socket: S,
    pub queries: Queries,
    pub activity: Activity,
}

impl Queries {
    /// Gives the request its query as it came, and gets ready for the next.
    pub(super) fn restore<B>(&self, request: &mut http::Request<B>) {
        let Line { query, .. } = std::mem::take(&mut *self.0.lock());
        let is_its_own = |raw: &RawQuery| request.uri().query() == Some(&raw.masked());
        if let Some(raw) = RawQuery::of(&query).filter(is_its_own) {
            request.extensions_mut().insert(raw);
        }
    }
}

impl Line {
    fn mask(&mut self, bytes: &mut [u8]) {
        for byte in bytes {
            self.place = match (self.place, *byte) {
                (Place::Before, b'\r' | b'\n') => Place::Before,
                (Place::Before | Place::Method, b'A'..=b'Z') => Place::Method,
                (Place::Method, b' ') => Place::Path,
                (Place::Path | Place::Query, ..=b' ' | b'#') => Place::After,
                (Place::Path, b'?') => Place::Query,
                (Place::Path, _) => Place::Path,
                (Place::Query, raw) => {
                    self.query.push(raw);
                    *byte = RawQuery::mask(raw);
                    Place::Query
                }
                _ => Place::After,
            };
            if self.place == Place::After {
                return;
            }
        }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Masking<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        if self.activity.is_between_requests() {
            self.queries.0.lock().mask(&mut buffer.filled_mut()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Masking<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
