//! Asks an inventory upstream about each `sku`, and refuses an order for more than it has.

use std::collections::BTreeMap;

use ordergate_sdk::http::Call;
use ordergate_sdk::{Decimal, Error, Request, Result, Verdict, plugin, url};
use serde::Deserialize;

/// Each is a call to the inventory.
const MAX_SKUS: usize = 100;

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    upstream: String,
    /// The sku is put after this.
    prefix: String,
    /// These name the body's fields. `sku` and `qty` are in each item.
    items: String,
    sku: String,
    qty: String,
    /// The field of the inventory's answer.
    available: String,
}

impl Default for Config {
    fn default() -> Self {
        let [items, sku, qty, available] = ["items", "sku", "qty", "available"].map(String::from);
        Self { upstream: "stock".into(), prefix: "/stock/".into(), items, sku, qty, available }
    }
}

#[plugin]
fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let mut wanted = BTreeMap::<_, Decimal>::new();
    for item in request.fields()?.get(&config.items)?.items()? {
        let (sku, qty) = (item.get(&config.sku)?.text()?, item.get(&config.qty)?.decimal()?);
        // In a path these would name something else, however they are escaped.
        if matches!(&*sku, "" | "." | "..") || sku.len() > 256 {
            return Err(Error::bad_request("A sku is empty, only dots, or too long."));
        }
        let sum = wanted.entry(sku).or_default();
        *sum = sum.saturating_add(qty);
    }
    if wanted.len() > MAX_SKUS {
        return Err(Error::bad_request(format!("Order at most {MAX_SKUS} different items.")));
    }
    for (sku, qty) in wanted {
        if qty > available(&sku, config)? {
            let detail = format!("There is not enough of {sku} in stock. Order fewer.");
            return Ok(Verdict::deny(422, "out-of-stock", detail));
        }
    }
    Ok(Verdict::allow())
}

fn available(sku: &str, config: &Config) -> Result<Decimal> {
    let Config { upstream, prefix, .. } = config;
    let reply = Call::get(format!("{prefix}{}", url::encode(sku))).send(upstream)?;
    match reply.status() {
        200 => {
            // An inventory that has oversold says less than none.
            let read = reply.fields().and_then(|stock| match stock.get(&config.available)? {
                field if field.text()?.starts_with('-') => Ok(Decimal::ZERO),
                field => field.decimal(),
            });
            read.map_err(|_| {
                Error::failure(format!("`{upstream}` gave no number as `{}`", config.available))
            })
        }
        404 => Ok(Decimal::ZERO),
        status => Err(Error::failure(format!("`{upstream}` answered {status}"))),
    }
}

#[cfg(test)]
mod tests {
    use ordergate_sdk::http::Reply;
    use ordergate_sdk::testing::{Host, json};

    use super::*;

    fn order(items: &[(&str, u64)]) -> Result<Option<u16>, String> {
        let host = Host::new().with_upstream("stock", |call| match call.path() {
            "/stock/A" | "/stock/a%2Fb%3F" => Some(Reply::new(200, r#"{ "available": 3 }"#)),
            "/stock/broken" => Some(Reply::new(500, "")),
            "/stock/silent" => None,
            _ => Some(Reply::new(404, "")),
        });
        let items: Vec<_> =
            items.iter().map(|(sku, qty)| json!({ "sku": sku, "qty": qty })).collect();
        let request = Request::post("/orders").with_json(json!({ "items": items }));
        host.run(check, &request).map(|verdict| verdict.status())
    }

    #[test]
    fn lines_of_one_sku_must_be_in_stock_together() {
        assert_eq!(order(&[("A", 2), ("A", 1)]), Ok(None));
        assert_eq!(order(&[("A", 2), ("A", 2)]), Ok(Some(422)));
        assert_eq!(order(&[("A", u64::MAX), ("A", 2)]), Ok(Some(422)));
    }

    #[test]
    fn the_config_names_the_fields_and_numbers_may_be_text() {
        let config =
            json!({ "items": "lines", "sku": "id", "qty": "kg", "available": "data.left" });
        let stock = |_: &Request| Some(Reply::new(200, r#"{ "data": { "left": "1.5" } }"#));
        let host = Host::new().with_config(config).with_upstream("stock", stock);
        let order = |kg| Request::post("/").with_json(json!({ "lines": [{ "id": 7, "kg": kg }] }));
        assert!(host.run(check, &order("1.50")).unwrap().is_allowed());
        assert_eq!(host.run(check, &order("1.51")).unwrap().code(), Some("out-of-stock"));
    }

    #[test]
    fn an_unknown_sku_is_out_of_stock() {
        assert_eq!(order(&[("A", 1), ("B", 1)]), Ok(Some(422)));
    }

    #[test]
    fn a_sku_cannot_change_the_path() {
        assert_eq!(order(&[("a/b?", 1)]), Ok(None));
        assert_eq!(order(&[("..", 1)]), Ok(Some(400)));
    }

    #[test]
    fn an_inventory_that_fails_is_the_plugins_failure() {
        assert_eq!(order(&[("broken", 1)]), Err("`stock` answered 500".into()));
        assert!(order(&[("silent", 1)]).unwrap_err().starts_with("unavailable"));
    }
}
