//! The choice of store, so that one test body runs on both.

use crate::{Gateway, Redis, Setup};

pub enum Store {
    Embedded,
    Redis(Redis),
}

impl Store {
    /// A gateway on this store, not yet started.
    pub fn setup(&self, config: &str) -> Setup {
        let setup = Setup::new(config);
        match self {
            Self::Embedded => setup,
            Self::Redis(redis) => setup.redis(&redis.url()),
        }
    }

    pub async fn gateway(&self, config: &str) -> Gateway {
        self.setup(config).start().await
    }

    /// As many gateways as can share the store: two on Redis, one if embedded.
    pub async fn gateways(&self, config: &str) -> Vec<Gateway> {
        let count = if self.redis().is_some() { 2 } else { 1 };
        futures_util::future::join_all((0..count).map(|_| self.gateway(config))).await
    }

    pub fn redis(&self) -> Option<&Redis> {
        match self {
            Self::Embedded => None,
            Self::Redis(redis) => Some(redis),
        }
    }
}

/// Makes the tests `NAME::embedded` and `NAME::redis` of each `async fn NAME(store: &Store)`.
#[macro_export]
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn embedded() {
                super::$name(&$crate::Store::Embedded).await;
            }

            #[tokio::test]
            async fn redis() {
                super::$name(&$crate::Store::Redis($crate::Redis::start().await)).await;
            }
        }
    )+};
}
