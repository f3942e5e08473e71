//! A primary and its replica, with nothing that fails over by itself.

use super::Server;

pub struct Replicated {
    pub primary: Server,
    pub replica: Server,
}

impl Replicated {
    pub async fn start() -> Self {
        let (primary, replica) = tokio::join!(Server::start(), Server::start());
        replica.follow(&primary).await;
        Self { primary, replica }
    }

    pub fn store(&self) -> String {
        self.primary.store()
    }
}
