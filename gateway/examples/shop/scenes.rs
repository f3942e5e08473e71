//! The demo's traffic. Each scene counts its result in the shop's own books.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::shop::{Shop, Status};

/// What [`order`]'s items cost.
pub(crate) const TOTAL: u32 = 3998;

pub(crate) fn order(total: u32) -> Value {
    json!({"items": [{"sku": "tea", "qty": 2, "price": 1999}], "total": total})
}

/// One way to the shop: straight there, or through the gateway.
pub(crate) struct Door {
    name: &'static str,
    url: String,
    shop: Shop,
    client: Client,
}

impl Door {
    pub(crate) fn new(name: &'static str, url: &str, shop: &Shop) -> Result<Self> {
        let client = Client::builder().no_proxy().tls_certs_only([]);
        let client = client.timeout(Duration::from_secs(30)).build()?;
        Ok(Self { name, url: url.into(), shop: shop.clone(), client })
    }

    pub(crate) async fn submit_at_once(&self, times: usize) -> Result<usize> {
        try_join_all((0..times).map(|_| self.submit("ann", TOTAL).send())).await?;
        Ok(self.orders_of("ann").len())
    }

    pub(crate) async fn give_up_and_retry(&self) -> Result<usize> {
        // The client hangs up when the shop has the order, but has not answered yet.
        tokio::select! {
            answer = self.submit("bob", TOTAL).send() => drop(answer?),
            () = self.until_ordered("bob", Status::Unpaid) => {}
        }
        self.submit("bob", TOTAL).send().await?.error_for_status()?;
        Ok(self.orders_of("bob").len())
    }

    /// The shop takes the order and drops the connection. Nobody but the client does anything.
    pub(crate) async fn lose_the_answer_and_retry(&self) -> Result<usize> {
        let _lost = self.submit("liv", TOTAL).header("x-drop-connection", "yes").send().await;
        self.submit("liv", TOTAL).send().await?.error_for_status()?;
        Ok(self.orders_of("liv").len())
    }

    pub(crate) async fn tamper_with_the_total(&self) -> Result<usize> {
        self.submit("eve", 1).send().await?;
        Ok(self.orders_of("eve").len())
    }

    pub(crate) async fn ask_for_coupons(&self, times: usize) -> Result<usize> {
        try_join_all((0..times).map(|_| self.post("/coupons", "cat").send())).await?;
        Ok(self.shop.books().coupons.iter().filter(|owner| **owner == self.user("cat")).count())
    }

    pub(crate) async fn grab_one_ride(&self, drivers: usize) -> Result<usize> {
        let ride = created(self.post("/rides", "dan")).await?;
        let grab = |n| self.post(&format!("/rides/{ride}/grab"), &format!("driver-{n}")).send();
        try_join_all((0..drivers).map(grab)).await?;
        Ok(self.shop.books().rides[ride - 1].len())
    }

    /// The paid order is the older, so its time is up when the other's is.
    pub(crate) async fn pay_one_of_two_orders(&self) -> Result<()> {
        let paid = created(self.submit("prompt", TOTAL)).await?;
        self.post(&format!("/orders/{paid}/pay"), "prompt").send().await?.error_for_status()?;
        created(self.submit("tardy", TOTAL)).await.map(drop)
    }

    pub(crate) fn cancelled_orders_of(&self, user: &str) -> usize {
        self.orders_of(user).into_iter().filter(|status| *status == Status::Cancelled).count()
    }

    /// Waits until the user has an order with this status.
    pub(crate) async fn until_ordered(&self, user: &str, status: Status) {
        while !self.orders_of(user).contains(&status) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn orders_of(&self, user: &str) -> Vec<Status> {
        let (books, user) = (self.shop.books(), self.user(user));
        books.orders.iter().filter(|order| order.customer == user).map(|o| o.status).collect()
    }

    fn submit(&self, user: &str, total: u32) -> RequestBuilder {
        self.post("/orders", user).header("idempotency-key", "checkout-1").json(&order(total))
    }

    fn post(&self, path: &str, user: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).header("x-user", self.user(user))
    }

    /// Each door has users of its own, so that the books tell the doors apart.
    fn user(&self, name: &str) -> String {
        format!("{name}-{}", self.name)
    }
}

/// Sends the request, and gives the id of what it created.
async fn created(request: RequestBuilder) -> Result<usize> {
    let body: Value = request.send().await?.error_for_status()?.json().await?;
    Ok(body["id"].as_u64().context("the shop's answer has no id")?.try_into()?)
}
