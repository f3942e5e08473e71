//! A body from the network fails when its sender has kept us waiting too long.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, SizeHint};
use tokio::time::{Instant, Sleep};

use super::{Body, BodyError, NextFrame};

pub(crate) struct Pace {
    /// The waiting that the sender may still cause. Data earns it back, up to `timeout`.
    credit: Duration,
    timeout: Duration,
    earned_per_byte: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    /// No pause may be longer than `timeout`.
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { credit: timeout, timeout, earned_per_byte: timeout, waiting: None }
    }

    /// Passes on what the body has just given, unless the wait for it has lasted too long.
    pub(crate) fn keep(&mut self, next: NextFrame, cx: &mut Context) -> NextFrame {
        let Poll::Ready(frame) = next else {
            let sleep = || Box::pin(tokio::time::sleep(self.credit));
            ready!(self.waiting.get_or_insert_with(sleep).as_mut().poll(cx));
            return Poll::Ready(Some(Err(BodyError::Stalled)));
        };
        if let Some(waiting) = self.waiting.take() {
            self.credit = waiting.deadline().saturating_duration_since(Instant::now());
        }
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            let earned =
                self.earned_per_byte.saturating_mul(data.len().try_into().unwrap_or(u32::MAX));
            self.credit = self.credit.saturating_add(earned).min(self.timeout);
        }
        Poll::Ready(frame)
    }
}

pub struct Paced<B> {
    body: B,
    pace: Pace,
}

impl<B> Paced<B>
where
    B: HttpBody<Data = Bytes, Error: Into<BodyError>> + Send + Sync + Unpin + 'static,
{
    /// A client's body, which must also average 500 bytes a second: a trickle holds a buffer.
    pub fn upload(body: B, timeout: Duration) -> Body {
        let pace = Pace { earned_per_byte: Duration::from_millis(2), ..Pace::new(timeout) };
        Body::stream(Self { body, pace })
    }
}

impl<B: HttpBody<Data = Bytes, Error: Into<BodyError>> + Unpin> HttpBody for Paced<B> {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
        let next = Pin::new(&mut self.body).poll_frame(cx).map_err(Into::into);
        self.pace.keep(next, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
