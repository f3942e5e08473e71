//! Client certificates. The handshake proves that the client has the key, and this that the
//! certificate is from the table's authority, so that each route can have its own.

use std::borrow::Cow;
use std::sync::Arc;

use proxy::problem::Problem;
use proxy::request::{Caller, Client, Identity};
use proxy::upstream::authorities;
use rustls::DistinguishedName;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use x509_parser::asn1_rs::Tag;
use x509_parser::extensions::GeneralName;
use x509_parser::prelude::{AttributeTypeAndValue, X509Certificate};

pub(super) struct Verifier(Arc<dyn ClientCertVerifier>);

impl Verifier {
    pub(super) fn new(ca: &str) -> anyhow::Result<Self> {
        let provider = default_provider().into();
        Ok(Self(WebPkiClientVerifier::builder_with_provider(authorities(ca)?, provider).build()?))
    }

    pub(super) fn authorities(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    pub(super) fn verify(&self, client: &Client) -> Result<Identity, Problem> {
        let refuse = |why| Problem::Unauthenticated { why, scheme: "ClientCertificate" };
        let shown = client.certificates().split_first();
        let (own, chain) = shown.ok_or(refuse("The connection has no client certificate."))?;
        let verified = self.0.verify_client_cert(own, chain, UnixTime::now());
        verified.map_err(|error| refuse(objection(&error)))?;
        let unnamed = || refuse("The client certificate names no caller.");
        let (_, own) = x509_parser::parse_x509_certificate(own).map_err(|_| unnamed())?;
        let caller = Caller::verified(&name_of(&own).ok_or_else(unnamed)?);
        let units = own.subject().iter_organizational_unit().filter_map(text_of);
        Ok(Identity {
            caller: Ok(Some(caller)),
            roles: units.map(String::from).collect(),
            claims: None,
        })
    }
}

/// Its common name, or else its first other name.
fn name_of<'a>(certificate: &'a X509Certificate) -> Option<Cow<'a, str>> {
    let common = certificate.subject().iter_common_name().filter_map(text_of);
    let others = certificate.subject_alternative_name().ok().flatten().into_iter();
    let others = others.flat_map(|it| &it.value.general_names).filter_map(|name| match name {
        GeneralName::DNSName(it) | GeneralName::URI(it) | GeneralName::RFC822Name(it) => {
            Some(Cow::from(*it))
        }
        _ => None,
    });
    common.chain(others).find(|name| !name.is_empty())
}

/// Older authorities write a name such as `acme_1` in one of the first two types.
fn text_of<'a>(name: &'a AttributeTypeAndValue) -> Option<Cow<'a, str>> {
    let encoding = match name.attr_value().tag() {
        Tag::TeletexString => encoding_rs::WINDOWS_1252,
        Tag::BmpString => encoding_rs::UTF_16BE,
        _ => encoding_rs::UTF_8,
    };
    encoding.decode_without_bom_handling_and_without_replacement(name.as_slice())
}

fn objection(error: &rustls::Error) -> &'static str {
    use rustls::CertificateError as Fault;
    match error {
        rustls::Error::InvalidCertificate(Fault::UnknownIssuer | Fault::BadSignature) => {
            "The client certificate is not from a known authority."
        }
        rustls::Error::InvalidCertificate(
            Fault::ExpiredContext { .. } | Fault::NotValidYetContext { .. },
        ) => "The client certificate has expired, or is not valid yet.",
        _ => {
            "The client certificate must be of X.509 version 3, be allowed for clients, and not be an authority's own."
        }
    }
}
