//! A shutdown spares the request that is on its way over a new connection.

use ordergate_tests::{Gateway, Signal, Wire, eventually};
use tokio::net::TcpStream;

use crate::order_rules::shop::Shop;

const REQUEST: &str = "GET /orders/1 HTTP/1.1\r\nHost: shop.test\r\n\r\n";

#[tokio::test]
async fn a_connection_accepted_before_sigterm_gets_its_first_answer() {
    let shop = Shop::open();
    shop.set("1", "unpaid");
    let gateway = Gateway::start(&shop.config(&[])).await;
    let mut silent = Wire::connect(gateway.address()).await;
    // Connections are accepted in order, so this answer shows that the silent one has been.
    let mut used = gateway.send_raw(REQUEST).await;
    assert_eq!(used.message().await.status(), 200);

    gateway.signal(Signal::TERM);
    let refused = async || TcpStream::connect(gateway.address()).await.err();
    eventually("the listener to close", refused).await;
    silent.send(REQUEST).await;
    assert_eq!(silent.message().await.status(), 200);
    drop((silent, used));
    gateway.process().wait().await.ok();
}
