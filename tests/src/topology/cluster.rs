//! A Redis Cluster of three primaries, each with a replica.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Server;
use super::server::PASSWORD;
use crate::{Port, eventually};

const SLOTS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10921"], ["10922", "16383"]];

pub struct Cluster {
    primaries: Vec<Node>,
    replicas: Vec<Node>,
}

struct Node {
    server: Server,
    id: String,
    bus: Port,
}

/// Slots that are on their way from one primary to another.
#[must_use = "the slots stay half moved until `finish`"]
pub struct Resharding<'a> {
    from: &'a Node,
    to: &'a Node,
    slots: BTreeSet<String>,
}

impl Cluster {
    pub async fn start() -> Self {
        let mut primaries = join_all([(); 6].map(|()| Node::start())).await;
        let replicas = primaries.split_off(SLOTS.len());
        let cluster = Self { primaries, replicas };
        for (index, node) in cluster.nodes().enumerate() {
            node.ask(&["SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
        }
        for (node, [first, last]) in cluster.primaries.iter().zip(SLOTS) {
            node.ask(&["ADDSLOTSRANGE", first, last]).await;
        }
        for (index, node) in cluster.nodes().enumerate() {
            for other in cluster.nodes().take(index) {
                let bus = other.bus.number().to_string();
                node.ask(&["MEET", "127.0.0.1", &other.server.port(), &bus]).await;
            }
        }
        for (replica, primary) in cluster.replicas.iter().zip(&cluster.primaries) {
            replica.wait_for("NODES", |nodes| nodes.contains(&primary.id)).await;
            replica.ask(&["REPLICATE", &primary.id]).await;
        }
        for node in cluster.nodes() {
            // A node may know a replica before it knows whose it is, and would not vote for it.
            for primary in &cluster.primaries {
                let replica = format!("slave {}", primary.id);
                node.wait_for("NODES", |nodes| nodes.contains(&replica)).await;
            }
            // It calls the cluster's state ok even while it knows only some of the slots.
            for fact in ["cluster_state:ok", "cluster_slots_assigned:16384"] {
                node.wait_for("INFO", |info| info.contains(fact)).await;
            }
        }
        cluster
    }

    pub fn store(&self) -> String {
        let urls: Vec<String> =
            self.primaries.iter().map(|node| node.server.gateways_url()).collect();
        format!("[store]\ncluster = {urls:?}\n")
    }

    /// Starts to move the first primary's slots that hold keys to the second, and stops halfway.
    pub async fn reshard(&self) -> Resharding<'_> {
        let resharding = self.begin_resharding().await;
        for slot in &resharding.slots {
            // Queues sort after records, so they arrive before some of the records that they list.
            let keys = resharding.keys_left(slot).await;
            resharding.migrate(&keys[keys.len() / 2..]).await;
        }
        resharding
    }

    /// The same, but stops before the first key has moved.
    pub async fn begin_resharding(&self) -> Resharding<'_> {
        let (from, to) = (&self.primaries[0], &self.primaries[1]);
        let mut slots = BTreeSet::new();
        for partition in 0..32 {
            let slot = from.ask(&["KEYSLOT", &format!("{{{partition}}}")]).await;
            slots.extend((from.ask(&["COUNTKEYSINSLOT", &slot]).await != "0").then_some(slot));
        }
        assert!(!slots.is_empty(), "there is nothing to move");
        for slot in &slots {
            to.ask(&["SETSLOT", slot, "IMPORTING", &from.id]).await;
            from.ask(&["SETSLOT", slot, "MIGRATING", &to.id]).await;
        }
        Resharding { from, to, slots }
    }

    /// Kills the first primary once its replica has caught up, and has that one elected.
    pub async fn fail_over(&self) {
        let (primary, replica) = (&self.primaries[0], &self.replicas[0]);
        replica.server.catch_up_with(&primary.server).await;
        primary.server.process.kill().await;
        let elected = async || {
            let is_primary = replica.ask(&["NODES"]).await.contains("myself,master");
            if !is_primary {
                // An error means that it has won in the meantime.
                let _ = replica.server.try_command::<()>(&["CLUSTER", "FAILOVER", "FORCE"]).await;
            }
            is_primary.then_some(())
        };
        eventually("the replica to be elected", elected).await;
    }

    /// Leaves the first primary's slots with no owner while `meanwhile` runs.
    pub async fn without_some_slots<T>(&self, meanwhile: impl Future<Output = T>) -> T {
        let [first, last] = SLOTS[0];
        // The owner comes first, or it would tell the others again.
        for node in self.nodes() {
            let is_unassigned = async || {
                let words = ["CLUSTER", "DELSLOTSRANGE", first, last];
                node.server.try_command::<()>(&words).await.is_err().then_some(())
            };
            eventually("the slots to have no owner", is_unassigned).await;
        }
        let result = meanwhile.await;
        self.primaries[0].ask(&["ADDSLOTSRANGE", first, last]).await;
        result
    }

    /// The first primary and its replica.
    pub fn first_shard(&self) -> (&Server, &Server) {
        (&self.primaries[0].server, &self.replicas[0].server)
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.primaries.iter().chain(&self.replicas)
    }
}

impl Resharding<'_> {
    pub async fn finish(self) {
        for slot in &self.slots {
            self.migrate(&self.keys_left(slot).await).await;
            for node in [self.to, self.from] {
                node.ask(&["SETSLOT", slot, "NODE", &self.to.id]).await;
            }
        }
    }

    async fn keys_left(&self, slot: &str) -> Vec<Vec<u8>> {
        let question = ["CLUSTER", "GETKEYSINSLOT", slot, "1000000"];
        Vec::from_iter(self.from.server.command::<BTreeSet<Vec<u8>>>(&question).await)
    }

    async fn migrate(&self, keys: &[Vec<u8>]) {
        let port = self.to.server.port();
        for keys in keys.chunks(1000) {
            let words = ["127.0.0.1", &port, "", "0", "30000", "AUTH", PASSWORD, "KEYS"];
            self.from.server.send::<()>(redis::cmd("MIGRATE").arg(&words).arg(keys)).await.unwrap();
        }
    }
}

impl Node {
    async fn start() -> Self {
        let bus = Port::reserve();
        let config = format!(
            "cluster-enabled yes\ncluster-require-full-coverage no\ncluster-port {}",
            bus.number()
        );
        let server = Server::with_config(&config).await;
        Self { id: server.command(&["CLUSTER", "MYID"]).await, server, bus }
    }

    /// Runs a `CLUSTER` subcommand.
    async fn ask(&self, words: &[&str]) -> String {
        self.server.command(&[&["CLUSTER"], words].concat()).await
    }

    async fn wait_for(&self, subcommand: &str, wanted: impl Fn(&str) -> bool) {
        let holds = async || wanted(&self.ask(&[subcommand]).await).then_some(());
        eventually("the cluster to form", holds).await;
    }
}
