//! ordergate: a reverse proxy for the front door of legacy order backends.
//!
//! `pipeline.rs` is the place to start reading. Imports point one way, in the order of this list.

#[cfg(test)]
mod simulation;

mod cli;

mod server;

mod admin;

mod pipeline;

mod jobs;

mod guards;

mod plugins;

mod upstream;

mod request;
mod store;

mod problem;

mod config;

mod boxed;
mod chance;
mod telemetry;
mod template;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
