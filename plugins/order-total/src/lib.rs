//! Refuses an order whose `total` isn't the sum of its items' `qty * price`, or is too high.

use ordergate_sdk::{Decimal, Request, Result, Verdict, plugin};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    #[serde(deserialize_with = "amount")]
    max_total: Option<Decimal>,
    /// These four name the body's fields. `qty` and `price` are in each item.
    items: String,
    qty: String,
    price: String,
    total: String,
}

impl Default for Config {
    fn default() -> Self {
        let [items, qty, price, total] = ["items", "qty", "price", "total"].map(String::from);
        Self { max_total: None, items, qty, price, total }
    }
}

fn amount<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Decimal>, D::Error> {
    let amount = match Value::deserialize(from)? {
        Value::Null => return Ok(None),
        Value::Number(number) if let Some(whole) = number.as_u64() => Ok(whole.into()),
        Value::String(text) => Decimal::from_str_exact(&text),
        other => Decimal::from_str_exact(&other.to_string()),
    };
    let amount = amount.ok().filter(Decimal::is_sign_positive);
    let refusal = || de::Error::custom("invalid value, expected a number, zero or more");
    amount.map(Some).ok_or_else(refusal)
}

#[plugin]
fn check(request: &Request, config: &Config) -> Result<Verdict> {
    let (order, mut sum) = (request.fields()?, Some(Decimal::ZERO));
    for item in order.get(&config.items)?.items()? {
        let (qty, price) = (item.get(&config.qty)?.decimal()?, item.get(&config.price)?.decimal()?);
        sum = sum.and_then(|sum| sum.checked_add(qty.checked_mul(price)?));
    }
    let total = order.get(&config.total)?.decimal()?;
    if sum != Some(total) {
        let detail =
            "The total is not the sum of qty * price. Correct it and send the order again.";
        return Ok(Verdict::deny(422, "total-mismatch", detail));
    }
    if let Some(max) = config.max_total
        && total > max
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
    fn numbers_may_be_text_and_decimals_are_exact() {
        let host = Host::new().with_config(json!({ "max_total": 59.97 }));
        assert!(judge(&host, &[("\"2\"", "19.99"), ("1.0", "\"19.99\"")], "59.970").is_allowed());
        assert_eq!(judge(&host, &[("3", "19.99")], "59.9700001").code(), Some("total-mismatch"));
        assert_eq!(judge(&host, &[("0.5", "119.96")], "59.98").code(), Some("total-too-high"));
    }

    #[test]
    fn the_config_names_the_fields() {
        let names =
            json!({ "items": "cart.lines", "qty": "n", "price": "unit.net", "total": "cart.sum" });
        let order = json!({ "cart": { "lines": [{ "n": 2, "unit": { "net": 5 } }], "sum": 10 } });
        let verdict =
            Host::new().with_config(names).run(check, &Request::post("/").with_json(order));
        assert!(verdict.unwrap().is_allowed());
    }

    #[test]
    fn a_body_is_read_as_people_save_it_or_refused_if_it_is_no_json() {
        let status = |body: &[u8]| {
            Host::new().run(check, &Request::post("/").with_body(body)).unwrap().status()
        };
        assert_eq!(status(b"\xEF\xBB\xBF\r\n{ \"items\" : [ ],\r\n\t\"total\" : 0 }\r\n"), None);
        for body in [
            &b""[..],
            b"[",
            br#"{"items":[],"total":0}]"#,
            b"{\"items\":[],\"total\":0,\"\xFF\":0}",
        ] {
            assert_eq!(status(body), Some(400));
        }
    }

    #[test]
    fn what_is_no_plain_number_or_is_given_twice_is_a_bad_request() {
        for qty in ["-1", "1e2", "\"\"", "\"1_0\"", "null", "[1]", &"9".repeat(30), "1,\"qty\":2"] {
            let verdict = judge(&Host::new(), &[("2", "100"), (qty, "100")], "100");
            assert_eq!(verdict.status(), Some(400));
            assert!(verdict.detail().unwrap().contains("items[1].qty"), "{verdict:?}");
        }
    }
}
