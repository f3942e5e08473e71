//! The two halves of a socket, each with its buffer.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Join};

/// The size of a buffer between messages, and the most that one read asks for.
pub(super) const SMALL: usize = 8 << 10;
const LARGE: usize = 64 << 10;

/// A connection in two halves, since one task may read it while another writes.
pub type Socket = Join<ReadHalf, WriteHalf>;
type ReadHalf = Box<dyn AsyncRead + Send + Sync + Unpin>;
type WriteHalf = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub(crate) struct Reader {
    socket: ReadHalf,
    pub(super) buffer: BytesMut,
    /// How much the next read asks for. It doubles whenever a read fills the buffer.
    appetite: usize,
}

pub(crate) struct Writer {
    socket: WriteHalf,
    pub(super) buffer: Vec<u8>,
    written: usize,
}

/// The halves of a TCP stream need no lock between them. Those of `tokio::io::split` have one.
pub fn socket<R, W>((reading, writing): (R, W)) -> Socket
where
    R: AsyncRead + Send + Sync + Unpin + 'static,
    W: AsyncWrite + Send + Sync + Unpin + 'static,
{
    tokio::io::join(Box::new(reading), Box::new(writing))
}

pub(super) fn split(socket: Socket) -> (Reader, Writer) {
    let (reading, writing) = socket.into_inner();
    let reader = Reader { socket: reading, buffer: BytesMut::new(), appetite: SMALL };
    (reader, Writer { socket: writing, buffer: Vec::new(), written: 0 })
}

impl Reader {
    /// Adds to the buffer, and says whether there was more to read.
    pub(super) fn poll_fill(&mut self, cx: &mut Context) -> Poll<io::Result<bool>> {
        // Going back to its start keeps the same bytes in the processor's cache.
        let is_rewound = self.buffer.is_empty() && self.buffer.try_reclaim(self.appetite);
        if !is_rewound && self.buffer.capacity() - self.buffer.len() < self.appetite / 2 {
            self.buffer.reserve(self.appetite);
        }
        let length = ready!(pin!(self.socket.read_buf(&mut self.buffer)).poll(cx))?;
        if self.buffer.len() == self.buffer.capacity() {
            self.appetite = LARGE.min(self.appetite * 2);
        }
        Poll::Ready(Ok(length > 0))
    }

    /// Whatever comes next. It is empty at the end.
    pub(crate) async fn read(&mut self) -> io::Result<Bytes> {
        if self.buffer.is_empty() {
            poll_fn(|cx| self.poll_fill(cx)).await?;
        }
        Ok(self.buffer.split().freeze())
    }

    /// Lets go of a buffer that a large message has grown.
    pub(super) fn slim(&mut self) {
        if self.appetite > SMALL && self.buffer.is_empty() {
            (self.buffer, self.appetite) = (BytesMut::new(), SMALL);
        }
    }
}

impl Writer {
    pub(super) fn poll_flush(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.buffer[self.written..] {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.written += length,
            }
        }
        self.buffer.clear();
        self.written = 0;
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// Writes what is left in the buffer, and tells the other end that no more will come.
    pub(crate) async fn close(&mut self) -> io::Result<()> {
        self.write(&[]).await?;
        self.socket.shutdown().await
    }

    /// Lets go of a buffer that a large message has grown.
    pub(super) fn slim(&mut self) {
        if self.buffer.capacity() > SMALL {
            self.buffer = Vec::new();
        }
    }
}
