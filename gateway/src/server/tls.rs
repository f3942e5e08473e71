//! Certificates for clients, chosen by the name that they ask for.

use std::sync::Arc;

use anyhow::{Context, ensure};
use config::ConfigFile;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;

pub(super) const HTTP2: &[u8] = b"h2";

#[derive(Debug)]
struct Certificates(Vec<Arc<CertifiedKey>>);

pub(super) fn server_config(
    tls: &config::Tls,
    file: &ConfigFile,
) -> anyhow::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut certificates = Vec::new();
    for pair in tls.certificates.iter() {
        let (cert, key) = (pair.cert.display(), pair.key.display());
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(file.text_of(&pair.cert)?.as_bytes()).collect();
        let chain = chain.with_context(|| format!("{cert} is damaged"))?;
        ensure!(!chain.is_empty(), "{cert} holds no certificate in PEM form");
        // Without the parser's own message, which may quote the key.
        let secret = PrivateKeyDer::from_pem_slice(file.text_of(&pair.key)?.as_bytes()).ok();
        let secret = secret
            .with_context(|| format!("{key} holds no unencrypted private key in PEM form"))?;
        let certified = CertifiedKey::from_der(chain, secret, builder.crypto_provider());
        certificates
            .push(Arc::new(certified.with_context(|| format!("{key} is not the key of {cert}"))?));
    }
    let mut config = builder.with_cert_resolver(Arc::new(Certificates(certificates)));
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config))
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let name = hello.server_name().and_then(|name| ServerName::try_from(name).ok());
        let has_name = |certified: &&Arc<CertifiedKey>| {
            let parsed =
                certified.cert.first().and_then(|cert| ParsedCertificate::try_from(cert).ok());
            parsed
                .zip(name.as_ref())
                .is_some_and(|(cert, name)| verify_server_name(&cert, name).is_ok())
        };
        self.0.iter().find(has_name).or(self.0.first()).cloned()
    }
}
