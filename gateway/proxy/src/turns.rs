//! Doing one kind of work for many requests in a row.

use std::future::poll_fn;
use std::task::{Poll, Waker};

/// Lets the tasks that are ready run first. It comes between the steps of a request, so that a busy gateway
/// reads many requests, checks them all, and then sends them all. Each kind of work finds its code in the
/// processor's cache, and the far end is woken once for the lot. On an idle gateway nothing is waited for.
///
/// tokio's `yield_now` would also make a system call.
pub fn let_others_go() -> impl Future<Output = ()> {
    pause(Waker::wake_by_ref)
}

/// Ends when the task is next woken, by anything.
pub(crate) fn rest() -> impl Future<Output = ()> {
    pause(|_| {})
}

fn pause(first: impl Fn(&Waker)) -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        first(cx.waker());
        Poll::Pending
    })
}
