//! A socket to a backend, with the two things that hyper can't do on it: write a raw query, and read
//! the answer of a backend that has refused an upload and closed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use parking_lot::Mutex;
use room::Seat;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::request::RawQuery;

/// hyper doubles a connection's buffer whenever a read fills it. This stops that at 64 KiB.
const MAX_READ: usize = 60 << 10;

/// Holds write errors back until reading has ended, which on a broken connection it soon does.
pub(super) struct Wire<S> {
    socket: S,
    has_ended: bool,
    next_line: NextLine,
    _file: Seat,
}

/// The bytes to write in place of as many of hyper's: a request's line, with its query as it came.
#[derive(Clone, Default)]
pub(super) struct NextLine(Arc<Mutex<Vec<u8>>>);

impl NextLine {
    pub(super) fn prepare<B>(&self, request: &http::Request<B>) {
        if let Some(RawQuery(query)) = request.extensions().get() {
            *self.0.lock() =
                format!("{} {}?{query}", request.method(), request.uri().path()).into();
        }
    }
}

impl<S> Wire<S> {
    pub(super) fn new(socket: S, next_line: NextLine, file: Seat) -> Self {
        Self { socket, has_ended: false, next_line, _file: file }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Wire<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = if room > MAX_READ {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(MAX_READ));
            let result = ready!(Pin::new(&mut self.socket).poll_read(cx, &mut part));
            let length = part.filled().len();
            buffer.advance(length);
            result
        } else {
            ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))
        };
        self.has_ended = buffer.remaining() == room;
        Poll::Ready(result)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Wire<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, has_ended, next_line, .. } = &mut *self;
        let mut line = next_line.0.lock();
        let bytes = if line.is_empty() { bytes } else { &line[..line.len().min(bytes.len())] };
        let length = match ready!(Pin::new(socket).poll_write(cx, bytes)) {
            // Dropped as if written, so that nothing waits on the writing side.
            Err(_) if !*has_ended => bytes.len(),
            result => result?,
        };
        let replaced = length.min(line.len());
        line.drain(..replaced);
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
