//! An addition to a counter that can be taken back, exactly once.

use futures_util::future::try_join_all;

use super::{Add, Added, Key, Store, StoreError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation {
    pub counter: Key,
    pub operation: [u8; 16],
}

impl Store {
    /// Makes the addition. Unless that is known to have had no effect, it is put among `noted`.
    /// If one of the `earlier` tries of the request still has the very same, that one is noted instead.
    pub async fn reserve(
        &self,
        add: Add,
        earlier: &[Reservation],
        noted: &mut Vec<Reservation>,
    ) -> Result<Added, StoreError> {
        for one in earlier.iter().filter(|one| one.counter == add.key) {
            if !noted.contains(one)
                && let Some(amount) =
                    self.amount_of(one).await?.filter(|it| Some(*it) == add.amount)
            {
                noted.push(*one);
                return Ok(Added::Total(amount));
            }
        }
        // Noted first: if the call fails or times out, it may still have taken effect.
        noted.push(Reservation { counter: add.key, operation: add.operation });
        let added = self.add(&Add { revocable: true, ..add }).await?;
        if !matches!(added, Added::Total(_)) {
            noted.pop();
        }
        Ok(added)
    }

    pub async fn give_back(&self, reservations: &[Reservation]) -> Result<(), StoreError> {
        let revoke = |one: &Reservation| {
            let revoke = Add::revoke(one.counter, one.operation);
            async move { self.add(&revoke).await }
        };
        try_join_all(reservations.iter().map(revoke)).await.map(drop)
    }

    /// Those that have neither expired with their counters nor been given back.
    pub async fn outstanding(
        &self,
        reservations: &[Reservation],
    ) -> Result<Vec<Reservation>, StoreError> {
        let check = |&one: &Reservation| async move {
            Ok::<_, StoreError>(self.amount_of(&one).await?.filter(|it| *it != 0).map(|_| one))
        };
        Ok(try_join_all(reservations.iter().map(check)).await?.into_iter().flatten().collect())
    }

    /// 0 once it has been given back, and `None` once its counter has expired.
    async fn amount_of(&self, one: &Reservation) -> Result<Option<i64>, StoreError> {
        let (_, added) = self.get(Add::revoke(one.counter, one.operation).operation_key()).await?;
        Ok(added.and_then(|added| added.total()))
    }
}
