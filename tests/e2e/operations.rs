//! What an operator does: reload, shut down, find and resolve, watch, and set up.

mod access;
mod admin_api;
mod browser;
mod bulk;
mod check_messages;
mod commands;
mod config_files;
mod console;
mod docs;
mod first_requests;
mod history;
mod incidents;
mod key_changes;
mod leases;
mod openapi;
mod reload;
mod set_up;
mod shutdown;
mod telemetry;
mod watch;
