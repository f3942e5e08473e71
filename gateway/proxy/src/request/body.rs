//! The one body type of requests and responses: bytes in hand, then perhaps a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep};

/// The most that is handed to hyper at once. It copies each piece into a buffer that never shrinks.
const PIECE: usize = 32 << 10;

type Stream = Pin<Box<dyn HttpBody<Data = Bytes, Error = BodyError> + Send + Sync>>;

#[derive(Default)]
pub struct Body {
    read: Bytes,
    rest: Option<Stream>,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body stalled")]
    Stalled,
    #[error("the body broke off")]
    Broken(#[source] hyper::Error),
    #[error("the body can't be decoded")]
    Undecodable,
}

impl Body {
    pub fn stream(
        stream: impl HttpBody<Data = Bytes, Error = BodyError> + Send + Sync + 'static,
    ) -> Self {
        let rest = (!stream.is_end_stream()).then(|| Box::pin(stream) as Stream);
        Self { read: Bytes::new(), rest }
    }

    /// The bytes, if all of them are in hand.
    pub fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.read)
    }

    /// The same bytes if they are all in hand, or else a stream that gives none.
    pub fn stand_in(&self) -> Self {
        let nothing = || Self::stream(StreamBody::new(futures_util::stream::empty()));
        self.whole().cloned().map_or_else(nothing, Self::from)
    }

    /// Reads on until the body ends, or `go_on` says no to the length in hand.
    pub async fn fill(&mut self, go_on: impl FnMut(usize) -> bool) -> Result<(), BodyError> {
        self.fill_expecting(0, go_on).await
    }

    /// The same, with no second copy if `expected` more bytes come.
    pub(crate) async fn fill_expecting(
        &mut self,
        expected: usize,
        mut go_on: impl FnMut(usize) -> bool,
    ) -> Result<(), BodyError> {
        let mut length = self.read.len();
        let mut blocks = Vec::from_iter((expected > 0).then(|| Vec::<u8>::with_capacity(expected)));
        while let Some(rest) = &mut self.rest
            && go_on(length)
        {
            let frame = rest.frame().await.transpose()?;
            if frame.is_none() || rest.is_end_stream() {
                self.rest = None;
            }
            let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            length += data.len();
            if length == data.len() && self.rest.is_none() {
                self.read = data;
                return Ok(());
            }
            // A piece keeps all of hyper's buffer alive, and one growing buffer wastes up to half.
            // Blocks of one size leave no gaps when some bodies are given up and others grow.
            let mut data = &data[..];
            if let Some(block) = blocks.last_mut() {
                let fitting;
                (fitting, data) = data.split_at(data.len().min(block.capacity() - block.len()));
                block.extend_from_slice(fitting);
            }
            for part in data.chunks(PIECE) {
                let mut block = Vec::with_capacity(length.next_power_of_two().min(PIECE));
                block.extend_from_slice(part);
                blocks.push(block);
            }
        }
        if let [only] = &mut blocks[..]
            && (only.len(), self.read.len()) == (expected, 0)
        {
            self.read = std::mem::take(only).into();
        } else if !blocks.is_empty() {
            let parts = std::iter::once(&self.read[..]).chain(blocks.iter().map(Vec::as_slice));
            self.read = Vec::from_iter(parts).concat().into();
        }
        Ok(())
    }

    /// Replaces the bytes in hand.
    pub fn map_read(&mut self, change: impl FnOnce(Bytes) -> Bytes) {
        self.read = change(std::mem::take(&mut self.read));
    }
}

impl From<Bytes> for Body {
    fn from(read: Bytes) -> Self {
        Self { read, rest: None }
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        if !self.read.is_empty() {
            let piece = match self.read.len() > PIECE {
                true => self.read.split_to(PIECE),
                false => std::mem::take(&mut self.read),
            };
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| rest.as_mut().poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |rest| rest.size_hint().exact());
        let mut hint = SizeHint::new();
        hint.set_lower(self.read.len() as u64);
        if let Some(rest) = rest {
            hint.set_exact(rest.saturating_add(self.read.len() as u64));
        }
        hint
    }
}

/// A body from the network that fails when its sender has kept us waiting too long.
pub struct Paced {
    body: Incoming,
    /// The waiting that the sender may still cause. Data earns it back, up to `timeout`.
    credit: Duration,
    timeout: Duration,
    earned_per_byte: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
    is_first_poll: bool,
}

impl Paced {
    /// A client's body, which must also average 500 bytes a second: a trickle holds a buffer.
    pub fn upload(body: Incoming, timeout: Duration) -> Self {
        Self { earned_per_byte: Duration::from_millis(2), ..Self::download(body, timeout) }
    }

    pub fn download(body: Incoming, timeout: Duration) -> Self {
        Self {
            body,
            credit: timeout,
            timeout,
            earned_per_byte: timeout,
            waiting: None,
            is_first_poll: true,
        }
    }

    /// What has arrived already; asking starts no timer.
    pub fn poll_arrived(
        &mut self,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_err(BodyError::Broken)
    }
}

impl HttpBody for Paced {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let this = &mut *self;
        let Poll::Ready(frame) = this.poll_arrived(cx) else {
            // hyper hands a body over only once it has been asked for; most then need no timer.
            if std::mem::take(&mut this.is_first_poll) {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let sleep = || Box::pin(tokio::time::sleep(this.credit));
            ready!(this.waiting.get_or_insert_with(sleep).as_mut().poll(cx));
            return Poll::Ready(Some(Err(BodyError::Stalled)));
        };
        if let Some(waiting) = this.waiting.take() {
            this.credit = waiting.deadline().saturating_duration_since(Instant::now());
        }
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            let earned =
                this.earned_per_byte.saturating_mul(data.len().try_into().unwrap_or(u32::MAX));
            this.credit = this.credit.saturating_add(earned).min(this.timeout);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
