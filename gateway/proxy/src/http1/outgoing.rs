//! Writing a body to a connection.

use std::io::{self, Write as _};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::header::TRAILER;
use http::{Extensions, HeaderMap, HeaderName};
use hyper::body::{Body as HttpBody, Frame};

use super::fields;
use super::framing::Framing;
use super::heads::HeadError;
use super::wire::Writer;
use crate::request::{BodyError, headers, trailers};

/// No more of a body is taken while this much waits to be written.
const FULL: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The body that was being sent has failed.
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Connection(#[from] HeadError),
}

pub(super) struct Outgoing<B> {
    /// It is dropped as soon as its last piece has been taken.
    body: Option<B>,
    /// A length is what is left.
    framing: Framing,
    /// The trailers that may pass.
    declared: Vec<HeaderName>,
}

impl<B: HttpBody<Data = Bytes, Error = BodyError> + Unpin> Outgoing<B> {
    pub(super) fn new(body: B, framing: Framing) -> Self {
        let body = (framing != Framing::Length(0)).then_some(body);
        Self { body, framing, declared: Vec::new() }
    }

    /// Lets the trailers pass that `head` declares.
    pub(super) fn allow_trailers(&mut self, head: &HeaderMap) {
        if self.framing == Framing::Chunked {
            let names = headers::list(head, &TRAILER).filter_map(|name| name.parse().ok());
            self.declared = names.filter(trailers::may_be).collect();
        }
    }

    /// Adds as much of the body to the buffer as is at hand, and says whether that was all of it.
    pub(super) fn gather(&mut self, writer: &mut Writer) -> Result<bool, BodyError> {
        let cx = &mut Context::from_waker(Waker::noop());
        Ok(self.poll_gather(&mut writer.buffer, cx)?.is_ready() && self.body.is_none())
    }

    /// Also writes what is in the buffer already, so a head and a short body leave together.
    pub(super) fn poll_send(
        &mut self,
        writer: &mut Writer,
        cx: &mut Context,
    ) -> Poll<Result<(), Failure>> {
        loop {
            let is_waiting = self.poll_gather(&mut writer.buffer, cx)?.is_pending();
            ready!(writer.poll_flush(cx)).map_err(HeadError::Broken)?;
            if self.body.is_none() {
                writer.slim();
                return Poll::Ready(Ok(()));
            }
            if is_waiting {
                return Poll::Pending;
            }
        }
    }

    fn poll_gather(&mut self, out: &mut Vec<u8>, cx: &mut Context) -> Poll<Result<(), BodyError>> {
        while let Some(body) = self.body.as_mut().filter(|_| out.len() < FULL) {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).transpose()?;
            let is_last = body.is_end_stream();
            let trailers = match frame.map(Frame::into_data) {
                Some(Ok(data)) => {
                    self.put(&data, out)?;
                    if !is_last {
                        continue;
                    }
                    None
                }
                Some(Err(frame)) => frame.into_trailers().ok(),
                None => None,
            };
            self.end(trailers.as_ref(), out)?;
        }
        Poll::Ready(Ok(()))
    }

    fn put(&mut self, data: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match &mut self.framing {
            Framing::Length(left) => {
                *left = left.checked_sub(data.len() as u64).ok_or_else(wrong_length)?;
                out.extend_from_slice(data);
            }
            // An empty chunk would end the body.
            Framing::Chunked if data.is_empty() => {}
            Framing::Chunked => {
                write!(out, "{:X}\r\n", data.len())?;
                out.extend_from_slice(data);
                out.extend_from_slice(b"\r\n");
            }
            Framing::UntilClose => out.extend_from_slice(data),
        }
        Ok(())
    }

    fn end(&mut self, trailers: Option<&HeaderMap>, out: &mut Vec<u8>) -> io::Result<()> {
        self.body = None;
        match self.framing {
            Framing::Length(1..) => return Err(wrong_length()),
            Framing::Length(0) | Framing::UntilClose => {}
            Framing::Chunked => {
                let lines = trailers.into_iter().flatten();
                let passing = lines.filter(|(name, _)| self.declared.contains(name));
                let passing = passing.map(|(name, value)| (name.clone(), value.clone())).collect();
                out.extend_from_slice(b"0\r\n");
                fields::write(&passing, &Extensions::new(), out);
            }
        }
        Ok(())
    }
}

fn wrong_length() -> io::Error {
    io::Error::other("the body's length is not the one that was declared")
}
