//! Writing the short messages of many connections in a row.
//!
//! Once such a message is written, its task has nothing to do until the far end sends something. So the
//! task leaves the writing to a batch, and needs no turn of its own for it.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::task::coop::unconstrained;

use super::wire::{Reader, SMALL, Writer};
use crate::turns::{let_others_go, rest};

/// A writer with a message in its buffer, until its task takes it back.
struct Parcel {
    writer: Mutex<Option<Writer>>,
    owner: Waker,
}

/// `None` once its writing has begun.
type Batch = Mutex<Option<Vec<Arc<Parcel>>>>;

thread_local!(static OPEN: RefCell<Weak<Batch>> = const { RefCell::new(Weak::new()) });

/// Has the buffer written with the next batch, and rests until there is something to read, the socket
/// needs attention, or anything else wakes the task. The caller must then flush what is left.
///
/// If the message is long, or the far end has spoken already, it writes nothing and returns at once.
pub(super) async fn write(writer: Writer, reader: &mut Reader) -> io::Result<Writer> {
    if writer.buffer.len() > SMALL || !reader.buffer.is_empty() {
        return Ok(writer);
    }
    let listen = poll_fn(|cx| Poll::Ready((reader.poll_fill(cx), cx.waker().clone())));
    let (heard, owner) = listen.await;
    if heard?.is_ready() {
        return Ok(writer);
    }
    let parcel = Arc::new(Parcel { writer: Some(writer).into(), owner });
    join(parcel.clone());
    rest().await;
    Ok(parcel.writer.lock().take().expect("only its own task takes it"))
}

fn join(parcel: Arc<Parcel>) {
    OPEN.with_borrow_mut(|open| {
        if let Some(batch) = open.upgrade()
            && let Some(parcels) = &mut *batch.lock()
        {
            return parcels.push(parcel);
        }
        let batch = Arc::new(Mutex::new(Some(vec![parcel])));
        *open = Arc::downgrade(&batch);
        // With tokio's budget, a large batch would be handed back to its tasks half written.
        tokio::spawn(unconstrained(write_all(batch)));
    });
}

async fn write_all(batch: Arc<Batch>) {
    // With several workers, a new task runs before those that were ready.
    let_others_go().await;
    let parcels = batch.lock().take();
    for parcel in parcels.into_iter().flatten() {
        let Some(writer) = &mut *parcel.writer.lock() else { continue };
        match writer.poll_flush(&mut Context::from_waker(&parcel.owner)) {
            Poll::Ready(Ok(())) => writer.slim(),
            Poll::Ready(Err(_)) => parcel.owner.wake_by_ref(),
            // The socket wakes the owner when it has room again.
            Poll::Pending => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::future::join_all;
    use tokio::io::{AsyncReadExt, DuplexStream, duplex};
    use tokio::task::JoinHandle;
    use tokio::time::timeout;

    use super::*;
    use crate::http1::{socket, wire};

    const LONG: Duration = Duration::from_secs(60);

    /// Gives the far end, which takes `room` bytes at a time and never speaks, and whether sending worked.
    fn send(message: String, room: usize) -> (DuplexStream, JoinHandle<bool>) {
        let (near, far) = duplex(room);
        let sending = tokio::spawn(async move {
            let (silent, _open) = duplex(1);
            let (mut reader, mut writer) = wire::split(socket((silent, near)));
            writer.buffer.extend(message.bytes());
            write(writer, &mut reader).await.unwrap().write(&[]).await.is_ok()
        });
        (far, sending)
    }

    #[tokio::test]
    async fn each_socket_gets_its_whole_message_however_little_room_it_has() {
        let one = async |number: usize| {
            let message = format!("this is message number {number}");
            let (mut far, _) = send(message.clone(), 1 + number % 40);
            let mut heard = vec![0; message.len()];
            far.read_exact(&mut heard).await.unwrap();
            assert_eq!(heard, message.as_bytes());
        };
        timeout(LONG, join_all((0..500).map(one))).await.unwrap();
    }

    #[tokio::test]
    async fn a_grown_buffer_is_given_up_without_waking_its_task() {
        let (near, _far) = duplex(64);
        let (_, mut writer) = wire::split(socket(tokio::io::split(near)));
        writer.buffer.reserve(2 * SMALL);
        let parcel = Arc::new(Parcel { writer: Some(writer).into(), owner: Waker::noop().clone() });
        write_all(Arc::new(Some(vec![parcel.clone()]).into())).await;
        assert_eq!(parcel.writer.lock().take().unwrap().buffer.capacity(), 0);
    }

    #[tokio::test]
    async fn a_write_that_fails_wakes_its_task() {
        let (far, sending) = send("tea".into(), 64);
        drop(far);
        assert!(!timeout(LONG, sending).await.unwrap().unwrap());
    }
}
