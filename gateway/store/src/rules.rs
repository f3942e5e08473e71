//! `commit` and `add` for stores that run in this process. Redis has the same two in Lua.

use super::{Add, Added, Commit, Committed, Expect, Fate, Key, Record, StoreError, Time, Version};

/// Records that the caller has to itself.
pub trait Table {
    /// The record, even if it has expired.
    fn get(&mut self, key: Key) -> Result<Option<Record>, StoreError>;

    /// Doesn't fail for a key that `get` has read.
    fn set(&mut self, key: Key, record: Option<Record>) -> Result<(), StoreError>;
}

/// The reply, if `current` decides it without a write.
pub(super) fn refuse(commit: &Commit, current: Option<Record>, now: Time) -> Option<Committed> {
    match (commit.expect, current.as_ref().map(|record| record.version)) {
        (_, Some(version)) if version == commit.version => Some(Committed::Applied(now)),
        (Expect::Anything, _) | (Expect::Absent, None) => None,
        (Expect::Version(expected), Some(version)) if version == expected => None,
        _ => Some(Committed::Conflict(now, current)),
    }
}

pub fn commit(table: &mut impl Table, commit: &Commit, now: Time) -> Result<Committed, StoreError> {
    if let Some(reply) = refuse(commit, live(table, commit.key, now)?, now) {
        return Ok(reply);
    }
    // Whatever can fail comes before the first write.
    commit.writes.iter().try_for_each(|write| table.get(write.key).map(drop))?;
    for write in &commit.writes {
        let record = write.put.clone().map(|(value, fate)| Record {
            version: commit.version,
            written: now,
            fate: fate.map(|when| when.resolve(now)),
            value,
        });
        table.set(write.key, record)?;
    }
    Ok(Committed::Applied(now))
}

pub fn add(table: &mut impl Table, add: &Add, now: Time) -> Result<Added, StoreError> {
    let number = |record: &Option<Record>| record.as_ref().map_or(Some(0), Record::total);
    let record = |number: i64, fate| {
        Some(Record {
            version: Version::random(),
            written: now,
            fate,
            value: number.to_string().into(),
        })
    };
    let (counter, earlier) = (live(table, add.key, now)?, live(table, add.operation_key(), now)?);
    // A counter with another end is of another window, however the first one went.
    let is_same_window = counter.iter().zip(&earlier).any(|(now, then)| now.fate == then.fate);
    let (Some(total), Some(added)) = (number(&counter), number(&earlier)) else {
        return Ok(Added::NotACounter);
    };
    let fate = match &counter {
        Some(counter) => counter.fate,
        None => Fate::lasting(add.ttl).map(|when| when.resolve(now)),
    };
    let change = match add.amount {
        Some(_) if earlier.is_some() => return Ok(Added::Total(total)),
        Some(amount) => amount,
        None if is_same_window => -added,
        None => 0,
    };
    let raised = total.saturating_add(change);
    if (change > 0 && raised > add.limit.min(Add::MAX)) || raised < -Add::MAX {
        return Ok(Added::OverLimit(total));
    }
    if add.amount.is_some() || change != 0 {
        table.set(add.key, record(raised, fate))?;
    }
    let memory = if add.revocable { fate } else { Fate::Expire(now + Add::RETRY_WINDOW) };
    table.set(add.operation_key(), record(add.amount.unwrap_or(0), memory))?;
    Ok(Added::Total(raised))
}

fn live(table: &mut impl Table, key: Key, now: Time) -> Result<Option<Record>, StoreError> {
    Ok(table.get(key)?.filter(|record| record.is_live(now)))
}
