//! The rows of the speed section: each is a proxy in one configuration, and the load that it gets.

use std::net::SocketAddr;

use ordergate_tests::{Gateway, Redis, RequestExt};

use crate::clients::Clients;
use crate::load::{self, Load, UNIQUE};
use crate::ordergate::{self, ONE_QUIET_WORKER, embedded_store, guarded_orders, route, rule};
use crate::peers::Peer;
use crate::rig::Rig;
use crate::system::{self, BOTH_CORES, PROXY_CORE};

/// Rows that are compared run close together, while the machine is much the same.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Row {
    Haproxy,
    Nginx,
    Plain,
    Replay,
    AccessLog,
    Envoy,
    Cel,
    Reused,
    Filter,
    EnvoyRule,
    Fresh,
    Guarded,
    JavaScript,
    TwoWorkers,
    GuardedRedis,
    NginxTls,
    Tls,
    TenRoutes,
    ThousandRoutes,
}

pub(crate) struct Contender {
    pub row: Row,
    pub load: Load,
    pub redis: Option<Redis>,
    proxy: Proxy,
}

enum Proxy {
    Peer(Peer),
    Ordergate(Box<Gateway>),
}

impl Row {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Haproxy => "HAProxy",
            Self::Nginx => "nginx",
            Self::Plain => "ordergate, plain proxy",
            Self::Replay => "ordergate, replay of a stored response",
            Self::AccessLog => "ordergate, plain proxy with the access log",
            Self::Envoy => "Envoy",
            Self::Reused => "ordergate, the rule in a reused instance",
            Self::Cel => "ordergate, the rule in CEL",
            Self::JavaScript => "ordergate, the rule in JavaScript, in a reused instance",
            Self::Filter => "ordergate, Envoy's own filter with the rule",
            Self::EnvoyRule => "Envoy with the rule",
            Self::Guarded => "ordergate, limit + synced key + fresh rule",
            Self::Fresh => "ordergate, the rule in a fresh instance",
            Self::TwoWorkers => "ordergate, fresh rule, two workers on both cores",
            Self::GuardedRedis => "ordergate, limit + key on Redis + fresh rule",
            Self::NginxTls => "nginx with TLS",
            Self::Tls => "ordergate, plain proxy with TLS",
            Self::TenRoutes => "ordergate, 10 routes",
            Self::ThousandRoutes => "ordergate, 1,000 routes",
        }
    }

    fn is_tls(self) -> bool {
        matches!(self, Self::NginxTls | Self::Tls)
    }

    fn has_rule(self) -> bool {
        use Row::{
            Cel, EnvoyRule, Filter, Fresh, Guarded, GuardedRedis, JavaScript, Reused, TwoWorkers,
        };
        matches!(
            self,
            Reused
                | Cel
                | JavaScript
                | Filter
                | EnvoyRule
                | Guarded
                | Fresh
                | TwoWorkers
                | GuardedRedis
        )
    }

    /// How many routes there are beside `/orders`. The load goes to each in turn.
    fn more_routes(self) -> usize {
        match self {
            Self::TenRoutes => 9,
            Self::ThousandRoutes => 999,
            _ => 0,
        }
    }

    fn load(self) -> Load {
        let key = match self {
            Self::Guarded | Self::GuardedRedis => Some(UNIQUE),
            Self::Replay => Some("stored"),
            _ => None,
        };
        match self.more_routes() {
            0 => Load::to("/orders", key),
            count => Load::to_each((0..count).map(|shop| format!("/shop-{shop:03}/orders/7")), key),
        }
    }

    fn config(self, rig: &Rig, redis: Option<&Redis>) -> String {
        let checked = |instance| rule(instance) + &route("orders", r#"plugins = ["order-total"]"#);
        let mut config = match self {
            Self::Guarded | Self::GuardedRedis => guarded_orders(),
            Self::Fresh | Self::TwoWorkers => checked("fresh"),
            Self::Reused => checked("reused"),
            Self::Filter => ordergate::orders_in_filter(),
            Self::Cel => ordergate::orders_in_cel(),
            Self::JavaScript => ordergate::orders_in_javascript(),
            Self::Replay => route("orders", "idempotency = {}"),
            _ => route("orders", ""),
        };
        config += match self {
            Self::AccessLog => "server.workers = 1\n",
            Self::TwoWorkers => "server = { workers = 2, access_log = false }\n",
            _ => ONE_QUIET_WORKER,
        };
        config += &redis.map_or_else(
            || embedded_store(rig),
            |redis| format!("store.url = {:?}\n", redis.url()),
        );
        if self.is_tls() {
            let files =
                format!("cert = {:?}, key = {:?}", rig.path("cert.pem"), rig.path("key.pem"));
            config +=
                &format!("tls = {{ listen = \"127.0.0.1:0\", certificates = [{{ {files} }}] }}\n");
        }
        for shop in 0..self.more_routes() {
            let path = format!("/shop-{shop:03}/orders/{{id}}");
            config += &format!("routes.shop-{shop} = {{ path = {path:?}, upstream = \"shop\" }}\n");
        }
        config
    }
}

impl Contender {
    pub(crate) async fn start(row: Row, rig: &Rig) -> Self {
        let redis = match row {
            Row::GuardedRedis => Some(Redis::with_args(&["--appendonly", "no"]).await),
            _ => None,
        };
        let proxy = match row {
            Row::Haproxy => Proxy::Peer(Peer::haproxy(rig).await),
            Row::Nginx | Row::NginxTls => Proxy::Peer(Peer::nginx(rig, row.is_tls()).await),
            Row::Envoy | Row::EnvoyRule => Proxy::Peer(Peer::envoy(rig, row.has_rule()).await),
            _ => Proxy::Ordergate(
                ordergate::start(rig, &row.config(rig, redis.as_ref())).await.into(),
            ),
        };
        let contender = Self { row, load: row.load(), redis, proxy };
        system::pin(contender.pid(), if row == Row::TwoWorkers { BOTH_CORES } else { PROXY_CORE })
            .await;
        contender.check(rig).await;
        contender
    }

    pub(crate) fn pid(&self) -> u32 {
        match &self.proxy {
            Proxy::Peer(peer) => peer.process.id(),
            Proxy::Ordergate(gateway) => gateway.process().id(),
        }
    }

    fn address(&self) -> SocketAddr {
        match &self.proxy {
            Proxy::Peer(peer) => peer.address(),
            Proxy::Ordergate(gateway) => {
                gateway.listener(if self.row.is_tls() { "https" } else { "http" })
            }
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", if self.row.is_tls() { "https" } else { "http" }, self.address())
    }

    pub(crate) async fn clients(&self, rig: &Rig) -> Clients {
        let authority = self.row.is_tls().then_some(&rig.authority);
        Clients::connect(&self.load, self.address(), authority).await
    }

    /// Makes sure that the load so far took the way that the row's title says.
    pub(crate) async fn audit(&self) {
        let Proxy::Ordergate(gateway) = &self.proxy else { return };
        let count = async |name| gateway.metric(&format!("ordergate_{name}_total"), &[]).await;
        let title = self.row.title();
        assert_eq!(count("replays").await > 0.0, self.row == Row::Replay, "replays of {title}");
        assert_eq!(count("store_errors").await, 0.0, "store errors of {title}");
        assert_eq!(count("log_lines_dropped").await, 0.0, "dropped log lines of {title}");
    }

    /// Makes sure that orders get through, and that a wrong total does just where there is no rule.
    async fn check(&self, rig: &Rig) {
        let client = rig.authority.client().build().unwrap();
        let post = |key, order| {
            client.post(format!("{}/orders", self.url())).key(key).json(order).answer()
        };
        let (right, mut wrong) = (load::order(), load::order());
        wrong["total"] = 1.into();
        post("stored", &right).await.expect(201);
        post("wrong", &wrong).await.expect(if self.row.has_rule() { 422 } else { 201 });
    }
}
