//! Rules, quotas, signed webhooks, plugins that see answers, and `ordergate test`.

mod answers;
mod quotas;
mod rules;
mod scenarios;
mod signatures;

use ordergate_tests::Backend;

use crate::order_rules::shop::{merge, upstream};

/// The route `order`, at `/orders`, with these pieces merged in.
fn config(backend: &Backend, pieces: &[&str]) -> String {
    let route = "routes.order = { path = '/orders', upstream = 'shop' }";
    merge(&[&[&upstream("shop", backend), route], pieces].concat())
}
