//! A backend may refuse an upload and close at once. Its answer must still be read, although
//! writing the rest of the upload fails.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Holds write errors back until reading has ended, which on a broken connection it soon does.
pub(super) struct PatientReader<S> {
    socket: S,
    has_ended: bool,
}

impl<S> PatientReader<S> {
    pub(super) fn new(socket: S) -> Self {
        Self { socket, has_ended: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for PatientReader<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let result = ready!(Pin::new(&mut self.socket).poll_read(cx, buffer));
        self.has_ended = buffer.remaining() == room;
        Poll::Ready(result)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PatientReader<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match ready!(Pin::new(&mut self.socket).poll_write(cx, bytes)) {
            // Dropped as if written, so that nothing waits on the writing side.
            Err(_) if !self.has_ended => Poll::Ready(Ok(bytes.len())),
            result => Poll::Ready(result),
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
