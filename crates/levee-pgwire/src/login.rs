//! Proving who a client is, by SCRAM-SHA-256. The server keeps no password, only what can check one.
//!
//! An unknown name goes through the same exchange as a known one and gets the same error, so the messages do not tell
//! which users exist.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use levee_catalog::{Role, User};
use levee_error::{Result, error, refuse};
use pgwire::api::auth::sasl::scram::{ScramSecret, ScramServerAuth, gen_salted_password};
use pgwire::error::PgWireError;
use pgwire::messages::startup::{Authentication, PasswordMessageFamily};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use ring::{digest, hmac};
use uuid::Uuid;

use crate::socket::Socket;

const MECHANISM: &str = "SCRAM-SHA-256";
/// The same, tied to the server's certificate.
const BOUND_MECHANISM: &str = "SCRAM-SHA-256-PLUS";
const ITERATIONS: usize = 4096;

/// What checks a password. Its text is that of Postgres's `pg_authid`.
#[derive(Clone)]
pub struct Verifier {
    salt: Vec<u8>,
    iterations: usize,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

/// One user's credentials and rights.
pub struct Account {
    /// What checks the user's password.
    pub verifier: Verifier,
    /// What the user may do once logged in.
    pub role: Role,
}

/// The users who may log in. With no accounts, any name is trusted and has every right.
pub struct Accounts {
    known: BTreeMap<String, Account>,
    /// Gives an unknown name a steady salt, so that it looks like a known one.
    decoy: hmac::Key,
}

impl Verifier {
    /// The verifier of a password under a new random salt, as in section 3 of RFC 5802.
    pub fn of_password(password: &str) -> Self {
        let salt = Uuid::new_v4().as_bytes().to_vec();
        let salted = hmac::Key::new(hmac::HMAC_SHA256, &gen_salted_password(password, &salt, ITERATIONS));
        let stored_key = digest::digest(&digest::SHA256, hmac::sign(&salted, b"Client Key").as_ref()).as_ref().to_vec();
        Self {
            salt,
            iterations: ITERATIONS,
            stored_key,
            server_key: hmac::sign(&salted, b"Server Key").as_ref().to_vec(),
        }
    }

    /// Reads the form that [`Self::to_text`] writes. Returns nothing for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        let [MECHANISM, iterations, salt, stored, server] = text.split(['$', ':']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let key = |text| STANDARD.decode(text).ok().filter(|key| key.len() == 32);
        let iterations = iterations.parse().ok().filter(|count| *count > 0)?;
        let salt = STANDARD.decode(salt).ok()?;
        Some(Self { salt, iterations, stored_key: key(stored)?, server_key: key(server)? })
    }

    /// The verifier as `SCRAM-SHA-256$iterations:salt$stored_key:server_key`.
    pub fn to_text(&self) -> String {
        let [salt, stored, server] =
            [&self.salt, &self.stored_key, &self.server_key].map(|bytes| STANDARD.encode(bytes));
        format!("{MECHANISM}${}:{salt}${stored}:{server}", self.iterations)
    }
}

impl Accounts {
    /// Takes the accounts by user name, in which case matters.
    pub fn new(known: BTreeMap<String, Account>) -> Self {
        Self { known, decoy: hmac::Key::new(hmac::HMAC_SHA256, Uuid::new_v4().as_bytes()) }
    }

    /// Whether there are no accounts, so that no password is asked for.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// `scram` knows the certificate, if the socket is under TLS.
    pub(crate) async fn log_in(&self, name: &str, scram: &ScramServerAuth, socket: &mut Socket) -> Result<User> {
        if self.is_empty() {
            return Ok(User { name: name.to_owned(), role: Role::Schema });
        }
        let account = self.known.get(name);
        let Verifier { salt, iterations, stored_key, server_key } =
            account.map_or_else(|| self.decoy_for(name), |account| account.verifier.clone());
        let secret = ScramSecret::Verifier { salt, iterations, stored_key, server_key };
        let offered = scram.supports_channel_binding().then_some(BOUND_MECHANISM).into_iter().chain([MECHANISM]);
        let offered: Vec<_> = offered.map(str::to_owned).collect();
        let wrong =
            || error!(InvalidPassword, "The password for the user `{name}` is wrong, or there is no such user.");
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
        let account = account.ok_or_else(wrong)?;
        socket.send(Backend::Authentication(Authentication::SASLFinal(signature.into())))?;
        Ok(User { name: name.to_owned(), role: account.role })
    }

    fn decoy_for(&self, name: &str) -> Verifier {
        let key = hmac::sign(&self.decoy, name.as_bytes()).as_ref().to_vec();
        Verifier { salt: key[..16].to_vec(), iterations: ITERATIONS, stored_key: key.clone(), server_key: key }
    }
}

async fn ask(socket: &mut Socket, request: Authentication) -> Result<PasswordMessageFamily> {
    socket.send(Backend::Authentication(request))?;
    socket.flush().await?;
    match socket.read().await? {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => refuse!(ProtocolViolation, "Expected a password."),
    }
}
