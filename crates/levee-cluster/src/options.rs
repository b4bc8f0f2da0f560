//! What makes a server part of a cluster.

use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};

pub(crate) const SECRET_HEADER: &str = "levee-secret";

pub struct Options {
    /// Each is `host:port`, and a name stands for all its addresses.
    pub peers: Vec<String>,
    /// Where this server takes plans, if it is a worker.
    pub listener: Option<TcpListener>,
    pub secret: String,
    pub tls: Option<Tls>,
    /// A statement that reads fewer bytes of files runs on its own server.
    pub min_bytes: u64,
}

/// All are PEM.
#[derive(Clone)]
pub struct Tls {
    /// What peers' certificates are checked against.
    pub authority: Vec<u8>,
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Text that fits a header, whatever the secret holds.
pub(crate) fn hashed(secret: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, secret.as_ref()))
}
