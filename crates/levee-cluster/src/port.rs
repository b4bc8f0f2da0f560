//! The worker port. A worker runs whatever plan it is given, so every request must carry the secret.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_distributed::{Worker, WorkerQueryContext};
use http_body_util::BodyExt;
use levee_error::{Result, error};
use levee_metrics::METRICS;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request};
use tonic::service::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tower::util::MapRequestLayer;
use uuid::Uuid;

use crate::channels::{PEER_TIMEOUT, PING_INTERVAL};
use crate::options::{SECRET_HEADER, hashed};
use crate::{Cluster, Options};

const REQUEST_HEADER: &str = "levee-request";
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// A worker's listening socket, before it serves.
pub struct Port {
    listener: std::net::TcpListener,
    server: Server,
    secret: String,
}

/// The requests whose senders are still there. A coordinator keeps a task's request open for as long as it wants
/// the task.
#[derive(Clone, Default)]
struct OpenRequests(Arc<Mutex<HashMap<HeaderValue, CancellationToken>>>);

struct RequestGuard(OpenRequests, HeaderValue);

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1).inspect(|token| token.cancel());
    }
}

impl OpenRequests {
    fn watch(&self, mut request: Request<Body>) -> Request<Body> {
        let id = HeaderValue::from(Uuid::new_v4().as_u64_pair().1);
        request.headers_mut().insert(REQUEST_HEADER, id.clone());
        self.0.lock().insert(id.clone(), CancellationToken::new());
        let guard = RequestGuard(self.clone(), id);
        request.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _held = &guard;
                frame
            }))
        })
    }

    /// What is cancelled once the sender has left.
    fn token(&self, headers: &HeaderMap) -> Option<CancellationToken> {
        self.0.lock().get(headers.get(REQUEST_HEADER)?).cloned()
    }
}

impl Port {
    /// Sets the port up, or returns nothing for a server that only coordinates. Fails if the certificate or key is
    /// unusable.
    pub fn open(Options { listener, secret, tls, .. }: Options) -> Result<Option<Self>> {
        let Some(listener) = listener else { return Ok(None) };
        let mut server = Server::builder().http2_max_header_list_size(MAX_HEADER_BYTES);
        if let Some(tls) = tls {
            let secured =
                server.tls_config(ServerTlsConfig::new().identity(Identity::from_pem(tls.certificate, tls.key)));
            server = secured.map_err(|cause| error!(InvalidValue, "The worker port cannot use TLS: {cause:?}"))?;
        }
        let server = server.http2_keepalive_interval(Some(PING_INTERVAL)).http2_keepalive_timeout(Some(PEER_TIMEOUT));
        Ok(Some(Self { listener, server, secret }))
    }

    /// Runs other servers' tasks until the future is dropped. A failure of the port is logged, and ends it.
    ///
    /// `prepare` makes a task's session, from its headers and from a token that is cancelled when the task is
    /// abandoned.
    pub async fn serve(
        self,
        cluster: Arc<Cluster>,
        prepare: impl Fn(SessionStateBuilder, &HeaderMap, CancellationToken) -> datafusion::common::Result<SessionState>
        + Send
        + Sync
        + 'static,
    ) {
        let requests = OpenRequests::default();
        let version = format!("{} {}", cluster.identity, Uuid::new_v4());
        let watching = requests.clone();
        let session = move |WorkerQueryContext { builder, headers }| {
            METRICS.worker_tasks.inc();
            let token = requests
                .token(&headers)
                .ok_or_else(|| datafusion::common::exec_datafusion_err!("The coordinator has left."));
            std::future::ready(token.and_then(|token| prepare(cluster.connect(builder), &headers, token)))
        };
        // Hashed once more, so that the time which a comparison takes tells nothing.
        let expected = hashed(hashed(&self.secret));
        let admit = move |request: tonic::Request<()>| match request.metadata().get(SECRET_HEADER) {
            Some(secret_hash) if hashed(secret_hash.as_bytes()) == expected => Ok(request),
            _ => Err(Status::unauthenticated("the cluster's secret differs")),
        };
        let listener =
            self.listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(self.listener));
        let Ok(listener) = listener.inspect_err(|cause| tracing::error!(%cause, "the worker port did not open")) else {
            return;
        };
        let mut server = self
            .server
            .layer(InterceptorLayer::new(admit))
            .layer(MapRequestLayer::new(move |request| watching.watch(request)));
        let worker = Worker::from_session_builder(session).with_version(version).into_worker_server();
        if let Err(cause) =
            server.add_service(worker).serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).await
        {
            tracing::error!(%cause, "the worker port has closed");
        }
    }
}
