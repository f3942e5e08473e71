//! What clients' connections share. A reload swaps its parts.

use std::sync::Arc;

use arc_swap::{ArcSwap, ArcSwapOption};
use engine::pipeline::Gateway;
use rustls::ServerConfig;
use tokio_util::sync::CancellationToken;

pub(super) struct Front {
    pub gateway: Arc<ArcSwap<Gateway>>,
    pub tls: ArcSwapOption<ServerConfig>,
    pub closing: CancellationToken,
}

impl Front {
    pub(super) fn new(gateway: Arc<ArcSwap<Gateway>>, tls: Option<Arc<ServerConfig>>) -> Self {
        Self { gateway, tls: ArcSwapOption::new(tls), closing: CancellationToken::new() }
    }
}
