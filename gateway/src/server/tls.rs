//! TLS towards clients: our certificates, chosen by the name that they ask for, and theirs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use config::ConfigFile;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::client::verify_server_name;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

pub(super) const HTTP2: &[u8] = b"h2";

/// The last certificate that `[tls.acme]` has got. It stays through a reload until there is a new one.
pub(super) type Issued = Arc<ArcSwapOption<CertifiedKey>>;

#[derive(Debug)]
struct Certificates(Vec<Arc<CertifiedKey>>, Option<Issued>);

/// Asks for a certificate, and takes any whose key the client has, or none. Who has signed it is for
/// each route's `auth` to judge.
#[derive(Debug)]
struct AnyClient(Vec<DistinguishedName>, WebPkiSupportedAlgorithms);

/// Clients are asked for a certificate if there are any `authorities` of those.
pub(super) fn server_config(
    tls: &config::Tls,
    file: &ConfigFile,
    issued: &Issued,
    authorities: Vec<DistinguishedName>,
) -> anyhow::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?;
    let algorithms = builder.crypto_provider().signature_verification_algorithms;
    let builder = match authorities.is_empty() {
        true => builder.with_no_client_auth(),
        false => builder.with_client_cert_verifier(Arc::new(AnyClient(authorities, algorithms))),
    };
    let files = tls.certificates.iter().map(|pair| load(&pair.cert, &pair.key, file));
    let issued = tls.acme.as_ref().map(|_| issued.clone());
    let mut config = builder
        .with_cert_resolver(Arc::new(Certificates(files.collect::<Result<_, _>>()?, issued)));
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config))
}

pub(super) fn load(
    cert: &Path,
    key: &Path,
    file: &ConfigFile,
) -> anyhow::Result<Arc<CertifiedKey>> {
    let (cert_name, key_name) = (cert.display().to_string(), key.display().to_string());
    parse((&cert_name, &file.text_of(cert)?), (&key_name, &file.text_of(key)?))
}

/// Each is a name for errors, and PEM text.
pub(super) fn parse(
    (cert, chain): (&str, &str),
    (key, secret): (&str, &str),
) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
    let chain = chain.with_context(|| format!("{cert} is damaged"))?;
    ensure!(!chain.is_empty(), "{cert} holds no certificate in PEM form");
    let is_old =
        x509_parser::parse_x509_certificate(&chain[0]).is_ok_and(|(_, it)| it.version().0 < 2);
    ensure!(
        !is_old,
        "{cert} is an X.509 certificate of version 1; issue it again with an extension"
    );
    // Without the parser's own message, which may quote the key.
    let secret = PrivateKeyDer::from_pem_slice(secret.as_bytes()).ok();
    let secret =
        secret.with_context(|| format!("{key} holds no unencrypted private key in PEM form"))?;
    let certified = CertifiedKey::from_der(chain, secret, &default_provider());
    Ok(Arc::new(certified.with_context(|| format!("{key} is not the key of {cert}"))?))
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
        // It comes first, so that a file can stand in until it is there.
        let issued = self.1.as_ref().and_then(|issued| issued.load_full());
        issued.iter().chain(&self.0).find(has_name).or(self.0.first()).or(issued.as_ref()).cloned()
    }
}

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.0
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unless_unreadable(cert, || verify_tls12_signature(message, cert, signed, &self.1))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unless_unreadable(cert, || verify_tls13_signature(message, cert, signed, &self.1))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}

/// A certificate that can't be read, such as one of version 1, proves nothing. No `auth` can read it
/// either, so its client may go on as one that has none.
fn unless_unreadable(
    cert: &CertificateDer,
    verify: impl Fn() -> Result<HandshakeSignatureValid, Error>,
) -> Result<HandshakeSignatureValid, Error> {
    ParsedCertificate::try_from(cert).map_or(Ok(HandshakeSignatureValid::assertion()), |_| verify())
}
