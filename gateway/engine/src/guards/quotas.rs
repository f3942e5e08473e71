//! A quota: counters that a request takes from, and that get it back as a plugin's reservations do.

use std::collections::BTreeMap;

use async_trait::async_trait;
use config::Mode;
use config::template::{Part, Placeholder, Source, Template};
use proxy::problem::Problem;
use proxy::request::{Hasher, Item, Reading, Request, Truth, Values};
use store::{Add, Added, Fate, Group, Key, Space, Store, StoreError, Time};

use crate::requests::Memo;
use crate::stage::{Passage, Stage, Stop};

const MAX_ITEMS: usize = 1000;
/// Each is a call to the store.
const MAX_KEYS: usize = 256;

pub struct Quota {
    pub name: String,
    pub config: config::Quota,
    group: Group,
}

/// How one key stands.
pub struct Standing {
    pub left: u64,
    /// When its window ends, if it has begun and has an end.
    pub until: Option<Time>,
}

#[async_trait]
impl Stage for Quota {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let memo = &mut passage.holdings.memo;
        let before = memo.reserved.len();
        let problem = match self.wanted(passage.request) {
            Ok(wanted) => self.take(wanted, memo, passage.store).await.err(),
            Err(problem) => Some(problem),
        };
        let Some(problem) = problem else { return Ok(()) };
        if self.config.mode == Mode::Enforce {
            return Err(problem.into());
        }
        passage.request.spare(passage.route, &self.name, &problem);
        // So that it counts what it would have counted, had it refused.
        let mut taken = memo.reserved.split_off(before);
        taken.retain(|it| !memo.reserved_earlier.contains(it));
        let _ = passage.store.give_back(&taken).await;
        Ok(())
    }

    fn takes(&self) -> bool {
        true
    }
}

impl Quota {
    pub(crate) fn new(name: &str, config: &config::Quota) -> Self {
        Self { name: name.into(), config: config.clone(), group: Group::new(Space::Quota, name) }
    }

    pub async fn standing(&self, key: &str, store: &Store) -> Result<Standing, StoreError> {
        let (taken, until) = self.taken(key, store).await?;
        Ok(Standing { left: self.config.limit.saturating_add_signed(-taken), until })
    }

    /// It adds the difference, so that what is sold meanwhile counts as sold afterwards.
    pub async fn set_left(&self, key: &str, left: u64, store: &Store) -> Result<bool, StoreError> {
        let (taken, _) = self.taken(key, store).await?;
        let change = i128::from(self.config.limit) - i128::from(left) - i128::from(taken);
        let Some(change) =
            i64::try_from(change).ok().filter(|it| it.unsigned_abs().max(left) <= Add::MAX as u64)
        else {
            return Ok(false);
        };
        let add = Add { limit: Add::MAX, ..self.addition(self.key(key.as_bytes()), change) };
        Ok(matches!(store.add(&add).await?, Added::Total(_)))
    }

    async fn taken(&self, key: &str, store: &Store) -> Result<(i64, Option<Time>), StoreError> {
        let (_, Some(record)) = store.get(self.key(key.as_bytes())).await? else {
            return Ok((0, None));
        };
        let taken = record.total().ok_or_else(|| StoreError::unreadable("it is no counter"))?;
        Ok((taken, if let Fate::Expire(time) = record.fate { Some(time) } else { None }))
    }

    fn key(&self, text: &[u8]) -> Key {
        self.group.key(&Hasher::default().part(&self.name).part(text).finish())
    }

    fn addition(&self, key: Key, amount: i64) -> Add {
        let (limit, ttl) = (self.config.limit as i64, self.config.window.and_then(|it| *it));
        let operation = crate::chance::random();
        Add { key, operation, amount: Some(amount), limit, ttl, revocable: false }
    }

    /// All is read before anything is taken. The keys are sorted, so that of two requests for the
    /// last of the same things, one gets them all.
    fn wanted(&self, request: &Request) -> Result<BTreeMap<Key, u128>, Problem> {
        let list = self.config.each.as_ref().and_then(Template::sole);
        let of_item = |it: &Placeholder| matches!(it.source, Source::Item(_));
        // A request that its `when` rules out whatever its items are needs no list.
        if let Some(when) = self.config.when.as_ref().filter(|it| !it.placeholders().any(of_item))
            && let Truth::No = Truth::of(when, request)
        {
            return Ok(BTreeMap::new());
        }
        let count = list.map_or(Ok(1), |list| request.length_of(list))?;
        if count > MAX_ITEMS {
            return Err(Problem::bad_request(format!("Send at most {MAX_ITEMS} items.")));
        }
        let mut wanted = BTreeMap::<Key, u128>::new();
        for place in 0..count {
            let item = Item { request, of: list.map(|list| (list, place)) };
            match Truth::of_when(self.config.when.as_ref(), &item) {
                Truth::Yes => {}
                Truth::No => continue,
                Truth::CantTell(why) => return Err(why),
            }
            let amount = self.config.amount.as_ref().map_or(Ok(1), |it| amount(it, &item))?;
            *wanted.entry(self.key(&text(&self.config.key, &item)?)).or_default() += amount;
        }
        if wanted.len() > MAX_KEYS {
            return Err(Problem::bad_request(format!("Send at most {MAX_KEYS} different items.")));
        }
        Ok(wanted)
    }

    async fn take(
        &self,
        wanted: BTreeMap<Key, u128>,
        memo: &mut Memo,
        store: &Store,
    ) -> Result<(), Problem> {
        for (key, amount) in wanted {
            let amount = i64::try_from(amount).ok().filter(|amount| *amount <= Add::MAX);
            let add = self.addition(key, amount.ok_or(Problem::QuotaExceeded)?);
            match store.reserve(add, &memo.reserved_earlier, &mut memo.reserved).await {
                Ok(Added::Total(_)) => {}
                Ok(Added::OverLimit(_)) => return Err(Problem::QuotaExceeded),
                Ok(Added::NotACounter) | Err(_) => return Err(Problem::StoreUnavailable),
            }
        }
        Ok(())
    }
}

/// The number `19.0` is spelled `19`, and an IPv6 client by its network, as in a rate limit.
fn text(template: &Template, item: &Item) -> Result<Vec<u8>, Problem> {
    let mut text = Vec::new();
    for part in &template.parts {
        match part {
            Part::Text(literal) => text.extend_from_slice(literal.as_bytes()),
            Part::Value(it) => {
                let value = match it.source {
                    Source::ClientIp => item.request.key_part(it)?,
                    _ => item.value(it, Reading::Compared)?,
                };
                text.extend_from_slice(
                    &value.ok_or_else(|| Problem::MissingValue(it.name.clone()))?,
                );
            }
        }
    }
    Ok(text)
}

/// Only digits: a backend may read "1e3" as 1 or as 1000.
fn amount(template: &Template, item: &Item) -> Result<u128, Problem> {
    let text = text(template, item)?;
    let digits = str::from_utf8(&text).ok().filter(|text| !text.contains(['e', 'E']));
    digits.and_then(rule::whole_number).filter(|amount| *amount > 0).ok_or_else(|| {
        Problem::bad_request(format!("{} must be a whole number above zero.", template.outline()))
    })
}
