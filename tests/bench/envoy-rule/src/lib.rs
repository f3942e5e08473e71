//! Refuses an order whose `total` is not the sum of its lines.

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use serde::Deserialize;

proxy_wasm::main! {{
    proxy_wasm::set_http_context(|_, _| Box::new(Rule));
}}

struct Rule;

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

impl Context for Rule {}

// The head is not held back: Envoy would then never pass the body to the filter.
impl HttpContext for Rule {
    fn on_http_request_body(&mut self, length: usize, is_whole: bool) -> Action {
        if !is_whole {
            return Action::Pause;
        }
        let body = self.get_http_request_body(0, length).unwrap_or_default();
        let refusal = match serde_json::from_slice::<Order>(&body) {
            Ok(order) if order.sum() == Some(order.total) => return Action::Continue,
            Ok(_) => 422,
            Err(_) => 400,
        };
        self.send_http_response(refusal, Vec::new(), None);
        Action::Pause
    }
}

impl Order {
    fn sum(&self) -> Option<u64> {
        let add = |sum: u64, item: &Item| sum.checked_add(item.qty.checked_mul(item.price)?);
        self.items.iter().try_fold(0, add)
    }
}
