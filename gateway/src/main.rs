//! ordergate: a reverse proxy for the front door of legacy order backends.
//!
//! This crate has the commands, the listeners and the admin API. What happens to a request is in
//! the engine, whose `pipeline.rs` is the place to start reading.

mod admin;
mod cli;
mod scenario;
mod server;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
