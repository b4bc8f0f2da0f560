//! The server's certificate.

use std::sync::Arc;

use levee_error::{Result, error};
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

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
        if let Err(cause) = scram.configure_certificate(chain) {
            tracing::warn!(%cause, "this kind of certificate allows no channel binding");
        }
        Ok(Self { acceptor: Arc::new(config).into(), scram })
    }
}
