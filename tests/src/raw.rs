//! Both ends of a connection as bytes, for what an HTTP library would hide or correct.

use std::net::SocketAddr;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::net::Port;
use crate::wait::within;

/// A backend whose connections the test accepts and drives by itself.
pub struct RawBackend(TcpListener);

impl RawBackend {
    pub fn start() -> Self {
        Self(Port::reserve().listen())
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    pub async fn accept(&self) -> Wire {
        Wire::new(within("a connection", self.0.accept()).await.unwrap().0)
    }
}

pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).await.unwrap())
    }

    fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self(BufReader::new(stream))
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.unwrap();
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        within("the peer to read", self.0.write_all(bytes.as_ref())).await
    }

    /// Reads a request or response up to its blank line.
    pub async fn head(&mut self) -> Message {
        Message { head: self.read_through("\r\n\r\n").await, body: Vec::new() }
    }

    /// Reads a head, and the body that its length or chunks announce.
    pub async fn message(&mut self) -> Message {
        let mut message = self.head().await;
        if let Some(length) = message.header("content-length") {
            message.body = self.read(length.parse().unwrap()).await;
        } else if message.header("transfer-encoding").is_some() {
            while let Some(chunk) = self.chunk().await {
                message.body.extend(chunk);
            }
        }
        message
    }

    /// Reads one piece of a chunked body; `None` at its end.
    pub async fn chunk(&mut self) -> Option<Vec<u8>> {
        let size = usize::from_str_radix(self.read_through("\r\n").await.trim(), 16).unwrap();
        let chunk = self.read(size).await;
        self.read_through("\r\n").await;
        (size > 0).then_some(chunk)
    }

    pub async fn read(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        within(&format!("{length} bytes"), self.0.read_exact(&mut bytes)).await.unwrap();
        bytes
    }

    /// Reads until the peer closes or resets the connection.
    pub async fn rest(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = within("the connection to close", self.0.read_to_end(&mut bytes)).await;
        bytes
    }

    /// Closes this end, and waits until the peer has noticed and closed its own.
    pub async fn close(mut self) {
        self.0.shutdown().await.unwrap();
        self.rest().await;
    }

    async fn read_through(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            let read = within("a line", self.0.read_until(b'\n', &mut bytes)).await;
            assert!(read.is_ok_and(|length| length > 0), "closed after {}", bytes.escape_ascii());
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[derive(Debug)]
pub struct Message {
    /// The first line and the headers, exactly as they came.
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    pub fn first_line(&self) -> &str {
        self.head.lines().next().unwrap()
    }

    pub fn status(&self) -> u16 {
        self.first_line().split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Whether the head has this line, letter for letter.
    pub fn has_line(&self, line: &str) -> bool {
        self.head.lines().any(|known| known == line)
    }

    /// The value of each line with this name, in any case.
    pub fn headers(&self, name: &str) -> Vec<&str> {
        let fields = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        fields.filter(|field| field.0.eq_ignore_ascii_case(name)).map(|f| f.1.trim()).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).first().copied()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}
