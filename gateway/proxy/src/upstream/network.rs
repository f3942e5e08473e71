//! Names, sockets and TLS towards backends.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::authorities::Verifier;
use crate::http1::{self, Socket};

/// The way to the backends, which a simulation replaces.
#[async_trait]
pub trait Network: Send + Sync {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>>;

    async fn connect(&self, address: SocketAddr) -> io::Result<Socket>;
}

pub struct Tcp;

#[async_trait]
impl Network for Tcp {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((host, port)).await?.collect())
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<Socket> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(http1::socket(socket.into_split()))
    }
}

/// Whom the gateway trusts over TLS, and who it says that it is.
#[derive(Clone, Default)]
pub struct Trust {
    /// The system's by default.
    verifier: Option<Arc<Verifier>>,
    pub identity: Option<Arc<CertifiedKey>>,
}

impl Trust {
    /// `ca` is the PEM text of the authorities to trust in place of the system's.
    pub fn new(ca: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self { verifier: ca.map(Verifier::of).transpose()?.map(Arc::new), identity: None })
    }

    pub(super) fn connector(&self) -> anyhow::Result<TlsConnector> {
        static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(roots)
        });
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?;
        let builder = match self.verifier.clone() {
            Some(verifier) => builder.dangerous().with_custom_certificate_verifier(verifier),
            None => builder.with_root_certificates(SYSTEM.clone()),
        };
        let config = match self.identity.clone() {
            Some(ours) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(ours))),
            None => builder.with_no_client_auth(),
        };
        Ok(Arc::new(config).into())
    }
}
