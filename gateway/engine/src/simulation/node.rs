//! One gateway. After a crash its tasks may run on, but nothing that they do reaches anything.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use config::Config;
use host::{Code, Plugin};
use proxy::http1::{self, Socket};
use proxy::request::{Body, Peer, Response};
use proxy::upstream::{Network, Upstream};
use store::Store;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{World, shop, up_to};
use crate::guards::auth::Auth;
use crate::pipeline::{self, Edition, Exchange, Gateway, Parts};

pub(super) struct Node {
    pub gateway: Arc<Gateway>,
    crashed: CancellationToken,
}

/// A gateway's way to the store and to the backend.
#[derive(Clone)]
pub(super) struct Wire {
    pub world: Arc<World>,
    pub crashed: CancellationToken,
}

impl Node {
    pub(super) async fn start(world: &Arc<World>, code: &Arc<Code>) -> Arc<Self> {
        let more = if world.verifies { include_str!("verify.toml") } else { "" };
        let text = [include_str!("ordergate.toml"), more].concat();
        let config = Config::parse("simulated".as_ref(), &text).unwrap();
        let crashed = CancellationToken::new();
        let wire = Arc::new(Wire { world: world.clone(), crashed: crashed.clone() });
        let (mut parts, network) = (Parts::default(), wire.clone() as Arc<dyn Network>);
        for (name, table) in &config.upstreams {
            parts.upstreams.insert(
                name.clone(),
                Arc::new(Upstream::new(name, table, &Default::default(), &network).unwrap()),
            );
        }
        for (name, table) in &config.auth {
            parts.auth.insert(
                name.clone(),
                Arc::new(Auth::new(name, table, None, Arc::default(), &network).unwrap()),
            );
        }
        for (name, table) in &config.plugins {
            let plugin = Plugin::new(name, table, code.clone(), &parts.upstreams).await.unwrap();
            parts.plugins.insert(name.clone(), Arc::new(plugin));
        }
        let gateway = Arc::new(Gateway {
            edition: Edition::new(config, parts),
            store: Store::new(wire),
            history: Arc::default(),
            tracer: None,
        });
        gateway.start_background(&crashed);
        Arc::new(Self { gateway, crashed })
    }

    pub(super) fn crash(&self) {
        self.crashed.cancel();
    }

    pub(super) fn has_crashed(&self) -> bool {
        self.crashed.is_cancelled()
    }

    pub(super) async fn unless_crashed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.crashed.run_until_cancelled(work).await
    }

    pub(super) async fn serve(&self, request: http::Request<Bytes>) -> Option<Response> {
        let peer = Peer::new((Ipv4Addr::LOCALHOST, 0), false);
        let exchange = Exchange::new(self.gateway.clone(), request.map(Body::from), &peer);
        self.unless_crashed(pipeline::serve(exchange)).await
    }
}

impl Wire {
    /// Never ends for a gateway that has crashed.
    pub(super) async fn is_alive(&self) {
        if self.crashed.is_cancelled() {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Network for Wire {
    async fn resolve(&self, _: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(vec![(Ipv4Addr::LOCALHOST, port).into()])
    }

    async fn connect(&self, _: SocketAddr) -> io::Result<Socket> {
        sleep(up_to(if self.world.mishap(5) { 200 } else { 3 })).await;
        self.is_alive().await;
        if self.world.mishap(5) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (ours, theirs) = tokio::io::duplex(4096);
        tokio::spawn(
            self.crashed.clone().run_until_cancelled_owned(shop::serve(self.world.clone(), theirs)),
        );
        Ok(http1::socket(tokio::io::split(ours)))
    }
}
