//! The PROXY protocol, with which a load balancer that passes bytes on names its client.

use std::net::SocketAddr;

use anyhow::{anyhow, ensure};
use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// Every header is at least this long, and one of version 1 at most this.
const SHORTEST: usize = 15;
const LONGEST_LINE: usize = 107;

/// Reads the header, and not a byte more. It names nobody for the balancer's own health check.
pub(super) async fn client(socket: &mut TcpStream) -> anyhow::Result<Option<SocketAddr>> {
    let mut header = vec![0; SHORTEST];
    socket.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        header.push(socket.read_u8().await?);
        let start = header.len();
        header.resize(start + usize::from(u16::from_be_bytes([header[14], header[15]])), 0);
        socket.read_exact(&mut header[start..]).await?;
        let parsed = v2::Header::try_from(&header[..])?;
        return Ok(match parsed.addresses {
            _ if parsed.command == v2::Command::Local => None,
            v2::Addresses::IPv4(it) => Some((it.source_address, it.source_port).into()),
            v2::Addresses::IPv6(it) => Some((it.source_address, it.source_port).into()),
            v2::Addresses::Unix(_) | v2::Addresses::Unspecified => None,
        });
    }
    ensure!(header.starts_with(b"PROXY "), "it sent none");
    let mut ahead = [0; LONGEST_LINE - SHORTEST];
    while !header.ends_with(b"\n") {
        let room = &mut ahead[..LONGEST_LINE - header.len()];
        let length = socket.peek(room).await?;
        ensure!(length > 0, "its line doesn't end");
        let length = room[..length].iter().position(|it| *it == b'\n').map_or(length, |at| at + 1);
        socket.read_exact(&mut room[..length]).await?;
        header.extend_from_slice(&room[..length]);
    }
    let parsed = v1::Header::try_from(&header[..]).map_err(|why| anyhow!("{why}"))?;
    Ok(match parsed.addresses {
        v1::Addresses::Tcp4(it) => Some((it.source_address, it.source_port).into()),
        v1::Addresses::Tcp6(it) => Some((it.source_address, it.source_port).into()),
        v1::Addresses::Unknown => None,
    })
}
