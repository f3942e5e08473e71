//! Requests, their bodies and values, and the upstreams that they go to. It knows nothing of
//! guards or of the store.

mod charset;
mod escape;
pub mod http1;
pub mod problem;
pub mod request;
pub mod turns;
pub mod upstream;
