//! One connection to Redis, with a deadline for each exchange.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Context;
use config::ConfigFile;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, FromRedisValue, Pipeline, RedisResult,
    TlsCertificates, Value,
};

use super::script::Call;

pub(super) struct Dialler {
    pub config: config::Redis,
    ca: Option<TlsCertificates>,
}

pub(super) struct Link {
    connection: MultiplexedConnection,
    timeout: Duration,
    waits_begun: AtomicU64,
    /// The number of the last `WAIT` that has ended, and how many replicas answered it.
    last_wait: tokio::sync::Mutex<(u64, u8)>,
}

impl Dialler {
    pub(super) fn new(config: &config::Redis, file: &ConfigFile) -> anyhow::Result<Self> {
        let read = |path: &std::path::PathBuf| {
            let pem = std::fs::read(file.resolve(path));
            let pem = pem.with_context(|| format!("can't read store.ca, {}", path.display()))?;
            anyhow::Ok(TlsCertificates { client_tls: None, root_cert: Some(pem) })
        };
        Ok(Self { config: config.clone(), ca: config.ca.as_ref().map(read).transpose()? })
    }

    /// Its exchanges may take `patience` times `store.timeout`.
    pub(super) async fn dial(&self, info: &ConnectionInfo, patience: u32) -> RedisResult<Link> {
        let info = info.clone().set_tcp_settings(info.tcp_settings().clone().set_nodelay(true));
        let client = match self.ca.clone() {
            Some(ca) => Client::build_with_tls(info, ca)?,
            None => Client::open(info)?,
        };
        let options =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = client.get_multiplexed_async_connection_with_config(&options);
        let connection = within(self.config.timeout, connecting).await?;
        let (waits_begun, last_wait) = Default::default();
        Ok(Link { connection, timeout: self.config.timeout * patience, waits_begun, last_wait })
    }
}

impl Link {
    pub(super) async fn ask<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let reply = self.exchange(redis::pipe().cmd(words[0]).arg(&words[1..])).await?;
        Ok(T::from_redis_value(reply)?)
    }

    pub(super) async fn run(&self, call: &Call, is_asking: bool) -> RedisResult<Value> {
        let reply = if is_asking {
            Box::pin(self.exchange(&call.pipeline(true, true))).await
        } else {
            let mut connection = self.connection.clone();
            let reply = within(self.timeout, connection.send_packed_command(&call.command)).await;
            reply.and_then(Value::extract_error)
        };
        match reply {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                Box::pin(self.exchange(&call.pipeline(false, is_asking))).await
            }
            reply => reply,
        }
    }

    /// How many replicas, up to `wanted`, have all that this connection has written so far. One `WAIT`
    /// serves everyone who asked before it began.
    pub(super) async fn replicas(&self, wanted: u8) -> RedisResult<u8> {
        let too_early = self.waits_begun.load(SeqCst);
        let mut last = self.last_wait.lock().await;
        if last.0 <= too_early {
            let number = self.waits_begun.fetch_add(1, SeqCst) + 1;
            let millis = (self.timeout.as_millis() / 2).max(1).to_string();
            *last = (number, self.ask(&["WAIT", &wanted.to_string(), &millis]).await?);
        }
        Ok(last.1)
    }

    /// The last reply.
    pub(super) async fn exchange(&self, pipeline: &Pipeline) -> RedisResult<Value> {
        let mut connection = self.connection.clone();
        let replies = connection.req_packed_commands(pipeline, 0, pipeline.len());
        let mut replies = within(self.timeout, replies).await?.into_iter();
        replies.try_fold(Value::Nil, |_, reply| reply.extract_error())
    }
}

async fn within<T>(time: Duration, call: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(time, call).await.map_err(io::Error::from)?
}
