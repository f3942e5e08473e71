//! An addition to a counter that can be taken back, exactly once.

use futures_util::future::try_join_all;

use super::{Add, Key, Store, StoreError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation {
    pub counter: Key,
    pub operation: [u8; 16],
}

impl Store {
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
            let (_, added) =
                self.get(Add::revoke(one.counter, one.operation).operation_key()).await?;
            Ok::<_, StoreError>(added.filter(|added| added.value != "0").map(|_| one))
        };
        Ok(try_join_all(reservations.iter().map(check)).await?.into_iter().flatten().collect())
    }
}
