//! A connection to Redis with a deadline and a breaker.
//!
//! redis-rs reconnects neither after a timeout nor on `READONLY`. So here the first such failure
//! drops the connection, calls fail at once while there is none, and one task makes a new one.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use config::ConfigFile;
use parking_lot::Mutex;
use redis::{FromRedisValue, RedisError, ToRedisArgs, Value};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::topology::{ConnectError, Connection, Connector};
use crate::StoreError;

/// How often a live connection is checked, and how often a lost one is tried again.
const HEARTBEAT: Duration = Duration::from_millis(250);

pub(super) struct Script {
    source: &'static str,
    sha: String,
}

impl Script {
    pub(super) fn new(source: &'static str) -> Self {
        Self { source, sha: redis::Script::new(source).get_hash().into() }
    }
}

pub(super) struct Link {
    connection: ArcSwapOption<Connection>,
    lost: Arc<Notify>,
    timeout: Duration,
    /// The last failure logged, so that a lasting one is logged once.
    complaint: Mutex<String>,
}

impl Link {
    /// Fails if Redis is there but can't be used. If it is down, the gateway starts without it.
    pub(super) async fn open(
        config: &config::Redis,
        file: &ConfigFile,
    ) -> anyhow::Result<Arc<Self>> {
        let mut connector = Connector::new(config, file)?;
        let link = Arc::new(Self {
            connection: ArcSwapOption::empty(),
            lost: Arc::default(),
            timeout: config.timeout,
            complaint: Mutex::default(),
        });
        match connector.connect().await {
            Ok(connection) => link.connection.store(Some(Arc::new(connection))),
            Err(ConnectError::Unusable(why)) => anyhow::bail!("can't use Redis: {why}"),
            Err(error) => link.complain(&error),
        }
        tokio::spawn(keep(Arc::downgrade(&link), link.lost.clone(), connector));
        Ok(link)
    }

    /// Runs a script, and then waits until that many replicas have what it wrote.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[String],
        args: impl ToRedisArgs + Sync,
        replicas: u8,
    ) -> Result<T, StoreError> {
        let Some(connection) = self.connection.load_full() else {
            return Err(StoreError::refused(format!("Redis is down: {}", self.complaint.lock())));
        };
        let pipeline = |verb: &str, script: &str| {
            let mut pipeline = redis::pipe();
            pipeline.cmd(verb).arg(script).arg(keys.len()).arg(keys).arg(&args);
            if replicas > 0 {
                pipeline
                    .cmd("WAIT")
                    .arg(replicas)
                    .arg((self.timeout.as_millis() as u64 / 2).max(1));
            }
            pipeline
        };
        let exchange = async {
            match connection.send(&keys[0], pipeline("EVALSHA", &script.sha)).await {
                Err(error) if error.code() == Some("NOSCRIPT") => {
                    connection.send(&keys[0], pipeline("EVAL", script.source)).await
                }
                replies => replies,
            }
        };
        let replies = timeout(self.timeout, exchange).await;
        let replies = replies.unwrap_or_else(|elapsed| Err(std::io::Error::from(elapsed).into()));
        let mut replies = replies.map_err(|error| self.fail(&connection, &error))?.into_iter();
        let reply = replies.next().unwrap_or(Value::Nil);
        if let Some(Value::Int(have)) = replies.next()
            && have < replicas.into()
        {
            let why = format!("{have} of the {replicas} replicas in store.wait_replicas answered");
            self.complain(&why);
            return Err(StoreError::in_doubt(why));
        }
        T::from_redis_value(reply).map_err(StoreError::in_doubt)
    }

    fn fail(&self, connection: &Arc<Connection>, error: &RedisError) -> StoreError {
        self.complain(error);
        // These concern the call, not the connection, and come before any write.
        if matches!(error.code(), Some("OOM" | "NOPERM" | "MISCONF" | "NOREPLICAS")) {
            return StoreError::refused(error);
        }
        if !matches!(error.code(), Some("ERR" | "WRONGTYPE")) {
            self.connection.compare_and_swap(connection, None);
            self.lost.notify_one();
        }
        StoreError::in_doubt(error)
    }

    fn complain(&self, error: &impl std::fmt::Display) {
        let (error, mut last) = (error.to_string(), self.complaint.lock());
        if *last != error {
            tracing::error!(
                error,
                "Redis is unavailable: guarded requests get 503 until it is back"
            );
            *last = error;
        }
    }
}

async fn keep(link: Weak<Link>, lost: Arc<Notify>, mut connector: Connector) {
    loop {
        let _ = timeout(HEARTBEAT, lost.notified()).await;
        let Some(link) = link.upgrade() else { return };
        if let Some(connection) = link.connection.load_full() {
            if let Err(error) = connector.check(&connection).await {
                link.fail(&connection, &error);
            }
            continue;
        }
        match connector.connect().await {
            Ok(connection) => {
                link.connection.store(Some(Arc::new(connection)));
                link.complaint.lock().clear();
                tracing::info!("Redis is back");
            }
            Err(error) => link.complain(&error),
        }
    }
}
