//! The gateways and their store, and the faults that they suffer.

use std::net::SocketAddr;
use std::time::Duration;

use ordergate_tests::topology::{Cluster, Sentinel};
use ordergate_tests::{Gateway, Port, Process, Redis, Relay, Setup, Signal};
use tokio::time::sleep;

use crate::Options;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Scenario {
    Redis,
    Failover,
    WaitReplicas,
    Cluster,
    Embedded,
    /// Two of its gateways are of an earlier release, so its route has no `verify`.
    Upgrade,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Kill,
    Pause(Duration),
    Reload,
    CutBackend,
    CutRedis,
    FreezeRedis,
    /// What only this store can suffer: a restart, a failover, a resharding or a full disk.
    OfItsStore,
}

const CUT: [&str; 4] = ["CLIENT", "KILL", "TYPE", "normal"];
const PAST_TIMEOUTS: Duration = Duration::from_millis(1500);
const PAST_LEASES: Duration = Duration::from_secs(8);

/// Where a site lacks what a fault needs, a gateway is killed instead.
pub(crate) const FAULTS: [Fault; 14] = [
    Fault::Kill,
    Fault::CutBackend,
    Fault::Reload,
    Fault::CutRedis,
    Fault::Pause(PAST_LEASES),
    Fault::Kill,
    Fault::OfItsStore,
    Fault::Reload,
    Fault::FreezeRedis,
    Fault::Kill,
    Fault::CutRedis,
    Fault::Pause(PAST_TIMEOUTS),
    Fault::CutBackend,
    Fault::Reload,
];

const VERIFY: &str = r#"
[routes.order.verify]
upstream = "shop"
path = "/search/{path.order}"
found = { "{response.status}" = "200" }
not_found = { "{response.status}" = "404" }
answer = { status = 201, json.receipt = "{response.json.receipt}" }
# A gateway that is frozen as it sends makes the backend commit that much later.
free_after = "10s"
"#;

pub(crate) struct Site {
    gateways: Vec<(Gateway, Port)>,
    store: Store,
    /// The config's `[store]` table.
    table: String,
    to_backend: Relay,
    has_verify: bool,
}

enum Store {
    Embedded,
    Redis(Redis),
    Cluster(Cluster),
    Sentinel(Sentinel),
}

impl Scenario {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Redis => "Redis with a restart, `appendfsync always`",
            Self::Failover => "Redis with a failover",
            Self::WaitReplicas => "Redis with a failover, `wait_replicas = 1`",
            Self::Cluster => "A cluster with a resharding",
            Self::Embedded => "Embedded, with a full disk",
            Self::Upgrade => "Redis, shared with the first release",
        }
    }

    pub(crate) fn fails_over(self) -> bool {
        matches!(self, Self::Failover | Self::WaitReplicas)
    }
}

impl Site {
    pub(crate) async fn start(scenario: Scenario, options: &Options, backend: SocketAddr) -> Self {
        let store = match scenario {
            Scenario::Embedded => Store::Embedded,
            Scenario::Redis | Scenario::Upgrade => {
                Store::Redis(Redis::with_args(&["--appendfsync", "always"]).await)
            }
            Scenario::Cluster => Store::Cluster(Cluster::start().await),
            Scenario::Failover | Scenario::WaitReplicas => Store::Sentinel(Sentinel::start().await),
        };
        let replicas = u8::from(scenario == Scenario::WaitReplicas);
        let (table, count) = match &store {
            Store::Embedded => (String::new(), 1),
            Store::Redis(redis) => (format!("[store]\nurl = {:?}", redis.url()), 3),
            Store::Cluster(redis) => (redis.store(), 3),
            Store::Sentinel(redis) => (format!("{}wait_replicas = {replicas}", redis.store()), 3),
        };
        let (to_backend, has_verify) = (Relay::to(backend), scenario != Scenario::Upgrade);
        let mut site = Self { gateways: Vec::new(), store, table, to_backend, has_verify };
        for number in 0..count {
            let port = Port::reserve();
            let binary = options.earlier.as_ref().filter(|_| !has_verify && number > 0);
            let binary = binary.unwrap_or(&options.binary);
            site.gateways
                .push((Setup::new(&site.config(&port)).binary(binary).start().await, port));
        }
        site
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.gateways.iter().map(|(_, port)| port.address())
    }

    /// One of this version, which can read all that the others store.
    pub(crate) fn newest(&mut self) -> &Gateway {
        let turns = FAULTS.len() % self.gateways.len();
        self.gateways.rotate_right(turns);
        self.gateway()
    }

    fn gateway(&self) -> &Gateway {
        &self.gateways[0].0
    }

    /// Returns once what was broken runs again.
    pub(crate) async fn suffer(&mut self, fault: Fault) {
        self.gateways.rotate_left(1);
        let redis = match &self.store {
            Store::Embedded | Store::Redis(_) => None,
            Store::Cluster(redis) => Some(redis.first_shard().0),
            Store::Sentinel(redis) => Some(redis.primary().await),
        };
        match (fault, redis, &self.store) {
            (Fault::Pause(time), ..) => pause(self.gateway().process(), time).await,
            (Fault::Reload, ..) => {
                for (gateway, port) in &self.gateways {
                    gateway.reload(&self.config(port)).await;
                }
            }
            (Fault::CutBackend, ..) => {
                self.to_backend.cut();
                self.to_backend.restore();
            }
            (Fault::CutRedis, Some(redis), _) => redis.command(&CUT).await,
            (Fault::FreezeRedis, Some(redis), _) => pause(&redis.process, PAST_TIMEOUTS).await,
            (Fault::CutRedis, _, Store::Redis(redis)) => redis.command(&CUT).await,
            (Fault::FreezeRedis, _, Store::Redis(redis)) => {
                pause(&redis.process(), PAST_TIMEOUTS).await
            }
            (Fault::OfItsStore, _, Store::Redis(redis)) => {
                redis.stop().await;
                redis.resume().await;
            }
            (Fault::OfItsStore, _, Store::Cluster(redis)) => redis.reshard().await.finish().await,
            (Fault::OfItsStore, _, Store::Embedded) => {
                self.gateway().process().limit_files_to("1").await;
                sleep(PAST_LEASES).await;
                self.gateway().process().limit_files_to("unlimited").await;
            }
            (Fault::OfItsStore, _, Store::Sentinel(redis)) => {
                // On loopback a replica never lags, and a failover would lose nothing.
                redis.stop_replicating().await;
                sleep(Duration::from_millis(250)).await;
                redis.fail_over().await;
            }
            _ => self.gateways[0].0.restart().await,
        }
    }

    /// Never the same twice, so that each reload changes the route.
    fn config(&self, port: &Port) -> String {
        format!(
            r#"
            [server]
            listen = "{}"
            workers = 1
            access_log = false
            watch = false

            [upstreams.shop]
            servers = ["http://{}"]
            connect_timeout = "500ms"
            timeout = "1s"

            [jobs.confirm]
            upstream = "shop"
            path = "/confirm/{{path.order}}"
            attempts = "forever"
            max_backoff = "1s"
            concurrency = 64

            [routes.order]
            path = "/orders/{{order}}"
            upstream = "shop"
            idempotency = {{}}
            jobs = ["confirm"]
            response_headers.set.x-release = "{}"

            {}
            {}
            "#,
            port.address(),
            self.to_backend.address(),
            rand::random::<u32>(),
            if self.has_verify { VERIFY } else { "" },
            self.table,
        )
    }
}

async fn pause(process: &Process, time: Duration) {
    process.signal(Signal::STOP);
    sleep(time).await;
    process.signal(Signal::CONT);
}
