//! A filter's instances: lending them, replacing them, and looking after those that are idle.

use std::pin::pin;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Code;
use super::instance::Instance;
use super::state::Stream;
use crate::limits::by;
use crate::{Fault, Grants};

/// An instance that has had no request for this long is dropped, unless it is the last.
const MAX_IDLE: Duration = Duration::from_secs(30);
/// After this many failures in a row, there is a pause between new instances. It doubles each time.
const FREE_FAILURES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Pool {
    pub grants: Arc<Grants>,
    code: Code,
    places: Arc<Semaphore>,
    stock: Mutex<Stock>,
    /// Wakes the task that looks after idle instances.
    stirred: Arc<Notify>,
    tended: Once,
}

struct Stock {
    /// Each with the time of its last request, and the latest last.
    idle: Vec<(Box<Instance>, Instant)>,
    failures: u32,
    next_start: Instant,
    /// The filter has set a timer, so it needs an instance even when it has no requests.
    has_timer: bool,
}

/// An instance and its place. Once this is dropped, its stream is ended and it goes back.
pub(super) struct Loan(Option<Lent>);

struct Lent {
    pool: Arc<Pool>,
    instance: Box<Instance>,
    _place: OwnedSemaphorePermit,
}

impl Pool {
    pub(super) fn new(code: &Code, grants: &Arc<Grants>) -> Arc<Self> {
        let stock =
            Stock { idle: Vec::new(), failures: 0, next_start: Instant::now(), has_timer: false };
        Arc::new(Self {
            grants: grants.clone(),
            code: code.clone(),
            places: Semaphore::new(grants.max_instances.into()).into(),
            stock: stock.into(),
            stirred: Arc::default(),
            tended: Once::new(),
        })
    }

    pub(super) async fn start_instance(&self) -> Result<Box<Instance>, Fault> {
        Instance::start(&self.code, &self.grants, &self.stirred).await
    }

    pub(super) fn keep(&self, instance: Box<Instance>) {
        self.shelve(instance, Instant::now());
    }

    pub(super) async fn lend(
        self: &Arc<Self>,
        stream: Stream,
        deadline: Instant,
    ) -> Result<Loan, Fault> {
        self.tend();
        let place = by(deadline, pin!(self.places.clone().acquire_owned())).await;
        let Some(Ok(_place)) = place else { return Err(Fault::all_busy(&self.grants)) };
        let idle = self.stock.lock().idle.pop();
        let mut instance = match idle {
            Some((instance, _)) => instance,
            None => {
                let late = |_| Fault::new("no new instance could be started within its `timeout`");
                timeout_at(deadline, Box::pin(self.replacement())).await.map_err(late)??
            }
        };
        instance.state().stream = stream;
        Ok(Loan(Some(Lent { pool: self.clone(), instance, _place })))
    }

    pub(super) fn tend(self: &Arc<Self>) {
        self.tended
            .call_once(|| drop(tokio::spawn(tend(Arc::downgrade(self), self.stirred.clone()))));
    }

    /// A new instance once its turn has come, or one that has become idle by then.
    async fn replacement(&self) -> Result<Box<Instance>, Fault> {
        loop {
            let next_start = {
                let (mut stock, now) = (self.stock.lock(), Instant::now());
                if let Some((instance, _)) = stock.idle.pop() {
                    return Ok(instance);
                }
                match stock.failures.checked_sub(FREE_FAILURES) {
                    None => break,
                    Some(_) if now < stock.next_start => stock.next_start,
                    Some(doublings) => {
                        stock.next_start =
                            now + LONGEST_PAUSE.min(FIRST_PAUSE * (1 << doublings.min(16)));
                        break;
                    }
                }
            };
            sleep_until(next_start).await;
        }
        self.start_instance().await.inspect_err(|_| self.count_failure())
    }

    fn count_failure(&self) {
        let failures = &mut self.stock.lock().failures;
        *failures = failures.saturating_add(1);
        self.stirred.notify_one();
    }

    fn shelve(&self, mut instance: Box<Instance>, used: Instant) {
        // Under the lock, so that a reply that comes after this look finds the instance idle.
        let mut stock = self.stock.lock();
        let state = instance.state();
        stock.has_timer |= state.timer.is_some();
        if state.timer.is_some() || state.has_chores() {
            self.stirred.notify_one();
        }
        let place = stock.idle.partition_point(|(_, other)| *other <= used);
        stock.idle.insert(place, (instance, used));
    }

    /// Starts the chores that are due, and gives the time of the next.
    fn look_after(self: &Arc<Self>) -> Instant {
        let (stock, now) = (&mut *self.stock.lock(), Instant::now());
        let stale = stock.idle.partition_point(|(_, used)| *used + MAX_IDLE < now);
        stock.idle.drain(..stale.min(stock.idle.len().saturating_sub(1)));
        let is_unused = self.places.available_permits() == usize::from(self.grants.max_instances);
        let wants_one = stock.has_timer && stock.idle.is_empty() && is_unused;
        let mut next = now + MAX_IDLE;
        for (mut instance, used) in std::mem::take(&mut stock.idle) {
            let place =
                instance.state().has_chores().then(|| self.places.clone().try_acquire_owned());
            if let Some(Ok(_place)) = place {
                tokio::spawn(Lent { pool: self.clone(), instance, _place }.hand_back(Some(used)));
            } else {
                next = instance.state().next_tick().map_or(next, |tick| tick.min(next));
                stock.idle.push((instance, used));
            }
        }
        if wants_one && let Ok(_place) = self.places.clone().try_acquire_owned() {
            let pool = self.clone();
            tokio::spawn(async move {
                match pool.replacement().await {
                    Ok(instance) => {
                        Lent { pool, instance, _place }.hand_back(Some(Instant::now())).await
                    }
                    Err(fault) => pool.grants.log_failure(fault, ""),
                }
            });
        }
        next.max(now + Duration::from_millis(1))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stirred.notify_one();
    }
}

async fn tend(pool: Weak<Pool>, stirred: Arc<Notify>) {
    while let Some(next) = pool.upgrade().map(|pool| pool.look_after()) {
        let _ = timeout_at(next, stirred.notified()).await;
    }
}

impl Loan {
    pub(super) fn instance(&mut self) -> &mut Instance {
        &mut self.0.as_mut().expect("it is taken only by `drop`").instance
    }

    pub(super) fn is_from(&self, pool: &Arc<Pool>) -> bool {
        self.0.as_ref().is_some_and(|lent| Arc::ptr_eq(&lent.pool, pool))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // There is no runtime while the process ends.
        if let Some((lent, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(lent.hand_back(None));
        }
    }
}

impl Lent {
    /// Ends its stream and does its chores. `used` is for one that has had no request just now.
    async fn hand_back(self, used: Option<Instant>) {
        let Self { pool, mut instance, _place } = self;
        let (grants, now) = (&pool.grants, Instant::now());
        let request_id = instance.state().stream.facts.request_id.clone();
        let request_id = request_id.as_ref().and_then(|id| id.to_str().ok()).unwrap_or_default();
        if !instance.is_broken {
            let rest = async {
                instance.finish().await?;
                if instance.state().has_chores() { instance.do_chores().await } else { Ok(()) }
            };
            let rest = by(now + *grants.config.timeout, pin!(rest)).await;
            let result = rest.unwrap_or_else(|| Err(instance.give_up()));
            std::mem::take(&mut instance.state().log).emit(&grants.name, request_id);
            result.unwrap_or_else(|fault| grants.log_failure(fault, request_id));
        }
        if instance.is_broken {
            drop((instance, _place));
            return pool.count_failure();
        }
        if used.is_none() {
            pool.stock.lock().failures = 0;
        }
        let is_spent = used.is_none() && grants.config.instance == Some(config::Instance::Fresh);
        if is_spent || instance.state().memory.has_grown() {
            drop((instance, _place));
            return pool.stirred.notify_one();
        }
        pool.shelve(instance, used.unwrap_or(now));
    }
}
