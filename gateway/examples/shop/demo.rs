//! Plays each scene through both doors, and prints the counts side by side.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::gateway::{Gateway, Logs};
use crate::scenes::Door;
use crate::shop::{Shop, Status};

const TIME_TO_PAY: Duration = Duration::from_secs(3);

pub(crate) async fn run() -> Result<()> {
    let shop = Shop::start().await?;
    let gateway = Gateway::start(&shop, TIME_TO_PAY, Logs::Trouble)?;
    let mut demo = Demo {
        direct: Door::new("direct", &shop.url(), &shop)?,
        guarded: Door::new("guarded", &gateway.url, &shop)?,
        failures: 0,
    };
    println!("The same traffic to one naive shop, direct and through ordergate.\n");
    row("", "In the shop's books", "Direct", "Guarded", "");

    let orders = "orders taken";
    demo.play("50 identical submits at once", orders, 1, async |d| d.submit_at_once(50).await)
        .await?;
    demo.play("A retry after a timeout", orders, 1, Door::give_up_and_retry).await?;
    demo.play("A retry after a lost answer", orders, 1, Door::lose_the_answer_and_retry).await?;
    demo.play("A tampered total", orders, 0, Door::tamper_with_the_total).await?;
    let burst = async |door: &Door| door.ask_for_coupons(20).await;
    demo.play("A burst of 20 over a limit of 5", "coupons given", 5, burst).await?;
    let race = async |door: &Door| door.grab_one_ride(20).await;
    demo.play("20 drivers grab one ride", "drivers who won", 1, race).await?;

    demo.direct.pay_one_of_two_orders().await?;
    demo.guarded.pay_one_of_two_orders().await?;
    // A timer that never fires shows in the count.
    let fired = demo.guarded.until_ordered("tardy", Status::Cancelled);
    let _ = tokio::time::timeout(TIME_TO_PAY * 5, fired).await;
    let cancelled = |user| async move |door: &Door| Ok(door.cancelled_orders_of(user));
    demo.play("An order is left unpaid", "orders cancelled", 1, cancelled("tardy")).await?;
    demo.play("The lost answer's order is unpaid", "orders cancelled", 1, cancelled("liv")).await?;
    demo.play("An order is paid in time", "orders cancelled", 0, cancelled("prompt")).await?;

    ensure!(demo.failures == 0, "{} of the guards failed", demo.failures);
    println!("\nEvery guard held. `make serve` runs the same pair for you to try.");
    Ok(())
}

struct Demo {
    direct: Door,
    guarded: Door,
    failures: usize,
}

impl Demo {
    /// `right` is what a sound shop would count.
    async fn play(
        &mut self,
        title: &str,
        counted: &str,
        right: usize,
        scene: impl AsyncFn(&Door) -> Result<usize>,
    ) -> Result<()> {
        let (direct, guarded) = (scene(&self.direct).await?, scene(&self.guarded).await?);
        let remark =
            if guarded == right { String::new() } else { format!("  FAILED: not {right}") };
        self.failures += usize::from(guarded != right);
        row(title, counted, &direct.to_string(), &guarded.to_string(), &remark);
        Ok(())
    }
}

fn row(title: &str, counted: &str, direct: &str, guarded: &str, remark: &str) {
    println!("{title:<34}{counted:<20}{direct:>7}{guarded:>9}{remark}");
}
