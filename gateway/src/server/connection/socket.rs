//! A client's socket: it counts as open, reports its traffic, and closes gently.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use proxy::http1::{self, Socket};
use room::Seat;
use telemetry::METRICS;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{Instant, Sleep, sleep};

use super::activity::Activity;

/// Closing waits for the client to be quiet for this long, but no longer in all than `LINGER`.
const QUIET: Duration = Duration::from_millis(200);
const LINGER: Duration = Duration::from_secs(5);

/// The connection counts as open for as long as this lives.
pub(super) struct Counted {
    _file: Seat,
    activity: Activity,
}

struct Reading {
    half: OwnedReadHalf,
    counted: Arc<Counted>,
}

struct Writing {
    /// It is taken only by `drop`.
    half: Option<OwnedWriteHalf>,
    counted: Arc<Counted>,
    /// While closing: the wait for quiet, and when to give up on it.
    lingering: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Counted {
    pub(super) fn new(_file: Seat, activity: Activity) -> Self {
        METRICS.connections.inc();
        Self { _file, activity }
    }

    pub(super) fn socket(self, stream: TcpStream) -> Socket {
        let ((reading, writing), counted) = (stream.into_split(), Arc::new(self));
        let reading = Reading { half: reading, counted: counted.clone() };
        http1::socket((reading, Writing { half: Some(writing), counted, lingering: None }))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        METRICS.connections.dec();
    }
}

impl AsyncRead for Reading {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.half).poll_read(cx, buffer))?;
        self.counted.activity.has_read();
        Poll::Ready(Ok(()))
    }
}

/// Only `poll_shutdown` may say that all is sent. tokio's half would say so when it is dropped.
impl Drop for Writing {
    fn drop(&mut self) {
        self.half.take().into_iter().for_each(OwnedWriteHalf::forget);
    }
}

impl AsyncWrite for Writing {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let length = ready!(pinned(&mut self.half).poll_write(cx, bytes))?;
        self.counted.activity.has_written();
        Poll::Ready(Ok(length))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        pinned(&mut self.half).poll_flush(cx)
    }

    /// Closing with bytes unread would reset the connection, and a client that is still sending its
    /// body would lose the refusal that explains why.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let Self { half, lingering, .. } = &mut *self;
        if lingering.is_none() {
            ready!(pinned(half).poll_shutdown(cx))?;
        }
        let (quiet, limit) =
            lingering.get_or_insert_with(|| (Box::pin(sleep(QUIET)), Instant::now() + LINGER));
        let (stream, mut scrap) = (OwnedWriteHalf::as_ref(pinned(half).get_mut()), [0; 8 << 10]);
        while Instant::now() < *limit {
            let Poll::Ready(readable) = stream.poll_read_ready(cx) else {
                return quiet.as_mut().poll(cx).map(Ok);
            };
            match readable.and_then(|()| stream.try_read(&mut scrap)) {
                Ok(1..) => quiet.as_mut().reset(Instant::now() + QUIET),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => break,
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn pinned(half: &mut Option<OwnedWriteHalf>) -> Pin<&mut OwnedWriteHalf> {
    Pin::new(half.as_mut().expect("it is there until it is dropped"))
}
