//! The gateways and their store, and the faults that they suffer.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use ordergate_tests::topology::{Sentinel, Server};
use ordergate_tests::{Gateway, Port, Process, Relay, Setup, Signal};
use tokio::time::sleep;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Scenario {
    Redis,
    Failover,
    WaitReplicas,
    Embedded,
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Kill,
    Pause(Duration),
    Reload,
    CutBackend,
    CutRedis,
    FreezeRedis,
    Failover,
}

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
    Fault::Failover,
    Fault::Reload,
    Fault::FreezeRedis,
    Fault::Kill,
    Fault::CutRedis,
    Fault::Pause(PAST_TIMEOUTS),
    Fault::CutBackend,
    Fault::Reload,
];

pub(crate) struct Site {
    gateways: Vec<(Gateway, Port)>,
    store: Store,
    /// The config's `[store]` table.
    table: String,
    to_backend: Relay,
}

enum Store {
    Embedded,
    Redis(Server),
    Sentinel(Sentinel),
}

impl Scenario {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Redis => "Redis, three gateways",
            Self::Failover => "Redis with a failover",
            Self::WaitReplicas => "Redis with a failover, `wait_replicas = 1`",
            Self::Embedded => "Embedded, one gateway",
        }
    }

    pub(crate) fn fails_over(self) -> bool {
        matches!(self, Self::Failover | Self::WaitReplicas)
    }
}

impl Site {
    pub(crate) async fn start(scenario: Scenario, binary: &Path, backend: SocketAddr) -> Self {
        let store = match scenario {
            Scenario::Embedded => Store::Embedded,
            Scenario::Redis => Store::Redis(Server::start().await),
            Scenario::Failover | Scenario::WaitReplicas => Store::Sentinel(Sentinel::start().await),
        };
        let replicas = u8::from(scenario == Scenario::WaitReplicas);
        let (table, count) = match &store {
            Store::Embedded => (String::new(), 1),
            Store::Redis(redis) => (redis.store(), 3),
            Store::Sentinel(redis) => (format!("{}wait_replicas = {replicas}", redis.store()), 3),
        };
        let mut site = Self { gateways: Vec::new(), store, table, to_backend: Relay::to(backend) };
        for _ in 0..count {
            let port = Port::reserve();
            site.gateways
                .push((Setup::new(&site.config(&port)).binary(binary).start().await, port));
        }
        site
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.gateways.iter().map(|(_, port)| port.address())
    }

    pub(crate) fn gateway(&self) -> &Gateway {
        &self.gateways[0].0
    }

    /// Returns once what was broken runs again.
    pub(crate) async fn suffer(&mut self, fault: Fault) {
        self.gateways.rotate_left(1);
        let redis = match &self.store {
            Store::Embedded => None,
            Store::Redis(redis) => Some(redis),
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
            (Fault::CutRedis, Some(redis), _) => {
                redis.command(&["CLIENT", "KILL", "TYPE", "normal"]).await
            }
            (Fault::FreezeRedis, Some(redis), _) => pause(&redis.process, PAST_TIMEOUTS).await,
            (Fault::Failover, _, Store::Sentinel(redis)) => {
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

            [routes.order.verify]
            upstream = "shop"
            path = "/search/{{path.order}}"
            found = {{ "{{response.status}}" = "200" }}
            not_found = {{ "{{response.status}}" = "404" }}
            answer = {{ status = 201, json.receipt = "{{response.json.receipt}}" }}
            # A gateway that is frozen as it sends makes the backend commit that much later.
            free_after = "10s"

            {}
            "#,
            port.address(),
            self.to_backend.address(),
            rand::random::<u32>(),
            self.table,
        )
    }
}

async fn pause(process: &Process, time: Duration) {
    process.signal(Signal::STOP);
    sleep(time).await;
    process.signal(Signal::CONT);
}
