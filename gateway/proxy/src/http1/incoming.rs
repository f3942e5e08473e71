//! Reading a body from a connection.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use http::Version;
use httparse::Status;
use hyper::body::{Frame, SizeHint};

use super::fields;
use super::framing::Framing;
use super::heads::length_of_lines;
use super::wire::Reader;
use crate::request::{BodyError, NextFrame};

/// For the extensions of all the chunks of one body, and for the line that starts one chunk.
const EXTENSION_BYTES: usize = 16 << 10;
const TRAILER_BYTES: usize = 32 << 10;
const TRAILER_LINES: usize = 100;

pub(super) struct Incoming {
    next: Next,
    extension_bytes: usize,
    is_answer: bool,
}

/// What the connection must hold next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Rest(u64),
    Everything,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Nothing,
    /// After an error, nothing can be trusted.
    Unknown,
}

impl Incoming {
    pub(super) fn new(framing: Framing) -> Self {
        let next = match framing {
            Framing::Length(0) => Next::Nothing,
            Framing::Length(length) => Next::Rest(length),
            Framing::Chunked => Next::ChunkSize,
            Framing::UntilClose => Next::Everything,
        };
        Self { next, extension_bytes: 0, is_answer: false }
    }

    pub(super) fn answer(framing: Framing) -> Self {
        Self { is_answer: true, ..Self::new(framing) }
    }

    pub(super) fn is_over(&self) -> bool {
        self.next == Next::Nothing
    }

    pub(super) fn size_hint(&self) -> SizeHint {
        match self.next {
            Next::Rest(length) => SizeHint::with_exact(length),
            Next::Nothing => SizeHint::with_exact(0),
            _ => SizeHint::new(),
        }
    }

    pub(super) fn poll_frame(&mut self, reader: &mut Reader, cx: &mut Context) -> NextFrame {
        let frame = ready!(self.poll_next(reader, cx));
        // A length stays known, since it is what shows a client that the body is short.
        if frame.is_err() && !matches!(self.next, Next::Rest(_)) {
            self.next = Next::Unknown;
        }
        if self.is_over() {
            reader.slim();
        }
        Poll::Ready(frame.map_err(BodyError::from).transpose())
    }

    fn poll_next(
        &mut self,
        reader: &mut Reader,
        cx: &mut Context,
    ) -> Poll<io::Result<Option<Frame<Bytes>>>> {
        while !self.is_over() {
            let before = self.next;
            if let Some(frame) = self.step(&mut reader.buffer)? {
                return Poll::Ready(Ok(Some(frame)));
            }
            if self.next == before && !ready!(reader.poll_fill(cx))? {
                // Some backends close straight after the last chunk, which makes a body whole (RFC 9112,
                // section 8).
                let has_last_chunk = self.next == Next::Trailers && reader.buffer.is_empty();
                if self.next != Next::Everything && !(self.is_answer && has_last_chunk) {
                    return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
                }
                self.next = Next::Nothing;
            }
        }
        Poll::Ready(Ok(None))
    }

    /// Takes the next thing out of the buffer, if enough of it is there.
    fn step(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Frame<Bytes>>> {
        let malformed = || io::Error::other("the chunks are not valid HTTP");
        let mut data = |left: u64, more: fn(u64) -> Next, then: Next| {
            let length = left.min(buffer.len() as u64);
            let frame =
                (length > 0).then(|| Frame::data(buffer.split_to(length as usize).freeze()));
            (if length < left { more(left - length) } else { then }, frame)
        };
        let (next, frame) = match self.next {
            Next::Rest(left) => data(left, Next::Rest, Next::Nothing),
            Next::Chunk(left) => data(left, Next::Chunk, Next::ChunkEnd),
            Next::Everything => data(u64::MAX, |_| Next::Everything, Next::Everything),
            Next::ChunkSize => (self.chunk_size(buffer).ok_or_else(malformed)?, None),
            Next::ChunkEnd => match buffer.try_get_u16().map(u16::to_be_bytes) {
                Ok([b'\r', b'\n']) => (Next::ChunkSize, None),
                Ok(_) => return Err(malformed()),
                Err(_) => (Next::ChunkEnd, None),
            },
            Next::Trailers => trailers(buffer).ok_or_else(malformed)?,
            Next::Nothing | Next::Unknown => return Err(malformed()),
        };
        self.next = next;
        Ok(frame)
    }

    /// The line is cut at its first line feed, since readers disagree on one inside an extension.
    fn chunk_size(&mut self, buffer: &mut BytesMut) -> Option<Next> {
        let Some(end) = memchr::memchr(b'\n', buffer) else {
            return (buffer.len() <= EXTENSION_BYTES).then_some(Next::ChunkSize);
        };
        let line = &buffer[..=end];
        self.extension_bytes += line.iter().skip_while(|byte| **byte != b';').count();
        let is_fit =
            line[0].is_ascii_hexdigit() && self.extension_bytes.max(end) <= EXTENSION_BYTES;
        let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(line) else { return None };
        buffer.advance(end + 1);
        is_fit.then_some(if size == 0 { Next::Trailers } else { Next::Chunk(size) })
    }
}

fn trailers(buffer: &mut BytesMut) -> Option<(Next, Option<Frame<Bytes>>)> {
    let Some(length) = length_of_lines(buffer, TRAILER_BYTES, TRAILER_LINES).ok()? else {
        return Some((Next::Trailers, None));
    };
    let block = buffer.split_to(length);
    if !block.split_inclusive(|byte| *byte == b'\n').all(|line| line.ends_with(b"\r\n")) {
        return None;
    }
    if length == 2 {
        return Some((Next::Nothing, None));
    }
    let mut lines = [httparse::EMPTY_HEADER; TRAILER_LINES];
    let Ok(Status::Complete((_, lines))) = httparse::parse_headers(&block, &mut lines) else {
        return None;
    };
    Some((Next::Nothing, Some(Frame::trailers(fields::read(lines, Version::HTTP_11)?.0))))
}
