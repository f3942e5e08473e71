//! A deliberately naive shop, and the same shop behind ordergate.
//!
//! `shop demo` sends traffic to both and prints what the shop did; `shop serve` keeps them running.

mod demo;
mod gateway;
mod scenes;
mod shop;

use std::time::Duration;

use anyhow::{Result, bail};
use gateway::{Gateway, Logs};
use shop::Shop;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // However this ends, the gateway is dropped, which stops it and removes its data.
    let stopped = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    match std::env::args().nth(1).as_deref() {
        Some("demo") => tokio::select! {
            outcome = demo::run() => outcome,
            () = stopped => bail!("the demo was interrupted"),
        },
        Some("serve") => serve(stopped).await,
        _ => bail!("usage: shop demo | shop serve"),
    }
}

async fn serve(stopped: impl Future) -> Result<()> {
    let shop = Shop::start().await?;
    let gateway = Gateway::start(&shop, Duration::from_secs(30), Logs::All)?;
    let (direct, guarded, admin, config) =
        (shop.url(), &gateway.url, &gateway.admin_url, gateway::CONFIG);
    let order = |key: &str, total: u32| {
        let headers = "-H 'X-User: ann' -H 'Content-Type: application/json'";
        format!("{headers} -H 'Idempotency-Key: {key}' \\\n    -d '{}'", scenes::order(total))
    };
    let (honest, tampered) = (order("first", scenes::TOTAL), order("second", 1));
    println!(
        "The shop:    {direct}
The gateway: {guarded}
The console: {admin}/
The config:  {config} (saved changes are loaded)

Run this twice. The second answer is a replay, and the shop has one order:
  curl -i {guarded}/orders {honest}
  curl {guarded}/orders

Pay within 30 seconds, or the order is cancelled:
  curl -i -X POST {guarded}/orders/1/pay

A total that doesn't add up:
  curl -i {guarded}/orders {tampered}

The sixth coupon in a minute is refused:
  curl -i -X POST -H 'X-User: ann' {guarded}/coupons

Send the same to {direct} to see the shop on its own. Ctrl-C stops both.
"
    );
    stopped.await;
    Ok(())
}
