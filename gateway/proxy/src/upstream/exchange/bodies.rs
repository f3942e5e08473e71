//! Bodies in transit: what they keep occupied, and how far they have got.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::request::{Body, BodyError, Paced};
use crate::upstream::Place;
use crate::upstream::pinning::Home;
use crate::upstream::server::{Connection, Server};

type Next = Poll<Option<Result<Frame<Bytes>, BodyError>>>;

/// Counts as one of a server's requests in flight, until it is dropped.
pub(super) struct Busy {
    server: Arc<Server>,
    _place: Place,
}

impl Busy {
    pub(super) fn new(server: &Arc<Server>, place: &Place) -> Self {
        server.in_flight.fetch_add(1, Relaxed);
        Self { server: server.clone(), _place: place.clone() }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.server.in_flight.fetch_sub(1, Relaxed);
    }
}

/// An answer's body, at whose end the connection goes back to its home.
pub(super) struct Download {
    body: Paced,
    /// What `start` found waiting.
    first: Option<Result<Frame<Bytes>, BodyError>>,
    in_use: Option<(Connection, Home, Busy)>,
}

impl Download {
    /// Most answers arrive in one piece with their head, and need no stream.
    pub(super) fn start(mut body: Paced, in_use: (Connection, Home, Busy)) -> Body {
        let first = match body.poll_arrived(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(first) => first,
            Poll::Pending => None,
        };
        let mut download = Self { body, first, in_use: Some(in_use) };
        if download.body.is_end_stream() && !matches!(download.first, Some(Err(_))) {
            download.finish();
            let data = download.first.and_then(|frame| frame.ok()?.into_data().ok());
            return data.unwrap_or_default().into();
        }
        Body::stream(download)
    }

    fn finish(&mut self) {
        if let Some((connection, home, busy)) = self.in_use.take() {
            home.receive(connection, &busy.server);
        }
    }
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Next {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(first));
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if frame.as_ref().is_none_or(|frame| frame.is_ok() && self.body.is_end_stream()) {
            self.finish();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let first = self.first.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| {
            SizeHint::with_exact(rest + first.map_or(0, Bytes::len) as u64)
        })
    }
}

/// When the backend last took a piece of a streamed request; nothing while the client is the slow
/// one.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<Mutex<Option<Instant>>>);

struct Upload {
    body: Body,
    progress: Progress,
}

impl Progress {
    pub(super) fn of(body: &mut Body) -> Option<Self> {
        body.whole().is_none().then(|| {
            let progress = Self(Arc::new(Mutex::new(Some(Instant::now()))));
            *body = Body::stream(Upload { body: std::mem::take(body), progress: progress.clone() });
            progress
        })
    }

    pub(super) fn last(&self) -> Instant {
        self.0.lock().unwrap_or_else(Instant::now)
    }
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Next {
        let next = Pin::new(&mut self.body).poll_frame(cx);
        *self.progress.0.lock() = next.is_ready().then(Instant::now);
        next
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
