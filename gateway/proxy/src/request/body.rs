//! The one body type of requests and responses: bytes in hand, then perhaps a stream.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as HttpBody, Frame, SizeHint};

/// The most that is handed to a connection at once, since that copies each piece into its buffer.
const PIECE: usize = 32 << 10;

pub type NextFrame = Poll<Option<Result<Frame<Bytes>, BodyError>>>;
type Stream = Pin<Box<dyn HttpBody<Data = Bytes, Error = BodyError> + Send + Sync>>;

#[derive(Default)]
pub struct Body {
    read: Bytes,
    rest: Option<Stream>,
    /// The bytes came unasked. They don't count as in hand before `fill`, or what a request's checks see
    /// would depend on how it was cut into packets.
    is_unread: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body stalled")]
    Stalled,
    #[error("the body broke off")]
    Broken(#[from] io::Error),
    #[error("the body can't be decoded")]
    Undecodable,
}

impl Body {
    pub fn stream(
        stream: impl HttpBody<Data = Bytes, Error = BodyError> + Send + Sync + 'static,
    ) -> Self {
        let rest = (!stream.is_end_stream()).then(|| Box::pin(stream) as Stream);
        Self { rest, ..Self::default() }
    }

    pub(crate) fn unread(read: Bytes) -> Self {
        Self { is_unread: !read.is_empty(), read, rest: None }
    }

    pub(crate) fn count_as_read(&mut self) {
        self.is_unread = false;
    }

    /// Whether some of it has yet to arrive.
    pub(crate) fn is_stream(&self) -> bool {
        self.rest.is_some()
    }

    /// The bytes, if all of them are in hand.
    pub fn whole(&self) -> Option<&Bytes> {
        (self.rest.is_none() && !self.is_unread).then_some(&self.read)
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
        self.is_unread = self.is_unread && !go_on(0);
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
            // A piece keeps all of the connection's buffer alive, and one growing buffer wastes up to half.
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

impl From<hyper::Error> for BodyError {
    fn from(error: hyper::Error) -> Self {
        io::Error::other(error).into()
    }
}

impl From<Bytes> for Body {
    fn from(read: Bytes) -> Self {
        Self { read, rest: None, is_unread: false }
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> NextFrame {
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
