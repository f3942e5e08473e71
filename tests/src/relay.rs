//! A TCP relay that fails on command, to put between a gateway and Redis or a backend.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;

use crate::net::{Acceptor, Port};

pub struct Relay {
    port: Port,
    faults: Arc<Faults>,
    _acceptor: Acceptor,
}

#[derive(Default)]
struct Faults {
    mode: watch::Sender<Mode>,
    cuts: watch::Sender<()>,
    lost: AtomicUsize,
    /// In milliseconds.
    delay: AtomicUsize,
}

#[derive(Clone, Default, PartialEq)]
enum Mode {
    #[default]
    Pass,
    Cut,
    Freeze,
    DropReplies,
    /// And then the next mode.
    LoseReplyTo(Vec<u8>, Box<Mode>),
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        let (port, faults) = (Port::reserve(), Arc::<Faults>::default());
        let shared = faults.clone();
        let _acceptor = Acceptor::start(&port, move |client| {
            let faults = shared.clone();
            async move { drop(faults.relay(client, server).await) }
        });
        Self { port, faults, _acceptor }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.faults.mode.send_replace(Mode::Cut);
        self.faults.cuts.send_replace(());
    }

    /// Accepts connections but moves no bytes. They are delivered after [`Self::restore`].
    pub fn freeze(&self) {
        self.faults.mode.send_replace(Mode::Freeze);
    }

    /// Delivers requests. A connection that gets a reply loses it, and stays silent for good.
    pub fn drop_replies(&self) {
        self.faults.mode.send_replace(Mode::DropReplies);
    }

    /// Delivers the next request that holds these bytes, and closes in place of its reply. Once.
    pub fn lose_reply_to(&self, bytes: impl Into<Vec<u8>>) {
        self.faults.mode.send_replace(Mode::LoseReplyTo(bytes.into(), Mode::Pass.into()));
    }

    /// The same, but no new connection gets through afterwards.
    pub fn cut_after(&self, bytes: impl Into<Vec<u8>>) {
        self.faults.mode.send_replace(Mode::LoseReplyTo(bytes.into(), Mode::Cut.into()));
    }

    /// From now on, bytes take so long in each direction.
    pub fn delay(&self, millis: usize) {
        self.faults.delay.store(millis, Ordering::SeqCst);
    }

    pub fn restore(&self) {
        self.faults.mode.send_replace(Mode::Pass);
    }

    /// How many replies have been lost.
    pub fn lost(&self) -> usize {
        self.faults.lost.load(Ordering::SeqCst)
    }
}

impl Faults {
    async fn relay(&self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let mut cuts = self.cuts.subscribe();
        if *self.mode.borrow() == Mode::Cut {
            return Ok(());
        }
        let mut server = TcpStream::connect(server).await?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let doomed = watch::Sender::new(false);
        tokio::select! {
            _ = cuts.changed() => Ok(()),
            ended = self.requests(from_client, to_server, &doomed) => ended,
            ended = self.replies(from_server, to_client, &doomed) => ended,
        }
    }

    async fn requests(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        doomed: &watch::Sender<bool>,
    ) -> io::Result<()> {
        loop {
            let bytes = self.next(&mut from).await?;
            if let Mode::LoseReplyTo(wanted, next) = self.current()
                && bytes.windows(wanted.len()).any(|window| window == wanted)
            {
                self.mode.send_replace(*next);
                doomed.send_replace(true);
            }
            to.write_all(&bytes).await?;
        }
    }

    async fn replies(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        doomed: &watch::Sender<bool>,
    ) -> io::Result<()> {
        loop {
            let bytes = self.next(&mut from).await?;
            if *doomed.borrow() {
                self.lost.fetch_add(1, Ordering::SeqCst);
                return Ok(());
            }
            if self.current() == Mode::DropReplies {
                self.lost.fetch_add(1, Ordering::SeqCst);
                // TCP leaves no gaps: later replies would be taken for the lost one.
                return tokio::io::copy(&mut from, &mut tokio::io::sink()).await.map(drop);
            }
            to.write_all(&bytes).await?;
        }
    }

    async fn next(&self, from: &mut ReadHalf<'_>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(64 << 10);
        let length = from.read_buf(&mut bytes).await?;
        if let millis @ 1.. = self.delay.load(Ordering::SeqCst) {
            tokio::time::sleep(std::time::Duration::from_millis(millis as u64)).await;
        }
        let _ = self.mode.subscribe().wait_for(|mode| *mode != Mode::Freeze).await;
        if length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
    }

    fn current(&self) -> Mode {
        self.mode.borrow().clone()
    }
}
