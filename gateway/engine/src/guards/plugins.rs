//! A plugin's check. What it reserves goes into the request's memo.

use std::time::Duration;

use async_trait::async_trait;
use host::{Context, Plugin};

use crate::stage::{Passage, Stage, Stop};

#[async_trait]
impl Stage for Plugin {
    async fn run(&self, passage: &mut Passage<'_>) -> Result<(), Stop> {
        let mut context = Context {
            route: passage.route,
            entity: passage.entity.as_deref(),
            store: passage.store,
            reservations: &mut passage.holdings.memo.reserved,
        };
        Ok(self.check(passage.request, &mut context).await?)
    }

    fn takes(&self) -> bool {
        self.grants.config.storage
    }

    fn longest(&self) -> Duration {
        *self.grants.config.timeout
    }
}
