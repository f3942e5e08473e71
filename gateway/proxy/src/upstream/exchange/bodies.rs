//! Bodies in transit: what they keep occupied, and how far they have got.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::request::{Body, BodyError, NextFrame, Pace};
use crate::upstream::Place;
use crate::upstream::pinning::Home;
use crate::upstream::server::{Connection, Server};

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
    /// What `start` found waiting.
    first: Option<Result<Frame<Bytes>, BodyError>>,
    in_use: Option<(Box<Connection>, Home, Busy)>,
    pace: Pace,
}

impl Download {
    /// Most answers arrive in one piece with their head, and need no stream.
    pub(super) fn start(in_use: (Box<Connection>, Home, Busy), pause: Duration) -> Body {
        let mut download = Self { first: None, in_use: Some(in_use), pace: Pace::new(pause) };
        if let Poll::Ready(first) = download.poll_arrived(&mut Context::from_waker(Waker::noop())) {
            download.first = first;
        }
        match download.first {
            None if download.in_use.is_none() => Body::default(),
            Some(Ok(frame)) if download.in_use.is_none() && frame.is_data() => {
                frame.into_data().unwrap_or_default().into()
            }
            _ => Body::stream(download),
        }
    }

    fn poll_arrived(&mut self, cx: &mut Context) -> NextFrame {
        let Some((connection, ..)) = &mut self.in_use else { return Poll::Ready(None) };
        let next = connection.link.poll_frame(cx);
        if let Some((connection, home, busy)) = self.in_use.take_if(|it| it.0.link.is_over()) {
            home.receive(connection, &busy.server);
        }
        next
    }
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(first));
        }
        let next = self.poll_arrived(cx);
        self.pace.keep(next, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_none() && self.in_use.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let first = match &self.first {
            Some(Ok(first)) => first.data_ref().map(Bytes::len),
            Some(Err(_)) | None => Some(0),
        };
        let rest = self.in_use.as_ref().map_or(Some(0), |it| it.0.link.size_hint().exact());
        let length = first.zip(rest).map(|(first, rest)| first as u64 + rest);
        length.map_or_else(SizeHint::new, SizeHint::with_exact)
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
        body.is_stream().then(|| {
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

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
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
