//! Waiting for an answer: for how long, with what room, and after its client has left.

use std::pin::Pin;
use std::time::Duration;

use futures_util::future::poll_immediate;
use hyper::body::Body as _;
use room::memory::Shelf;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::bodies::Progress;
use crate::request::{Body, BodyError};
use crate::upstream::{Place, Terms};

/// An answer up to this long is read without waiting for room.
const SMALL: usize = 32 << 10;
/// One up to this long is not worth counting.
const TINY: usize = 4 << 10;

/// The time that the backend has left.
pub(super) struct Patience<'a> {
    deadline: Instant,
    timeout: Duration,
    /// While a body is on its way up, the wait for the answer has not begun.
    progress: Option<Progress>,
    late: Option<(&'a Notify, Duration)>,
}

impl<'a> Patience<'a> {
    pub(super) fn new(now: Instant, terms: &Terms<'a>, progress: Option<Progress>) -> Self {
        Self { deadline: now + terms.timeout, timeout: terms.timeout, progress, late: terms.late }
    }

    /// `None` once the time is up, `late` included.
    pub(super) async fn within<F: Future>(&mut self, mut step: Pin<&mut F>) -> Option<F::Output> {
        loop {
            if let Ok(output) = timeout_at(self.deadline, &mut step).await {
                return Some(output);
            }
            // An answer that has just been read has yet to be parsed.
            if let Some(output) = poll_immediate(&mut step).await {
                return Some(output);
            }
            let moved = self.progress.as_ref().map(|progress| progress.last() + self.timeout);
            self.deadline = match moved.filter(|moved| *moved > self.deadline) {
                Some(moved) => moved,
                None => {
                    let (overdue, late) = self.late.take()?;
                    overdue.notify_one();
                    self.deadline + late
                }
            };
        }
    }

    /// Reads a body until it ends or is longer than `keep`. A long one first waits unread for room,
    /// which is not the backend's time.
    pub(super) async fn keep(
        &mut self,
        body: &mut Body,
        keep: usize,
    ) -> Option<Result<(), BodyError>> {
        let declared = body.size_hint().exact().map(|length| length as usize);
        if body.whole().is_none() && declared.is_none_or(|length| length <= SMALL) {
            let start = body.fill(|in_hand| in_hand <= keep.min(SMALL));
            if let Err(error) = self.within(Box::pin(start).as_mut()).await? {
                return Some(Err(error));
            }
        }
        if let Some(length) = body.whole().map(|whole| whole.len()) {
            if length > TINY {
                body.map_read(|bytes| Shelf::at_once().hold(bytes));
            }
            return Some(Ok(()));
        }
        let began = Instant::now();
        let shelf = Box::pin(Shelf::for_length(declared.unwrap_or(keep).min(keep))).await;
        self.deadline += began.elapsed();
        let expected = declared.filter(|length| *length <= keep).unwrap_or(0);
        let filling = body.fill_expecting(expected, |in_hand| in_hand <= keep);
        let filled = self.within(Box::pin(filling).as_mut()).await;
        body.map_read(|bytes| shelf.hold(bytes));
        filled
    }
}

/// Awaits the head of an answer. If the caller stops waiting, the backend is still at work, so the
/// request keeps its `place` until the head comes, or until `until` and then for `late`.
pub(super) async fn hear_out<T: Send + 'static>(
    head: impl Future<Output = T> + Send + 'static,
    place: Place,
    (until, late): (Instant, Duration),
) -> Option<T> {
    let (mut caller, heard) = oneshot::channel();
    tokio::spawn(async move {
        let mut head = std::pin::pin!(head);
        tokio::select! {
            head = &mut head => drop(caller.send(head)),
            () = caller.closed() => {
                let _ = timeout(until.saturating_duration_since(Instant::now()) + late, head).await;
            }
        }
        drop(place);
    });
    heard.await.ok()
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;
    use crate::turns::let_others_go;

    #[tokio::test]
    async fn an_answer_that_is_in_hand_at_the_deadline_counts() {
        let (deadline, timeout) = (Instant::now() - Duration::from_secs(1), Duration::ZERO);
        let mut patience = Patience { deadline, timeout, progress: None, late: None };
        assert_eq!(patience.within(pin!(let_others_go())).await, Some(()));
        assert_eq!(patience.within(pin!(std::future::pending::<()>())).await, None);
    }
}
