//! Finding and vetting the primary, or primaries: one server, Sentinel, or Cluster.

use std::io;
use std::time::Duration;

use anyhow::Context;
use config::{ConfigFile, Topology};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, SingleNodeRoutingInfo, SlotAddr};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, InfoDict, Pipeline,
    RedisError, RedisResult, TlsCertificates, Value,
};

use super::stem;
use crate::key::PARTITIONS;

pub(super) enum Connection {
    /// With the address that it goes to.
    Single(MultiplexedConnection, ConnectionAddr),
    Cluster(ClusterConnection),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error(transparent)]
    Down(RedisError),
    /// Waiting won't help.
    #[error("{0}")]
    Unusable(String),
}

pub(super) struct Connector {
    config: config::Redis,
    ca: Option<TlsCertificates>,
    /// The sentinel that answered last.
    sentinel: Option<MultiplexedConnection>,
}

impl Connection {
    /// Sends the commands together, to the node that has `key`.
    pub(super) async fn send(&self, key: &str, pipeline: Pipeline) -> RedisResult<Vec<Value>> {
        let count = pipeline.len();
        let replies = match self {
            Self::Single(connection, _) => {
                connection.clone().req_packed_commands(&pipeline, 0, count).await?
            }
            Self::Cluster(connection) => {
                let route =
                    SingleNodeRoutingInfo::SpecificNode(Route::with_key(key, SlotAddr::Master));
                connection.clone().route_pipeline(pipeline, 0, count, route).await?
            }
        };
        replies.into_iter().map(Value::extract_error).collect()
    }
}

impl Connector {
    pub(super) fn new(config: &config::Redis, file: &ConfigFile) -> anyhow::Result<Self> {
        let read = |path: &std::path::PathBuf| {
            let pem = std::fs::read(file.resolve(path));
            let pem = pem.with_context(|| format!("can't read store.ca, {}", path.display()))?;
            anyhow::Ok(TlsCertificates { client_tls: None, root_cert: Some(pem) })
        };
        let ca = config.ca.as_ref().map(read).transpose()?;
        Ok(Self { config: config.clone(), ca, sentinel: None })
    }

    pub(super) async fn connect(&mut self) -> Result<Connection, ConnectError> {
        let info = match self.config.topology.clone() {
            Topology::Single(url) => url.parse()?,
            Topology::Sentinel(_) => self.ask_sentinels().await?,
            Topology::Cluster(urls) => return self.vet(self.dial_cluster(urls).await?).await,
        };
        let address = info.addr().clone();
        self.vet(Connection::Single(self.dial(info).await?, address)).await
    }

    /// Notices a dead connection before a request does, and a primary that has been replaced but
    /// doesn't know it yet.
    pub(super) async fn check(&mut self, connection: &Connection) -> RedisResult<()> {
        let mut ping = redis::pipe();
        ping.cmd("PING");
        within(self.config.timeout, connection.send(&stem(&self.config.prefix, 0), ping)).await?;
        if let (Topology::Sentinel(_), Connection::Single(_, address)) =
            (&self.config.topology, connection)
            && self.ask_sentinels().await.is_ok_and(|primary| primary.addr() != address)
        {
            return Err(io::Error::other("the sentinels name another primary").into());
        }
        Ok(())
    }

    async fn dial(&self, info: ConnectionInfo) -> RedisResult<MultiplexedConnection> {
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let info = info.set_tcp_settings(tcp);
        let client = match self.ca.clone() {
            Some(ca) => Client::build_with_tls(info, ca)?,
            None => Client::open(info)?,
        };
        let options =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        within(self.config.timeout, client.get_multiplexed_async_connection_with_config(&options))
            .await
    }

    async fn dial_cluster(&self, urls: Vec<String>) -> RedisResult<Connection> {
        let timeout = self.config.timeout;
        // Its retries follow redirections. They may repeat a script, which the contract allows.
        let mut builder = ClusterClient::builder(urls)
            .connection_timeout(timeout)
            .response_timeout(timeout)
            .min_retry_wait(5)
            .max_retry_wait(50)
            .tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
        if let Some(ca) = self.ca.clone() {
            builder = builder.certs(ca);
        }
        within(timeout * 5, builder.build()?.get_async_connection()).await.map(Connection::Cluster)
    }

    /// The primary, according to the first sentinel that answers. It is reached as that sentinel
    /// is, with or without TLS.
    async fn ask_sentinels(&mut self) -> RedisResult<ConnectionInfo> {
        let Topology::Sentinel(sentinel) = self.config.topology.clone() else {
            return Err(io::Error::other("no sentinel is configured").into());
        };
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&sentinel.name);
        let mut failure = io::Error::other(format!("no sentinel knows `{}`", sentinel.name)).into();
        for url in &sentinel.urls {
            let info: ConnectionInfo = url.parse()?;
            let known = self.sentinel.take();
            let answer = async {
                let mut connection = match known {
                    Some(connection) => connection,
                    None => self.dial(info.clone()).await?,
                };
                let address: Option<(String, u16)> = question.query_async(&mut connection).await?;
                Ok(address.map(|address| (address, connection)))
            };
            match within(self.config.timeout, answer).await {
                Ok(Some(((host, port), connection))) => {
                    self.sentinel = Some(connection);
                    let address = match info.addr().clone() {
                        ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                            ConnectionAddr::TcpTls { host, port, insecure, tls_params }
                        }
                        _ => ConnectionAddr::Tcp(host, port),
                    };
                    let mut login = redis::RedisConnectionInfo::default();
                    login = sentinel
                        .username
                        .iter()
                        .fold(login, |login, name| login.set_username(name));
                    login = sentinel
                        .password
                        .iter()
                        .fold(login, |login, word| login.set_password(word));
                    return Ok(info.set_addr(address).set_redis_settings(login));
                }
                Ok(None) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Requires every partition's node to be a primary that keeps what it is given.
    async fn vet(&self, connection: Connection) -> Result<Connection, ConnectError> {
        let nodes = if matches!(connection, Connection::Cluster(_)) { PARTITIONS } else { 1 };
        for partition in 0..nodes {
            let mut info = redis::pipe();
            info.cmd("INFO");
            let key = stem(&self.config.prefix, partition);
            let mut replies = within(self.config.timeout, connection.send(&key, info)).await?;
            let info: InfoDict =
                redis::from_redis_value(replies.remove(0)).map_err(RedisError::from)?;
            let setting = |name: &str| info.get::<String>(name).unwrap_or_default();
            let policy = setting("maxmemory_policy");
            if !matches!(&*policy, "" | "noeviction") && !self.config.allow_eviction {
                return Err(ConnectError::Unusable(format!(
                    "its maxmemory-policy is {policy}, so it may forget keys and let duplicates \
                     through; set it to noeviction, or set store.allow_eviction = true"
                )));
            }
            if setting("redis_mode") == "cluster" && nodes == 1 {
                return Err(ConnectError::Unusable("it is a cluster: use store.cluster".into()));
            }
            if setting("role") == "slave" || setting("loading") == "1" {
                return Err(ConnectError::Down(
                    io::Error::other("it is a replica, or loading").into(),
                ));
            }
        }
        Ok(connection)
    }
}

impl From<RedisError> for ConnectError {
    fn from(error: RedisError) -> Self {
        let is_ours = matches!(
            error.kind(),
            ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
        );
        if is_ours || matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM")) {
            return Self::Unusable(error.to_string());
        }
        Self::Down(error)
    }
}

async fn within<T>(time: Duration, call: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(time, call).await.map_err(io::Error::from)?
}
