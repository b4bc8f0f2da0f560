//! Connections to workers.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::{Position, Url};

use crate::options::{Options, SECRET_HEADER, hashed};

pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(2);
/// A worker that is silent for this long counts as dead.
pub(crate) const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that HTTP/2 allows. With less, streams that nobody reads yet could stop those that somebody waits for.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

#[derive(Clone)]
pub(crate) struct Channels {
    secret_hash: String,
    authority: Option<Certificate>,
    open: Arc<Mutex<HashMap<Url, Channel>>>,
}

impl Channels {
    pub(crate) fn new(options: &Options) -> Self {
        let authority = options.tls.as_ref().map(|tls| Certificate::from_pem(&tls.authority));
        Self { secret_hash: hashed(&options.secret), authority, open: Arc::default() }
    }

    /// The fragment is the name that the worker's certificate must have.
    pub(crate) fn url(&self, address: SocketAddr, name: &str) -> Option<Url> {
        Url::parse(&format!("{}://{address}/#{name}", if self.authority.is_some() { "https" } else { "http" })).ok()
    }

    pub(crate) fn close_all_but(&self, wanted: &[Url]) {
        self.open.lock().retain(|url, _| wanted.contains(url));
    }

    fn connect(&self, url: &Url) -> Result<Channel, tonic::transport::Error> {
        let mut endpoint = Endpoint::from_shared(url[..Position::BeforePath].to_owned())?;
        if let Some(authority) = self.authority.clone() {
            let name = url.fragment().unwrap_or_default();
            endpoint = endpoint.tls_config(ClientTlsConfig::new().ca_certificate(authority).domain_name(name))?;
        }
        let watched = endpoint
            .connect_timeout(PEER_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PEER_TIMEOUT);
        Ok(watched.initial_connection_window_size(CONNECTION_WINDOW).connect_lazy())
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let known = self.open.lock().get(url).cloned();
        let channel = known.map_or_else(|| self.connect(url), Ok).map_err(|cause| exec_datafusion_err!("{cause:?}"))?;
        self.open.lock().insert(url.clone(), channel.clone());
        let mut secret_hash =
            HeaderValue::try_from(&self.secret_hash).map_err(|cause| exec_datafusion_err!("{cause}"))?;
        secret_hash.set_sensitive(true);
        let signed = channel.map_request(move |mut request: Request<Body>| {
            request.headers_mut().insert(SECRET_HEADER, secret_hash.clone());
            request
        });
        Ok(create_worker_client(BoxCloneSyncChannel::new(signed)))
    }
}
