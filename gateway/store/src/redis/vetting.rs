//! Whether a server will do: a primary that keeps what it is given, and allows what the scripts need.

use std::io;
use std::sync::Once;

use config::Topology;
use redis::{ErrorKind, InfoDict, RedisError};

use super::link::Link;
use super::script::{Call, PROBE};
use super::stem;

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectError {
    #[error(transparent)]
    Down(RedisError),
    /// Waiting won't help.
    #[error("{0}")]
    Unusable(String),
}

/// Returns the server's `run_id`. `partition` is one that it serves.
pub(super) async fn vet(
    link: &Link,
    partition: u8,
    config: &config::Redis,
) -> Result<String, ConnectError> {
    let info: InfoDict = link.ask(&["INFO"]).await?;
    let setting = |name: &str| info.get::<String>(name).unwrap_or_default();
    let policy = setting("maxmemory_policy");
    if !matches!(&*policy, "" | "noeviction") && !config.allow_eviction {
        return Err(ConnectError::Unusable(format!(
            "its maxmemory-policy is {policy}, so it may forget keys and let duplicates through; \
             set it to noeviction, or set store.allow_eviction = true"
        )));
    }
    let is_cluster = matches!(config.topology, Topology::Cluster(_));
    // Valkey calls `redis_mode` otherwise, and both have this.
    if setting("cluster_enabled") == "1" && !is_cluster {
        return Err(ConnectError::Unusable("it is a cluster: use store.cluster".into()));
    }
    if setting("role") == "slave" || setting("loading") == "1" {
        return Err(ConnectError::Down(io::Error::other("it is a replica, or loading").into()));
    }
    probe(link, partition, config).await?;
    if is_cluster && let Err(error) = link.ask::<()>(&["ASKING"]).await {
        tracing::warn!(%error, "Redis doesn't allow ASKING, so requests will fail while slots move");
    }
    if setting("aof_enabled") == "0" {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "Redis has no persistence but snapshots, if those: a restart would forget keys, \
                 and their retries would be duplicates. Set `appendonly yes`"
            );
        });
    }
    Ok(setting("run_id"))
}

/// Whether it uses more than this many tenths of a `maxmemory` at which it refuses writes.
pub(super) fn is_fuller_than(tenths: u64, memory: &InfoDict) -> bool {
    let number = |name| memory.get::<u64>(name).unwrap_or_default();
    let used = number("used_memory").saturating_sub(number("mem_not_counted_for_evict"));
    let evicts = memory.get::<String>("maxmemory_policy").is_some_and(|it| it != "noeviction");
    !evicts && number("maxmemory") > 0 && used > number("maxmemory") / 10 * tenths
}

async fn probe(link: &Link, partition: u8, config: &config::Redis) -> Result<(), ConnectError> {
    let name = format!("{}probe", stem(&config.prefix, partition));
    let call = Call::new(&PROBE, partition, vec![name], 0);
    let mut pipelines = vec![call.pipeline(false, false), call.pipeline(true, false)];
    if config.wait_replicas > 0 {
        pipelines.push(redis::pipe().cmd("WAIT").arg(0).arg(1).clone());
    }
    for pipeline in pipelines {
        match link.exchange(&pipeline).await {
            // A refusal from inside a script has no code of its own.
            Err(error) if ["NOPERM", "ERR"].contains(&error.code().unwrap_or_default()) => {
                let advice = "the gateway's scripts need the rights that its docs list";
                return Err(ConnectError::Unusable(format!("{advice}: {error}")));
            }
            Err(error) if error.code().is_none() => return Err(error.into()),
            // Such as a slot that is moving, which says nothing of the server.
            _ => {}
        }
    }
    Ok(())
}

impl From<RedisError> for ConnectError {
    fn from(error: RedisError) -> Self {
        let is_ours = matches!(
            error.kind(),
            ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
        );
        let says = |words| error.to_string().contains(words);
        let is_refusal = matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM"))
            || says("switch database")
            || says("cluster support disabled");
        if is_ours || is_refusal { Self::Unusable(error.to_string()) } else { Self::Down(error) }
    }
}
