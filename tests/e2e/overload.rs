//! Under overload every cap holds, live orders come first, and the gateway makes no unknowns of its
//! own. `make stress` runs the same cases at full size.

mod caps;
mod memory;
mod turns;
mod unknowns;

use ordergate_tests::{Gateway, eventually};

/// Waits until a gauge has a value that `wanted` accepts.
async fn gauge(gateway: &Gateway, name: &str, wanted: impl Fn(f64) -> bool) {
    let name = format!("ordergate_{name}");
    eventually(&name, async || wanted(gateway.metric(&name, &[]).await).then_some(())).await;
}
