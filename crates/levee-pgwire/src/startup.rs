//! The start of a connection: negotiation, a cancel request, or a login.

use std::sync::Arc;

use futures::FutureExt;
use levee_engine::Session;
use levee_error::{Class, Result, error, refuse};
use levee_metrics::METRICS;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, BackendKeyData, NegotiateProtocolVersion, SecretKey, Startup};
use pgwire::messages::{
    PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend, SslNegotiationMetaMessage as Negotiation,
};
use tokio::net::TcpStream;
use tokio::time::timeout_at;

use crate::connection::Connection;
use crate::server::Server;
use crate::socket::Socket;

const PROTOCOL_OPTION: &str = "_pq_.";
/// The first byte of a client that starts TLS without asking, as `sslnegotiation=direct` does.
const TLS_HANDSHAKE: u8 = 0x16;

/// Serves one client to the end.
pub(crate) async fn serve_client(server: Arc<Server>, stream: TcpStream) {
    let time = server.options.login_time;
    let deadline = tokio::time::Instant::now() + time;
    let mut first_byte = [0];
    server.stopping.run_until_cancelled(timeout_at(deadline, stream.peek(&mut first_byte))).await;
    let mut socket = Socket::new(stream);

    let outcome = async {
        let slow = |_| error!(ProtocolViolation, "The client did not log in within {} seconds.", time.as_secs());
        let login = server
            .stopping
            .run_until_cancelled(timeout_at(deadline, log_in(&server, &mut socket, first_byte == [TLS_HANDSHAKE])));
        let Some(session) = login.await.transpose().map_err(slow)?.transpose()?.flatten() else { return Ok(()) };
        let full = |_| {
            error!(TooManyConnections, "The server has its limit of {} connections.", server.options.max_connections)
        };
        let _permit = server.session_permits.try_acquire().map_err(full)?;
        let backend = session.backend();
        socket.raise_message_limit();
        socket.send(Backend::Authentication(Authentication::Ok))?;
        socket.send(Backend::BackendKeyData(BackendKeyData::new(backend.pid, SecretKey::I32(backend.secret))))?;
        METRICS.connections.inc();
        Connection::new(&mut socket, session, &server.stopping).run().inspect(|_| METRICS.connections.dec()).await
    };
    let outcome: Result<()> = outcome.await;

    if let Some(cause) = outcome.err().filter(|cause| cause.class != Class::ConnectionLost) {
        tracing::info!(cause = ?cause.message, "ending the connection");
        socket.send_error("FATAL", &cause).ok();
    }
    tokio::time::timeout(server.options.login_time, socket.close()).await.ok();
}

/// Nothing for a cancel request, which is all that its connection sends.
async fn log_in(server: &Server, socket: &mut Socket, starts_tls: bool) -> Result<Option<Session>> {
    if starts_tls {
        let Some(tls) = &server.options.tls else {
            refuse!(ProtocolViolation, "This server has no certificate for TLS.")
        };
        // Without that name, a client of another protocol could be led here.
        if !socket.secure(&tls.acceptor).await? {
            refuse!(ProtocolViolation, "A client that starts TLS at once must name `postgresql` by ALPN.");
        }
    }
    loop {
        match socket.read().await? {
            Frontend::SslNegotiation(Negotiation::PostgresSsl(_))
                if let Some(tls) = server.options.tls.as_ref().filter(|_| !socket.is_secure) =>
            {
                socket.send(Backend::SslResponse(SslResponse::Accept))?;
                socket.flush().await?;
                socket.secure(&tls.acceptor).await?;
            }
            Frontend::SslNegotiation(Negotiation::PostgresSsl(_)) => {
                socket.send(Backend::SslResponse(SslResponse::Refuse))?
            }
            Frontend::SslNegotiation(Negotiation::PostgresGss(_)) => {
                socket.send(Backend::GssEncResponse(GssEncResponse::Refuse))?
            }
            Frontend::SslNegotiation(_) => socket.stage.awaiting_frontend_ssl = false,
            Frontend::CancelRequest(request) => {
                let backend = server.engine.backends.find(request.pid);
                backend
                    .iter()
                    .filter(|backend| request.secret_key.as_i32() == Some(backend.secret))
                    .for_each(|backend| backend.cancel());
                return Ok(None);
            }
            Frontend::Startup(startup) => return open(server, socket, &startup).await.map(Some),
            _ => refuse!(ProtocolViolation, "Expected a start-up message."),
        }
        socket.flush().await?;
    }
}

async fn open(server: &Server, socket: &mut Socket, startup: &Startup) -> Result<Session> {
    socket.stage.awaiting_frontend_startup = false;
    let unknown: Vec<_> = startup.parameters.keys().filter(|name| name.starts_with(PROTOCOL_OPTION)).cloned().collect();
    if startup.protocol_number_minor > 0 || !unknown.is_empty() {
        socket.send(Backend::NegotiateProtocolVersion(NegotiateProtocolVersion::new(3 << 16, unknown)))?;
    }
    let Some(user) = startup.parameters.get("user") else {
        refuse!(ProtocolViolation, "The start-up message names no user.")
    };
    let scram = match &server.options.tls {
        Some(tls) if socket.is_secure => &tls.scram,
        Some(_) => {
            return Err(error!(TlsRequired, "This server takes only connections under TLS.")
                .with_hint("Connect with sslmode=require."));
        }
        None => &ScramServerAuth::new(),
    };
    let user = crate::login::log_in(server, user, scram, socket).await?;
    let database = startup.parameters.get("database").filter(|name| !name.is_empty()).map_or("main", String::as_str);
    let mut settings = command_line(startup.parameters.get("options").map_or("", String::as_str))?;
    let is_setting =
        |name: &str| !["user", "database", "options"].contains(&name) && !name.starts_with(PROTOCOL_OPTION);
    settings.extend(startup.parameters.clone().into_iter().filter(|(name, _)| is_setting(name)));
    Session::open(server.engine.clone(), user, socket.peer, database, &settings).await
}

/// The settings in libpq's `options`: `-c name=value --name=value`, where a backslash keeps a space.
fn command_line(options: &str) -> Result<Vec<(String, String)>> {
    let options = options.replace("\\ ", "\0");
    let words = options.split_whitespace().filter(|word| *word != "-c");
    let setting = |word: &str| {
        let bare = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) =
            bare.split_once('=').ok_or_else(|| error!(InvalidSetting, "The option '{word}' is not -c name=value."))?;
        Ok((name.to_owned(), value.replace('\0', " ")))
    };
    words.map(setting).collect()
}
