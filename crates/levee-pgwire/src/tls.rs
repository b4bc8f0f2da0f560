//! The server's certificate.

use std::sync::Arc;

use levee_error::{Result, error};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use x509_cert::Certificate;
use x509_cert::der::Decode;

/// What a server needs to accept connections under TLS.
pub struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// For logins under this certificate.
    pub(crate) scram: ScramServerAuth,
}

impl Tls {
    /// Both are PEM. `chain` starts with the server's own certificate.
    ///
    /// Fails with `InvalidValue` if either does not parse, or if they do not belong together.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self> {
        let certificates =
            CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok().filter(|found| !found.is_empty());
        let certificates =
            certificates.ok_or_else(|| error!(InvalidValue, "the certificate's file holds no PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| error!(InvalidValue, "the key's file holds no PEM key without a passphrase"))?;
        let can_bind = has_known_digest(&certificates[0]);
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but it is what the store's client is built on"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, key));
        let mut config = config.map_err(|cause| error!(InvalidValue, "{cause}"))?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        let mut scram = ScramServerAuth::new();
        if !can_bind || scram.configure_certificate(chain).is_err() {
            tracing::warn!("this kind of certificate allows no channel binding");
        }
        Ok(Self { acceptor: Arc::new(config).into(), scram })
    }

    /// Accepts the clients of another protocol, which ALPN knows by this name, under the same certificate.
    pub fn acceptor_for(&self, protocol: &str) -> TlsAcceptor {
        let mut config = ServerConfig::clone(self.acceptor.config());
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

/// Channel binding hashes a certificate with the digest that it was signed with. pgwire tells that from the name of the
/// signature's algorithm, and otherwise takes SHA-256. RSA-PSS has its digest among its parameters.
fn has_known_digest(certificate: &CertificateDer<'_>) -> bool {
    const RSA_PSS: &str = "1.2.840.113549.1.1.10";
    const SHA_256: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x02\x01";
    const RSA: [&str; 5] = ["4", "5", "11", "12", "13"];
    const ECDSA: [&str; 4] = ["1", "3.2", "3.3", "3.4"];
    let Ok(parsed) = Certificate::from_der(certificate) else { return false };
    let algorithm = parsed.signature_algorithm();
    let name = algorithm.oid.to_string();
    let is_among =
        |family: &str, members: &[&str]| name.strip_prefix(family).is_some_and(|rest| members.contains(&rest));
    let names_sha_256 =
        || algorithm.parameters.iter().any(|all| all.value().windows(SHA_256.len()).any(|part| part == SHA_256));
    is_among("1.2.840.113549.1.1.", &RSA)
        || is_among("1.2.840.10045.4.", &ECDSA)
        || (name == RSA_PSS && names_sha_256())
}
