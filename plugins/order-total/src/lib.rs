//! Refuses an order whose `total` isn't the sum of its items' `qty * price`, or is too high.

use ordergate_sdk::{Request, Result, Verdict, plugin};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    max_total: Option<u64>,
}

/// Amounts are whole minor units, such as cents: a negative or fractional one is a 400.
#[derive(Deserialize)]
struct Order {
    items: Vec<Item>,
    total: u64,
}

#[derive(Deserialize)]
struct Item {
    qty: u64,
    price: u64,
}

#[plugin]
fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let order: Order = request.json()?;
    let add = |sum: u64, item: &Item| sum.checked_add(item.qty.checked_mul(item.price)?);
    if order.items.iter().try_fold(0, add) != Some(order.total) {
        let detail =
            "The total is not the sum of qty * price. Correct it and send the order again.";
        return Ok(Verdict::deny(422, "total-mismatch", detail));
    }
    if let Some(max) = config.max_total
        && order.total > max
    {
        let detail = format!("The total is above {max}. Split this into smaller orders.");
        return Ok(Verdict::deny(422, "total-too-high", detail));
    }
    Ok(Verdict::allow())
}

#[cfg(test)]
mod tests {
    use ordergate_sdk::testing::{Host, json};

    use super::*;

    fn judge(host: &Host, items: &[(&str, &str)], total: &str) -> Verdict {
        let item = |(qty, price): &(&str, &str)| format!(r#"{{"qty":{qty},"price":{price}}}"#);
        let items = items.iter().map(item).collect::<Vec<_>>().join(",");
        let body = format!(r#"{{"currency":"EUR","items":[{items}],"total":{total}}}"#);
        host.run(check, &Request::post("/orders").with_body(body)).unwrap()
    }

    #[test]
    fn only_the_sum_of_the_items_is_allowed() {
        let (host, items) = (Host::new(), [("2", "150"), ("1", "99")]);
        assert!(judge(&host, &items, "399").is_allowed());
        for total in ["398", "400"] {
            let verdict = judge(&host, &items, total);
            assert_eq!((verdict.status(), verdict.code()), (Some(422), Some("total-mismatch")));
        }
    }

    #[test]
    fn max_total_is_the_highest_allowed() {
        let host = Host::new().with_config(json!({ "max_total": 100 }));
        assert!(judge(&host, &[("1", "100")], "100").is_allowed());
        assert_eq!(judge(&host, &[("1", "101")], "101").code(), Some("total-too-high"));
    }

    #[test]
    fn a_sum_that_overflows_matches_no_total() {
        let (half, max) = ((1_u64 << 63).to_string(), u64::MAX.to_string());
        for items in [&[("2", &*half)][..], &[("1", &half), ("1", &half)]] {
            for total in ["0", &max] {
                assert_eq!(judge(&Host::new(), items, total).code(), Some("total-mismatch"));
            }
        }
    }

    #[test]
    fn a_number_that_is_not_whole_and_positive_is_a_bad_request() {
        for qty in ["-1", "0.5", "1e2", "\"1\"", "null", "18446744073709551616"] {
            let verdict = judge(&Host::new(), &[("2", "100"), (qty, "100")], "100");
            assert_eq!(verdict.status(), Some(400));
            assert!(verdict.detail().unwrap().contains("items[1].qty"), "{verdict:?}");
        }
    }
}
