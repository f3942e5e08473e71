//! The fake store.

use std::collections::HashMap;

use super::State;
use crate::config::CENTURY;
use crate::types::Error;

const MAX_COUNT: u64 = (1 << 53) - 1;
const OUT_OF_RANGE: &str = "a counter stays within 2^53 - 1 of zero";
/// What the quota counts for a record, beside its value.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Table {
    entries: HashMap<String, Entry>,
    /// The key, amount and counter's expiry of each reservation of the current request.
    reserved: Vec<(String, i64, Option<u64>)>,
}

struct Entry {
    value: Vec<u8>,
    expires: Option<u64>,
}

impl Table {
    pub(super) fn keep_reservations(&mut self) {
        self.reserved.clear();
    }
}

pub(crate) fn get(key: &str) -> Result<Option<Vec<u8>>, Error> {
    open(key, |state| Ok(state.table.entries.get(key).map(|entry| entry.value.clone())))
}

pub(crate) fn set(key: &str, value: &[u8], ttl: Option<u64>) -> Result<(), Error> {
    open(key, |state| {
        require(value.len() <= 65_536, "a value has at most 65,536 bytes")?;
        let expires = expiry(state, ttl)?;
        charge(state, value.len())?;
        state.table.entries.insert(key.into(), Entry { value: value.into(), expires });
        Ok(())
    })
}

pub(crate) fn delete(key: &str) -> Result<(), Error> {
    open(key, |state| {
        state.table.entries.remove(key);
        Ok(())
    })
}

pub(crate) fn add(key: &str, amount: i64, ttl: Option<u64>) -> Result<i64, Error> {
    open(key, |state| {
        let (total, expires) = counter(state, key, ttl)?;
        let total = total.saturating_add(amount);
        let is_in_range = amount.unsigned_abs().max(total.unsigned_abs()) <= MAX_COUNT;
        require(is_in_range, OUT_OF_RANGE)?;
        state.table.entries.insert(key.into(), Entry { value: total.to_string().into(), expires });
        Ok(total)
    })
}

pub(crate) fn reserve(key: &str, amount: u64, limit: u64, ttl: Option<u64>) -> Result<bool, Error> {
    open(key, |state| {
        require(!state.is_auth_stage, "`reserve` is for the business stage")?;
        require(!state.is_for_answer, "`reserve` is for checks")?;
        require(amount <= MAX_COUNT, OUT_OF_RANGE)?;
        if state.table.reserved.len() >= 256 {
            return Err(Error::OverQuota("a request makes at most 256 reservations".into()));
        }
        let (total, expires) = counter(state, key, ttl)?;
        let total = total.saturating_add_unsigned(amount);
        if amount > 0 && total > limit.min(MAX_COUNT) as i64 {
            return Ok(false);
        }
        state.table.entries.insert(key.into(), Entry { value: total.to_string().into(), expires });
        state.table.reserved.push((key.into(), amount as i64, expires));
        Ok(true)
    })
}

pub(in crate::testing) fn give_back(state: &mut State) {
    for (key, amount, expires) in std::mem::take(&mut state.table.reserved) {
        // A counter that has started again owes nothing to the one before it.
        if let Some(entry) = state.table.entries.get_mut(&key)
            && entry.expires == expires
            && let Some(total) = number(&entry.value)
        {
            entry.value = (total - amount).to_string().into();
        }
    }
}

fn open<T>(key: &str, act: impl FnOnce(&mut State) -> Result<T, Error>) -> Result<T, Error> {
    State::with(|state| {
        if state.max_storage.is_none() {
            return Err(Error::NotGranted("add `storage = true`".into()));
        }
        require((1..=1024).contains(&key.len()), "a key has 1 to 1,024 bytes")?;
        if state.is_store_down {
            return Err(Error::Unavailable("the store gave no answer".into()));
        }
        let now = state.now;
        state.table.entries.retain(|_, entry| entry.expires.is_none_or(|time| time > now));
        act(state)
    })
}

/// As in the gateway, a write needs room even if it replaces a record.
fn charge(state: &State, size: usize) -> Result<(), Error> {
    let used: usize = state.table.entries.values().map(|entry| OVERHEAD + entry.value.len()).sum();
    let has_room = Some(used + OVERHEAD + size) <= state.max_storage;
    if has_room { Ok(()) } else { Err(Error::OverQuota("raise `max_storage`".into())) }
}

/// The counter's total and expiry, or those of a new one, if there is room to write it.
fn counter(state: &State, key: &str, ttl: Option<u64>) -> Result<(i64, Option<u64>), Error> {
    let expires = expiry(state, ttl)?;
    charge(state, OVERHEAD)?;
    let Some(entry) = state.table.entries.get(key) else { return Ok((0, expires)) };
    let total = number(&entry.value).ok_or(Error::Invalid("the value is no counter".into()))?;
    Ok((total, entry.expires))
}

fn number(value: &[u8]) -> Option<i64> {
    let number: i64 = str::from_utf8(value).ok()?.parse().ok()?;
    (number.unsigned_abs() <= MAX_COUNT && number.to_string().as_bytes() == value).then_some(number)
}

fn expiry(state: &State, ttl: Option<u64>) -> Result<Option<u64>, Error> {
    let is_in_range = ttl.is_none_or(|ttl| (1..=CENTURY.as_millis()).contains(&ttl.into()));
    require(is_in_range, "a time to live is from 1 ms to 100 years")?;
    Ok(ttl.map(|ttl| state.now + ttl))
}

fn require(holds: bool, rule: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(rule.into())) }
}
