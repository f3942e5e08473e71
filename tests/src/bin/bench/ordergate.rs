//! The gateway under measurement, and the pieces of its configs. They have no `[table]` headers, so
//! they join in any order.

use ordergate_tests::{Gateway, Setup, plugin, target};

use crate::rig::{Rig, tools};
use crate::system::{self, PROXY_CORE};

pub(crate) const ONE_QUIET_WORKER: &str = "server = { workers = 1, access_log = false }\n";

/// Starts a gateway on the proxy's core, with the rig's backend as its upstream `shop`.
pub(crate) async fn start(rig: &Rig, config: &str) -> Gateway {
    let config = format!("upstreams.shop.servers = [\"http://{}\"]\n{config}", rig.backend());
    let gateway = Setup::new(&config).binary(&rig.binary).start().await;
    system::pin(gateway.process().id(), PROXY_CORE).await;
    gateway
}

/// The route `/NAME`.
pub(crate) fn route(name: &str, settings: &str) -> String {
    format!("routes.{name} = {{ path = \"/{name}\", upstream = \"shop\", {settings} }}\n")
}

pub(crate) fn embedded_store(rig: &Rig) -> String {
    format!("store.path = {:?}\n", rig.path(&format!("data-{}", rand::random::<u32>())))
}

/// The plugin `order-total`.
pub(crate) fn rule(instance: &str) -> String {
    let path = plugin("order-total");
    format!(
        "plugins.order-total = {{ path = {path:?}, instance = {instance:?}, config.max_total = 500000 }}\n"
    )
}

/// `/orders` behind a limit that is never reached, a key, and the rule in a fresh instance.
pub(crate) fn guarded_orders() -> String {
    let guards = r#"limits = ["wide"], idempotency = {}, plugins = ["order-total"]"#;
    format!("limits.wide.rate = \"1000000/s\"\n{}{}", rule("fresh"), route("orders", guards))
}

/// `/orders` behind the same rule in CEL.
pub(crate) fn orders_in_cel() -> String {
    let require = "sum(json.items.map(i, i.qty * i.price)) == json.total && json.total <= 500000";
    format!(
        "rules.order-total.require = {require:?}\n{}",
        route("orders", r#"rules = "order-total""#)
    )
}

/// The same in JavaScript, as `make bench` has built it.
pub(crate) fn orders_in_javascript() -> String {
    let path = target().join("bench/order-total/order-total.wasm");
    let table = format!("path = {path:?}, instance = \"reused\", config.max_total = 500000");
    format!(
        "plugins.order-total = {{ {table} }}\n{}",
        route("orders", r#"plugins = "order-total""#)
    )
}

/// The same in the very file that Envoy runs.
pub(crate) fn orders_in_filter() -> String {
    let path = tools().join("envoy_rule.wasm");
    format!("plugins.rule.path = {path:?}\n{}", route("orders", r#"plugins = "rule""#))
}
