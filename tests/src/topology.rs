//! Redis as it is deployed: with TLS and an ACL, with replicas, under Sentinel, and as a Cluster.
//!
//! Each has a `store` method that gives its `[store]` table, to which more lines can be added.
//! `REDIS_SERVER` names another program to run, such as `valkey-server`.

mod cluster;
mod replicated;
mod secured;
mod sentinel;
mod server;

pub use cluster::{Cluster, Resharding};
pub use replicated::Replicated;
pub use secured::Secured;
pub use sentinel::Sentinel;
pub use server::{PASSWORD, Server};
