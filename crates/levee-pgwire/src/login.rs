//! Proving who a client is, by SCRAM-SHA-256. The server keeps no password, only what can check one.
//!
//! An unknown name goes through the same exchange as a known one and gets the same error, so the messages do not tell
//! which users exist.

use levee_catalog::{User, Verifier};
use levee_error::{Result, error, refuse};
use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth};
use pgwire::error::PgWireError;
use pgwire::messages::startup::{Authentication, PasswordMessageFamily};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};

use crate::server::Server;
use crate::socket::Socket;

const MECHANISM: &str = "SCRAM-SHA-256";
/// The same, tied to the server's certificate.
const BOUND_MECHANISM: &str = "SCRAM-SHA-256-PLUS";

/// `scram` knows the certificate, if the socket is under TLS.
pub(crate) async fn log_in(server: &Server, name: &str, scram: &ScramServerAuth, socket: &mut Socket) -> Result<User> {
    let accounts = &server.options.accounts;
    if accounts.is_empty() {
        return Ok(User::trusted(name));
    }
    let (user, verifier) = User::find(name, accounts, &server.engine.warehouse.names().await?).unzip();
    let Verifier { salt, iterations, stored_key, server_key } =
        verifier.unwrap_or_else(|| Verifier::decoy(server.decoy_key.as_bytes(), name));
    let secret = ScramSecret::Verifier { salt, iterations, stored_key, server_key };
    let offered = scram.supports_channel_binding().then_some(BOUND_MECHANISM).into_iter().chain([MECHANISM]);
    let offered: Vec<_> = offered.map(str::to_owned).collect();
    let wrong = || error!(InvalidPassword, "The password for the user `{name}` is wrong, or there is no such user.");
    let failed = |cause| match cause {
        PgWireError::InvalidPassword(_) => wrong(),
        // The library's own words may quote what the client sent.
        _ => error!(ProtocolViolation, "The client's SCRAM message is malformed, or names another certificate."),
    };
    let first =
        ask(socket, Authentication::SASL(offered.clone())).await?.into_sasl_initial_response().map_err(failed)?;
    if !offered.contains(&first.auth_method) {
        refuse!(ProtocolViolation, "Levee logs in by {MECHANISM} alone.");
    }
    let (challenge, waiting) =
        scram.on_client_first_message_with_secret(&first.data.unwrap_or_default(), secret).map_err(failed)?;
    let last =
        ask(socket, Authentication::SASLContinue(challenge.into())).await?.into_sasl_response().map_err(failed)?;
    let signature = waiting.on_client_final_message(&last.data).map_err(failed)?;
    let user = user.ok_or_else(wrong)?;
    socket.send(Backend::Authentication(Authentication::SASLFinal(signature.into())))?;
    Ok(user)
}

async fn ask(socket: &mut Socket, request: Authentication) -> Result<PasswordMessageFamily> {
    socket.send(Backend::Authentication(request))?;
    socket.flush().await?;
    match socket.read().await? {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => refuse!(ProtocolViolation, "Expected a password."),
    }
}
