//! A client's socket: it counts as open, reports its traffic, and closes gently.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use room::Seat;
use telemetry::METRICS;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::activity::Activity;

/// Closing waits for the client to be quiet for this long, but no longer in all than `LINGER`.
const QUIET: Duration = Duration::from_millis(200);
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Socket {
    pub stream: TcpStream,
    _file: Seat,
    activity: Activity,
    /// While closing: the wait for quiet, and when to give up on it.
    lingering: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, _file: Seat, activity: Activity) -> Self {
        METRICS.connections.inc();
        Self { stream, _file, activity, lingering: None }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        METRICS.connections.dec();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.activity.has_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))?;
        self.activity.has_written();
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// Closing with bytes unread would reset the connection, and a client that is still sending its
    /// body would lose the refusal that explains why.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { stream, lingering, .. } = &mut *self;
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let (quiet, limit) =
            lingering.get_or_insert_with(|| (Box::pin(sleep(QUIET)), Instant::now() + LINGER));
        let mut scrap = [0; 8 << 10];
        while Instant::now() < *limit {
            let mut buffer = ReadBuf::new(&mut scrap);
            match Pin::new(&mut *stream).poll_read(cx, &mut buffer) {
                Poll::Pending => return quiet.as_mut().poll(cx).map(Ok),
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                    quiet.as_mut().reset(Instant::now() + QUIET)
                }
                Poll::Ready(_) => break,
            }
        }
        Poll::Ready(Ok(()))
    }
}
