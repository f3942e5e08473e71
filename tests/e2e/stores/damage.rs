//! An embedded store whose journal is torn, or whose files are damaged.

use std::fs;

use ordergate_tests::{Answer, Backend, Gateway, Reply, until};

use super::{config, order, times_forwarded};

const TRAILER: &[u8] = b"FJL\x03";

struct Crashed {
    backend: Backend,
    gateway: Gateway,
    answers: Vec<Answer>,
    journal: Vec<u8>,
    /// Where each batch ends.
    ends: Vec<usize>,
}

impl Crashed {
    async fn after_20_orders() -> Self {
        let backend = Backend::orders();
        // The history would add batches at times of its own.
        let gateway = Gateway::start(&config(&backend, "[history]\nkeep = '0s'", "1h")).await;
        let mut answers = Vec::new();
        for key in 0..20 {
            answers.push(order(&gateway, &key.to_string()).await.expect(201));
        }
        gateway.kill().await;
        let mut journal = fs::read(gateway.folder().join("ordergate-data/0.jnl")).unwrap();
        journal.truncate(1 << 16);
        let trailers = journal.windows(4).enumerate().filter(|(_, bytes)| *bytes == TRAILER);
        let ends = trailers.map(|(at, _)| at + 4).collect();
        Self { backend, gateway, answers, journal, ends }
    }

    fn write(&self, journal: &[u8]) {
        self.gateway.write("ordergate-data/0.jnl", journal);
    }

    async fn replays(&self) -> usize {
        let mut count = 0;
        for (key, first) in self.answers.iter().enumerate() {
            let retry = order(&self.gateway, &key.to_string()).await;
            count += usize::from(retry.replayed() && retry.body == first.body);
        }
        count
    }
}

#[tokio::test]
async fn a_torn_last_batch_is_dropped() {
    let mut crashed = Crashed::after_20_orders().await;
    let [.., start, end] = crashed.ends[..] else { panic!("no batches") };
    let (whole, last) = (crashed.journal[..end].to_vec(), crashed.journal[start..end].to_vec());
    let with_a_hole = [&last[..60], &[0; 20], &last[80..]].concat();
    for torn in [&last[..last.len() / 2], &with_a_hole, &last[..last.len() - 1]] {
        crashed.write(&[&whole, torn].concat());
        crashed.gateway.restart().await;
        crashed.gateway.wait_for_log("last batch is torn").await;
        assert_eq!((crashed.replays().await, crashed.backend.count()), (20, 20));
        crashed.gateway.kill().await;
    }
}

#[tokio::test]
async fn lost_writes_stop_the_start_and_leave_the_files_untouched() {
    let crashed = Crashed::after_20_orders().await;
    let (journal, at) = (&crashed.journal, crashed.ends[10]);
    let with =
        |at: usize, bytes: &[u8]| [&journal[..at], bytes, &journal[at + bytes.len()..]].concat();
    let damages = [
        with(at, &[0xff]),
        with(at + 12, &[0x7f]),
        with(at + 70, b"xx"),
        with(at, &[0; 4096]),
        with(at, &vec![0; journal.len() - at]),
        journal[..at + 30].to_vec(),
        Vec::new(),
    ];
    for damaged in damages {
        crashed.write(&damaged);
        let refusal = crashed.gateway.cli(&["run"]).await;
        assert!(refusal.code == Some(1) && refusal.stderr.contains("store repair"), "{refusal:?}");
        assert!(
            fs::read(crashed.gateway.folder().join("ordergate-data/0.jnl")).unwrap() == damaged
        );
    }
}

#[tokio::test]
async fn repair_keeps_a_copy_and_all_that_is_whole() {
    let mut crashed = Crashed::after_20_orders().await;
    assert!(crashed.gateway.cli(&["store", "repair"]).await.ok().stdout.contains("lost nothing"));
    // The first batch has the settings, and each order has two: this is the fifth one's answer.
    let mut damaged = crashed.journal.clone();
    damaged[crashed.ends[9]] = 0xff;
    crashed.write(&damaged);

    let report = crashed.gateway.cli(&["store", "repair"]).await.ok().stdout;
    assert!(report.contains("bytes of 0.jnl, written after 20"), "{report}");
    let copy = report.split(" is in ").nth(1).unwrap().split(". This").next().unwrap();
    assert!(fs::read(format!("{copy}/0.jnl")).unwrap() == damaged);
    crashed.gateway.restart().await;
    assert_eq!(crashed.replays().await, 19);
    order(&crashed.gateway, "4").await.expect_problem(504, "outcome-unknown");
    assert_eq!(times_forwarded(&crashed.backend, "4"), 1);
    assert_eq!(crashed.gateway.api_list("/jobs").await.len(), 19);
}

#[tokio::test]
async fn a_key_in_a_damaged_table_is_refused_until_a_repair() {
    const ORDERS: usize = 40;
    // In all, they are more than one journal holds.
    let backend = Backend::answering(|_| Reply::new(201, vec![b'x'; 512 << 10]));
    let settings = format!(
        r#"
        history.keep = "0s"
        upstreams.shop.servers = ["{}"]
        routes.order = {{ path = "/orders", upstream = "shop", idempotency = {{}} }}
        "#,
        backend.url()
    );
    let mut gateway = Gateway::start(&settings).await;
    let statuses = async |gateway: &Gateway| {
        let mut statuses = Vec::new();
        for key in 0..ORDERS {
            statuses.push(order(gateway, &key.to_string()).await.status);
        }
        statuses
    };
    statuses(&gateway).await;
    let data = gateway.folder().join("ordergate-data");
    until("the first journal to be flushed", || !data.join("0.jnl").exists()).await;
    gateway.kill().await;
    let mut file = fs::read(data.join("records/tables/0")).unwrap();
    let middle = file.len() / 2;
    file[middle] = b'y';
    fs::write(data.join("records/tables/0"), file).unwrap();

    gateway.restart().await;
    let refused = statuses(&gateway).await.into_iter().filter(|status| *status == 503).count();
    assert_eq!((refused, backend.count()), (1, ORDERS));
    gateway.wait_for_log("store repair").await;
    gateway.kill().await;

    let report = gateway.cli(&["store", "repair"]).await.ok().stdout;
    assert!(report.contains("1 of the writes in `records`"), "{report}");
    gateway.restart().await;
    assert!(statuses(&gateway).await.iter().all(|status| *status == 201));
    assert_eq!(backend.count(), ORDERS + 1);
}
