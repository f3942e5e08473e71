//! What an operator does: reload, shut down, find and resolve, watch, and set up.

mod access;
mod admin_api;
mod browser;
mod commands;
mod config_files;
mod dashboard;
mod docs;
mod incidents;
mod openapi;
mod reload;
mod set_up;
mod shutdown;
mod telemetry;
mod watch;
