//! What makes a server part of a cluster.

use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};

pub(crate) const SECRET_HEADER: &str = "levee-secret";

/// A server's settings for working with others.
pub struct Options {
    /// Each is `host:port`, and a name stands for all its addresses.
    pub peers: Vec<String>,
    /// Where this server takes plans, if it is a worker.
    pub listener: Option<TcpListener>,
    /// What all servers of the cluster share. Its hash goes with every request.
    pub secret: String,
    /// With this, servers talk to each other under TLS.
    pub tls: Option<Tls>,
    /// A statement that reads fewer bytes of files runs on its own server.
    pub min_bytes: u64,
}

/// The certificates by which servers know each other, all as PEM.
#[derive(Clone)]
pub struct Tls {
    /// What peers' certificates are checked against.
    pub authority: Vec<u8>,
    /// This server's own chain.
    pub certificate: Vec<u8>,
    /// The private key of that chain's first certificate.
    pub key: Vec<u8>,
}

/// Text that fits a header, whatever the secret holds.
pub(crate) fn hashed(secret: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, secret.as_ref()))
}
