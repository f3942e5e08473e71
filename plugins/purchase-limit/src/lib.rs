//! Lets each caller buy at most `limit` of each `sku` in a `window`.

use ordergate_sdk::{Error, Request, Result, Span, Verdict, plugin, storage};
use serde::Deserialize;

/// As many reservations as one request may make.
const MAX_ITEMS: usize = 256;
/// The longest key that storage takes.
const MAX_KEY: usize = 1024;

#[derive(Deserialize)]
struct Config {
    limit: u64,
    window: Span,
    /// These name the body's fields; by default each has its own name. `sku` and `qty` are in each item.
    items: Option<String>,
    sku: Option<String>,
    qty: Option<String>,
}

#[plugin]
fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let Config { limit, window, .. } = *config;
    let Some(caller) = request.caller() else {
        return Ok(Verdict::deny(401, "unauthenticated", "Sign in to buy this."));
    };
    let items = request.fields()?.get(config.items.as_deref().unwrap_or("items"))?.items()?;
    // The client's faults are refusals: as failures, `on_error = "allow"` would let them through.
    if items.len() > MAX_ITEMS {
        return Err(Error::bad_request(format!("Send at most {MAX_ITEMS} items.")));
    }
    for item in items {
        let sku = item.get(config.sku.as_deref().unwrap_or("sku"))?.text()?;
        let qty = item.get(config.qty.as_deref().unwrap_or("qty"))?.whole()?;
        // The length keeps one caller's keys apart from another's, whatever their names contain.
        let key = format!("{}:{caller}:{sku}", caller.len());
        if key.len() > MAX_KEY {
            return Err(Error::bad_request("A sku, or the caller's name, is too long."));
        }
        // On a denial the gateway gives back what the earlier items reserved.
        if qty > limit || !storage::reserve(&key, qty, limit, window.0)? {
            let detail = format!("Each customer may buy {limit} of {sku} for now. Order fewer.");
            return Ok(Verdict::deny(422, "purchase-limit", detail));
        }
    }
    Ok(Verdict::allow())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ordergate_sdk::testing::{Host, json};

    use super::*;

    fn host() -> Host {
        Host::new().with_storage().with_config(json!({ "limit": 3, "window": "1h" }))
    }

    /// The status of the refusal, if any.
    fn buy(host: &Host, caller: &str, items: &[(&str, i64)]) -> Option<u16> {
        let items: Vec<_> =
            items.iter().map(|(sku, qty)| json!({ "sku": sku, "qty": qty })).collect();
        let order = Request::post("/orders").with_json(json!({ "items": items }));
        host.run(check, &order.with_caller(caller, &[])).unwrap().status()
    }

    #[test]
    fn purchases_add_up_until_the_window_ends() {
        let host = host();
        assert_eq!(buy(&host, "ada", &[("A", 2)]), None);
        assert_eq!(buy(&host, "ada", &[("A", 2)]), Some(422));
        assert_eq!(buy(&host, "ada", &[("A", 1)]), None);
        host.advance(Duration::from_secs(3600));
        assert_eq!(buy(&host, "ada", &[("A", 3)]), None);
    }

    #[test]
    fn each_caller_and_sku_has_its_own_count() {
        let host = host();
        for (caller, sku) in [("a", "b:c"), ("a:b", "c"), ("a", "c")] {
            assert_eq!(buy(&host, caller, &[(sku, 3)]), None);
        }
    }

    #[test]
    fn lines_of_one_sku_add_up_and_a_refused_order_keeps_nothing() {
        let host = host();
        assert_eq!(buy(&host, "ada", &[("B", 3), ("A", 2), ("A", 2)]), Some(422));
        assert_eq!(buy(&host, "ada", &[("B", 3), ("A", 3)]), None);
    }

    #[test]
    fn orders_that_storage_would_not_take_are_bad_requests() {
        let host = host();
        assert_eq!(buy(&host, "ada", &[("A", -1)]), Some(400));
        assert_eq!(buy(&host, "ada", &[(&"A".repeat(MAX_KEY), 1)]), Some(400));
        assert_eq!(buy(&host, "ada", &[("A", 0); MAX_ITEMS + 1]), Some(400));
    }

    #[test]
    fn the_config_names_the_fields_and_numbers_may_be_text() {
        let config =
            json!({ "limit": 3, "window": "1h", "items": "lines", "sku": "id", "qty": "n" });
        let host = Host::new().with_storage().with_config(config);
        let buy = |id, n| {
            let order = Request::post("/").with_json(json!({ "lines": [{ "id": id, "n": n }] }));
            host.run(check, &order.with_caller("ada", &[])).unwrap().status()
        };
        assert_eq!(buy(json!(7), json!("2")), None);
        assert_eq!(buy(json!("7"), json!(2.0)), Some(422));
        assert_eq!(buy(json!(8), json!(0.5)), Some(400));
    }

    #[test]
    fn a_request_with_no_caller_is_refused() {
        assert_eq!(host().run(check, &Request::post("/orders")).unwrap().status(), Some(401));
    }
}
