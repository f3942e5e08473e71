//! What tests need to drive the real binary: gateways, stores, backends, clients and faults.
//!
//! Everything listens on loopback, on a port of its own, and stops when it is dropped.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod answer;
mod backend;
pub mod envoy;
mod gate;
mod gateway;
mod jwt;
mod net;
mod paths;
mod process;
mod raw;
mod redis_server;
mod relay;
mod store;
mod tls;
pub mod topology;
mod wait;

pub use answer::{Answer, RequestExt, all_at_once, client};
pub use backend::{Backend, Received, Reply};
pub use gate::Gate;
pub use gateway::{Gateway, Setup};
pub use jwt::{JWT_SECRET, Signer, claims, jwt, unix_time};
pub use net::Port;
pub use paths::{binary, plugin, root, target};
pub use process::{Log, Output, Process, run};
pub use raw::{Message, RawBackend, Wire};
pub use redis_server::Redis;
pub use relay::Relay;
pub use rustix::process::Signal;
pub use store::Store;
pub use tls::{Authority, Identity};
pub use wait::{LONGEST_WAIT, eventually, until, within};
