//! Ports that stay a test's own, and the accept loop of its servers.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

/// A port that no other test can be given, and that refuses connections until someone listens.
///
/// The socket is bound but never listens, so a server that sets `SO_REUSEADDR` can come and go.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        Self::at((Ipv4Addr::LOCALHOST, 0).into())
    }

    pub fn at(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn number(&self) -> u16 {
        self.address().port()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub(crate) fn listen(&self) -> TcpListener {
        Self::at(self.address()).0.listen(4096).unwrap()
    }
}

/// Runs a task for each connection. Dropping it closes the listener and every connection.
pub(crate) struct Acceptor(JoinHandle<()>);

impl Acceptor {
    pub(crate) fn start<F>(port: &Port, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = port.listen();
        Self(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                let _ = stream.set_nodelay(true);
                connections.spawn(serve(stream));
                while connections.try_join_next().is_some() {}
            }
        }))
    }

    /// Returns once the port refuses connections.
    pub(crate) async fn stop(mut self) {
        self.0.abort();
        let _ = (&mut self.0).await;
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.0.abort();
    }
}
