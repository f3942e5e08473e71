//! Gets each call to the shard that has its partition, through failovers and resharding.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use config::Topology;
use futures_util::future::join_all;
use parking_lot::Mutex;
use redis::{ConnectionInfo, Value};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use super::link::Dialler;
use super::script::Call;
use super::shard::{Complaint, Failure, HEARTBEAT, Shard};
use super::topology::{Locator, beside};
use super::vetting::ConnectError;
use crate::StoreError;
use crate::key::PARTITIONS;

/// A call follows this many redirections before it pauses.
const HOPS: usize = 4;
const PAUSE: Duration = Duration::from_millis(25);

type Opening = Arc<OnceCell<(Arc<Shard>, Option<String>)>>;

pub(super) struct Router {
    dialler: Arc<Dialler>,
    owners: [ArcSwapOption<Shard>; PARTITIONS as usize],
    /// By address, each with the reason if it was found unusable.
    shards: Mutex<Vec<(String, Opening)>>,
    complaint: Complaint,
}

impl Router {
    /// Fails if Redis is there but can't be used. If it is down, the gateway starts without it.
    pub(super) async fn open(dialler: Dialler) -> anyhow::Result<Arc<Self>> {
        let (owners, shards, complaint) = Default::default();
        let router = Arc::new(Self { dialler: Arc::new(dialler), owners, shards, complaint });
        let mut locator = Locator::new(router.dialler.clone())?;
        if let Some(why) = router.locate(&mut locator).await {
            anyhow::bail!("can't use Redis: {why}");
        }
        if !matches!(router.dialler.config.topology, Topology::Single(_)) {
            tokio::spawn(follow(Arc::downgrade(&router), locator));
        }
        Ok(router)
    }

    pub(super) fn owner(&self, partition: u8) -> Result<Arc<Shard>, StoreError> {
        self.owners[usize::from(partition)].load_full().ok_or_else(|| self.complaint.refusal())
    }

    /// The reply, and the shard that gave it. `None` while the call's keys are on two nodes.
    pub(super) async fn try_run(
        &self,
        call: &Call,
        is_to_replicate: fn(&Value) -> bool,
    ) -> Result<Option<(Value, Arc<Shard>)>, StoreError> {
        let (mut shard, mut is_asking) = (self.owner(call.partition)?, false);
        for _ in 0..HOPS {
            let redirection = match shard.run(call, is_asking, is_to_replicate).await {
                Ok(reply) => return Ok(Some((reply, shard))),
                Err(Failure::Store(error)) => return Err(error),
                Err(Failure::Elsewhere(redirection)) => redirection,
            };
            is_asking = redirection.code() == Some("ASK");
            let address = redirection.redirect_node().and_then(|(address, _)| {
                let (host, port) = address.rsplit_once(':')?;
                Some(beside(&shard.info, host.trim_matches(['[', ']']), port.parse().ok()?))
            });
            let Some(address) = address.filter(|_| !(is_asking && call.needs_whole_slot)) else {
                break;
            };
            shard = Box::pin(self.shard_at(address, call.partition)).await.0;
            if !is_asking {
                self.owners[usize::from(call.partition)].store(Some(shard.clone()));
            }
        }
        Ok(None)
    }

    pub(super) async fn run(&self, call: &Call) -> Result<(Value, Arc<Shard>), StoreError> {
        self.patiently(|| self.try_run(call, |_| false)).await
    }

    /// Repeats an attempt that gives `None` while its slot is moving.
    pub(super) async fn patiently<T, Attempt: Future<Output = Result<Option<T>, StoreError>>>(
        &self,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T, StoreError> {
        let mut since = None;
        loop {
            if let Some(answer) = attempt().await? {
                return Ok(answer);
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited > self.dialler.config.timeout * 10 {
                return Err(StoreError::refused("a slot of the cluster is still moving"));
            }
            sleep(PAUSE.max(waited / 16)).await;
        }
    }

    /// Returns why Redis is unusable, if it is.
    async fn locate(&self, locator: &mut Locator) -> Option<String> {
        let primaries = match locator.locate().await {
            Ok(primaries) => primaries,
            Err(error) => {
                // While the sentinels are down, the last primary is the best there is.
                if self.owners.iter().any(|owner| owner.load().is_none()) {
                    self.complaint.make(&error);
                }
                return unusable(Err(error));
            }
        };
        let assign = async |(primary, partition): (Option<ConnectionInfo>, u8)| {
            let (shard, why_unusable) = self.shard_at(primary?, partition).await;
            let before = self.owners[usize::from(partition)].swap(Some(shard.clone()));
            if let Some(replaced) = before.filter(|it| !Arc::ptr_eq(it, &shard) && shard.is_up()) {
                replaced.complaint.withdraw();
            }
            why_unusable
        };
        let problems = join_all(primaries.into_iter().zip(0..).map(assign)).await;
        let is_owner = |shard: &Arc<Shard>| {
            self.owners.iter().any(|it| it.load().as_ref().is_some_and(|it| Arc::ptr_eq(it, shard)))
        };
        self.shards.lock().retain(|(_, it)| it.get().is_none_or(|(shard, _)| is_owner(shard)));
        match self.owners.iter().all(|owner| owner.load().is_some()) {
            true => self.complaint.withdraw(),
            false => self.complaint.make(&"the cluster names no primary for some of its slots"),
        }
        problems.into_iter().flatten().next()
    }

    async fn shard_at(&self, info: ConnectionInfo, partition: u8) -> (Arc<Shard>, Option<String>) {
        let address = info.addr().to_string();
        let opening = {
            let mut shards = self.shards.lock();
            let known = shards.iter().position(|(known, _)| *known == address);
            let at = known.unwrap_or(shards.len());
            shards.extend(known.is_none().then(|| (address, Opening::default())));
            shards[at].1.clone()
        };
        let open = async || {
            let (shard, connected) = Shard::open(info, partition, self.dialler.clone()).await;
            (shard, unusable(connected))
        };
        opening.get_or_init(open).await.clone()
    }
}

fn unusable(result: Result<(), ConnectError>) -> Option<String> {
    if let Err(ConnectError::Unusable(why)) = result { Some(why) } else { None }
}

/// Also notices a primary that has been replaced but doesn't know it yet.
async fn follow(router: Weak<Router>, mut locator: Locator) {
    loop {
        sleep(HEARTBEAT).await;
        let Some(router) = router.upgrade() else { return };
        if !(0..PARTITIONS).all(|it| router.owner(it).is_ok_and(|shard| shard.is_up())) {
            locator.turn_to_next();
        }
        router.locate(&mut locator).await;
    }
}
