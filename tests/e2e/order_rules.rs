//! Locks, state machines, versions, jobs and asynchronous answers.

mod backlog;
mod character_sets;
mod first_versions;
mod jobs;
mod locks;
mod lookup;
mod machines;
mod notices;
mod outbox;
mod poll_limits;
mod respond_async;
pub(crate) mod shop;
mod takeovers;
mod timers;
mod unknown_reservations;
mod upkeep;
