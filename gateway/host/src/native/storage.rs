//! The grant `storage = true`: the plugin's own namespace in the store, within its quota.

mod usage;

use std::time::Duration;

use config::PluginStage;
use proxy::request::Hasher;
use store::{Add, Added, Expect, Fate, Group, Key, Space, Store, StoreError, Write};

pub(crate) use self::usage::Usage;
use super::state::State;
use super::wit::ordergate::plugin::storage::Host;
use super::wit::ordergate::plugin::types::Error;

const MAX_KEY: usize = 1 << 10;
const MAX_VALUE: usize = 64 << 10;
const MAX_RESERVATIONS: usize = 256;
const MAX_TTL_MS: u64 = 100 * 366 * 86_400_000;

impl Host for State {
    async fn get(&mut self, key: String) -> Result<Option<Vec<u8>>, Error> {
        let (store, key) = self.locate(&key)?;
        Ok(store.get(key).await?.1.map(|record| record.value.into()))
    }

    async fn set(&mut self, key: String, value: Vec<u8>, ttl_ms: Option<u64>) -> Result<(), Error> {
        let (store, key) = self.locate(&key)?;
        require(value.len() <= MAX_VALUE, "a value has at most 65,536 bytes")?;
        let fate = Fate::lasting(ttl(ttl_ms)?);
        let _charge = self.usage.charge(&self.grants, &store, value.len()).await?;
        let write = Write { key, put: Some((value.into(), fate)) };
        Ok(store.commit_if(Expect::Anything, write, Vec::new()).await.map(drop)?)
    }

    async fn delete(&mut self, key: String) -> Result<(), Error> {
        let (store, key) = self.locate(&key)?;
        store.commit_if(Expect::Anything, Write::delete(key), Vec::new()).await?;
        self.usage.doubt();
        Ok(())
    }

    async fn add(&mut self, key: String, amount: i64, ttl_ms: Option<u64>) -> Result<i64, Error> {
        let (store, key) = self.locate(&key)?;
        let add = addition(key, amount, Add::MAX, ttl_ms)?;
        let _charge = self.usage.charge(&self.grants, &store, usage::OVERHEAD).await?;
        match store.add(&add).await? {
            Added::Total(total) => Ok(total),
            Added::OverLimit(_) => Err(Error::Invalid(OUT_OF_RANGE.into())),
            Added::NotACounter => Err(Error::Invalid(NOT_A_COUNTER.into())),
        }
    }

    async fn reserve(
        &mut self,
        key: String,
        amount: u64,
        limit: u64,
        ttl_ms: Option<u64>,
    ) -> Result<bool, Error> {
        let (store, key) = self.locate(&key)?;
        let stage = self.grants.config.stage;
        require(
            stage == PluginStage::Business,
            "`reserve` is for the business stage: replays skip that",
        )?;
        let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        let add = addition(key, signed(amount), signed(limit), ttl_ms)?;
        require(
            !self.invocation.is_for_answer,
            "`reserve` is for checks: an answer comes too late",
        )?;
        if self.invocation.reservations.len() >= MAX_RESERVATIONS {
            return Err(Error::OverQuota("a request has at most 256 reservations".into()));
        }
        let _charge = self.usage.charge(&self.grants, &store, usage::OVERHEAD).await?;
        let call = &mut self.invocation;
        let added = store.reserve(add, &call.reserved_earlier, &mut call.reservations).await?;
        require(added != Added::NotACounter, NOT_A_COUNTER)?;
        Ok(matches!(added, Added::Total(_)))
    }
}

impl State {
    fn locate(&self, key: &str) -> Result<(Store, Key), Error> {
        let plugin = &self.grants.name;
        if !self.grants.config.storage {
            return Err(Error::NotGranted(format!("add `storage = true` to [plugins.{plugin}]")));
        }
        let Some(store) = &self.invocation.store else {
            return Err(Error::Unavailable("there is no storage while a config is checked".into()));
        };
        require((1..=MAX_KEY).contains(&key.len()), "a key has 1 to 1,024 bytes")?;
        let digest = Hasher::default().part(plugin).part(key).finish();
        Ok((store.clone(), Group::new(Space::PluginData, plugin).key(&digest)))
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(format!("the store: {error}"))
    }
}

const NOT_A_COUNTER: &str = "the key holds a value that is no counter";
const OUT_OF_RANGE: &str = "a counter stays within 2^53 - 1 of zero";

fn addition(key: Key, amount: i64, limit: i64, ttl_ms: Option<u64>) -> Result<Add, Error> {
    require(amount.unsigned_abs() <= Add::MAX.unsigned_abs(), OUT_OF_RANGE)?;
    let operation = rand::random();
    Ok(Add { key, operation, amount: Some(amount), limit, ttl: ttl(ttl_ms)?, revocable: false })
}

fn ttl(millis: Option<u64>) -> Result<Option<Duration>, Error> {
    let is_sound = millis.is_none_or(|millis| (1..=MAX_TTL_MS).contains(&millis));
    require(is_sound, "a time to live is from 1 ms to 100 years")?;
    Ok(millis.map(Duration::from_millis))
}

fn require(holds: bool, rule: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(rule.into())) }
}
