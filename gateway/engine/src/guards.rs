//! The checks before forwarding. Each is a `Stage`, and what it takes is `Held` until settling.

pub(crate) mod addresses;
pub mod auth;
pub(crate) mod body;
pub(crate) mod caller;
pub(crate) mod forms;
pub mod idempotency;
pub(crate) mod limits;
pub(crate) mod locks;
pub mod machines;
pub(crate) mod plugins;
pub mod quotas;
pub(crate) mod recording;
pub(crate) mod rules;
pub(crate) mod spent;
pub(crate) mod tokens;
pub mod verifying;
