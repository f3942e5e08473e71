//! End-to-end tests: the real binary, real Redis and real `.wasm` files.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod business;
mod front_door;
mod legacy;
mod main_path;
mod operations;
mod order_rules;
mod overload;
mod plugins;
mod shops;
mod stores;
mod verify;
