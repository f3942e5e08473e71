//! An export of a running gateway's store. The gateway serves a snapshot on a local socket, whose
//! name comes from the data folder. Each end requires the other to be its own user, or root.

use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

use super::disk::Disk;
use super::layout::LOCK;
use super::now;
use crate::export::Exporter;
use crate::{Key, Record};

/// A snapshot keeps old files on the disk, so a reader that stalls is dropped.
const STALL: Duration = Duration::from_secs(60);

pub(super) fn listen(disk: &Arc<Disk>) -> io::Result<impl Future<Output = ()> + use<>> {
    let (listener, disk) = (UnixListener::bind(address(&disk.folder)?)?, Arc::downgrade(disk));
    Ok(async move {
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    let disk = disk.clone();
                    tokio::task::spawn_blocking(move || {
                        if let Err(error) = serve(socket, &disk) {
                            tracing::warn!(error = format!("{error:#}"), "an export was cut short");
                        }
                    });
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    })
}

/// The text of an export, from the gateway that has the folder.
pub(crate) async fn fetch(folder: &Path) -> anyhow::Result<std::os::unix::net::UnixStream> {
    let socket = UnixStream::connect(address(folder)?).await?;
    blocking(socket, folder.join(LOCK).metadata()?.uid())
}

fn serve(socket: UnixStream, disk: &Weak<Disk>) -> anyhow::Result<()> {
    let socket = blocking(socket, rustix::process::geteuid().as_raw())?;
    let Some(disk) = disk.upgrade() else { return Ok(()) };
    let (tables, now) = (disk.tables()?, now());
    let mut exporter = Exporter::new(BufWriter::new(socket))?;
    tables.records.list_all(|pairs| {
        for pair in pairs {
            let (key, value) = pair?;
            let record = Record::decode(value)?;
            if record.is_live(now) {
                exporter.add(Key(key), &record)?;
            }
        }
        anyhow::Ok(())
    })?;
    Ok(exporter.finish().map(drop)?)
}

/// In Linux's abstract namespace, so that it leaves no file behind.
fn address(folder: &Path) -> io::Result<String> {
    let lock = folder.join(LOCK).metadata()?;
    Ok(format!("\0ordergate-{}-{}", lock.dev(), lock.ino()))
}

fn blocking(socket: UnixStream, user: u32) -> anyhow::Result<std::os::unix::net::UnixStream> {
    anyhow::ensure!(
        [user, 0].contains(&socket.peer_cred()?.uid()),
        "the other end is another user's"
    );
    let socket = socket.into_std()?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(STALL))?;
    socket.set_write_timeout(Some(STALL))?;
    Ok(socket)
}
