//! A primary and two replicas, watched by three sentinels.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::Server;
use super::server::PASSWORD;
use crate::eventually;

pub struct Sentinel {
    servers: Vec<Server>,
    sentinels: Vec<Server>,
}

impl Sentinel {
    pub async fn start() -> Self {
        let servers = join_all([(); 3].map(|()| Server::start())).await;
        join_all(servers[1..].iter().map(|replica| replica.follow(&servers[0]))).await;
        let config = format!(
            "sentinel monitor main 127.0.0.1 {} 2\nsentinel auth-pass main {PASSWORD}\n\
             sentinel down-after-milliseconds main 3000\nsentinel failover-timeout main 5000",
            servers[0].port()
        );
        let sentinels = join_all([(); 3].map(|()| Server::launch(&config, &["--sentinel"]))).await;
        for sentinel in &sentinels {
            let knows_all = async || {
                let view = view(sentinel).await;
                (view["num-slaves"] == "2" && view["num-other-sentinels"] == "2").then_some(())
            };
            eventually("the sentinels to meet", knows_all).await;
        }
        Self { servers, sentinels }
    }

    pub fn store(&self) -> String {
        let urls: Vec<String> = self.sentinels.iter().map(Server::url).collect();
        format!(
            "[store]\nsentinel = {{ name = \"main\", urls = {urls:?}, username = \"ordergate\", password = {PASSWORD:?} }}\n"
        )
    }

    /// Waits until the sentinels agree on a primary that runs.
    pub async fn primary(&self) -> &Server {
        let agreed = async || {
            let views = join_all(self.sentinels.iter().filter(|s| s.is_running()).map(view)).await;
            let is_named =
                |server: &&Server| views.iter().all(|view| view["port"] == server.port());
            self.servers.iter().find(is_named).filter(|server| server.is_running())
        };
        eventually("the sentinels to agree on a primary", agreed).await
    }

    /// Kills the sentinel that comes first in `store`.
    pub async fn lose_a_sentinel(&self) {
        self.sentinels[0].process.kill().await;
    }

    /// Waits until the replicas have all that is written so far.
    pub async fn replicate(&self) {
        let primary = self.primary().await;
        let replicas = self.running().filter(|server| server.port() != primary.port());
        join_all(replicas.map(|replica| replica.catch_up_with(primary))).await;
    }

    /// Cuts the primary off from its replicas. What it takes from now on is lost in a failover.
    pub async fn stop_replicating(&self) {
        self.set_replicas_password("wrong").await;
        self.primary().await.command::<()>(&["CLIENT", "KILL", "TYPE", "replica"]).await;
    }

    /// Kills the primary, and waits until the sentinels have promoted a replica.
    pub async fn fail_over(&self) {
        self.primary().await.process.kill().await;
        self.set_replicas_password(PASSWORD).await;
        self.primary().await;
    }

    async fn set_replicas_password(&self, password: &str) {
        for server in self.running() {
            server.command::<()>(&["CONFIG", "SET", "masterauth", password]).await;
        }
    }

    fn running(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().filter(|server| server.is_running())
    }
}

async fn view(sentinel: &Server) -> HashMap<String, String> {
    sentinel.command(&["SENTINEL", "MASTER", "main"]).await
}
