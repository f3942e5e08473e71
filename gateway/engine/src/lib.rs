//! What happens to a request between its arrival and its response, and the work that it leaves
//! behind. `pipeline.rs` is the place to start reading.
//!
//! Imports point one way, in the order of this list.

#[cfg(test)]
mod formats;
#[cfg(test)]
mod simulation;

pub mod pipeline;

pub mod history;

pub mod jobs;

pub mod guards;

mod stage;

pub mod requests;

pub mod verify;

mod settlement;

mod frozen;

mod backoff;
pub mod call;
pub mod challenges;
mod chance;
pub mod continuity;
mod deadline;
mod judgement;
mod origin;
pub mod workload;
