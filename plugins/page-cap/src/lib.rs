//! Keeps a query's page size within `max`, and leaves the rest of the query as it was.

use std::num::NonZeroU64;

use ordergate_sdk::{Request, Result, Verdict, plugin, url};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    param: String,
    max: NonZeroU64,
}

#[plugin]
fn check(request: &Request, Config { param, max }: &Config) -> Result<Verdict> {
    let query = request.raw_query();
    let mut pairs = Vec::new();
    let mut is_given = false;
    for pair in query.split('&').filter(|_| !query.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let is_size = url::decode(name) == *param;
        // To many backends 0, -1 or "all" means no limit.
        let is_within = || url::decode(value).parse().is_ok_and(|size: NonZeroU64| size <= *max);
        pairs.push(if is_size && !is_within() { format!("{name}={max}") } else { pair.into() });
        is_given |= is_size;
    }
    if !is_given {
        pairs.push(format!("{}={max}", url::encode(param)));
    }
    let capped = pairs.join("&");
    Ok(if capped == query { Verdict::allow() } else { Verdict::allow().set_query(capped) })
}

#[cfg(test)]
mod tests {
    use ordergate_sdk::testing::{Host, json};

    use super::*;

    fn cap(query: &str) -> String {
        let host = Host::new().with_config(json!({ "param": "pageSize", "max": 100 }));
        let request = Request::get(&format!("/orders?{query}"));
        host.run(check, &request).unwrap().apply(&request).unwrap().raw_query().into()
    }

    #[test]
    fn a_larger_size_is_lowered_and_the_rest_is_kept_byte_for_byte() {
        assert_eq!(cap("z=%d6%D0+x&&pageSize=101&flag&a="), "z=%d6%D0+x&&pageSize=100&flag&a=");
    }

    #[test]
    fn a_size_within_the_cap_is_kept() {
        for query in ["pageSize=100", "a=1&pageSize=007"] {
            assert_eq!(cap(query), query);
        }
    }

    #[test]
    fn an_absent_size_is_added() {
        assert_eq!(cap(""), "pageSize=100");
        assert_eq!(cap("xpageSize=500"), "xpageSize=500&pageSize=100");
    }

    #[test]
    fn a_size_that_could_mean_no_limit_becomes_the_cap() {
        for size in ["", "=", "=0", "=-1", "=all", "=1e9", "=99999999999999999999999"] {
            assert_eq!(cap(&format!("pageSize{size}")), "pageSize=100");
        }
    }

    #[test]
    fn repeated_and_escaped_names_are_capped_too() {
        assert_eq!(cap("pageSize=5&page%53ize=%35%30%30"), "pageSize=5&page%53ize=100");
    }
}
