//! Locks, state machines, versions, jobs and asynchronous answers.

mod backlog;
mod jobs;
mod locks;
mod lookup;
mod machines;
mod outbox;
mod respond_async;
pub(crate) mod shop;
mod timers;
