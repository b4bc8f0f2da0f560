//! Passwords and tokens. Levee keeps neither, only what can check one.

use std::fmt;
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const MECHANISM: &str = "SCRAM-SHA-256";
const ITERATIONS: NonZeroU32 = NonZeroU32::MIN.saturating_add(4095);
const TOKEN_PREFIX: &str = "levee_";

/// What checks a password by SCRAM-SHA-256, as in RFC 5802. Its text is that of Postgres's `pg_authid`.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[expect(missing_docs, reason = "the names are the RFC's")]
pub struct Verifier {
    pub salt: Vec<u8>,
    pub iterations: usize,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Verifier {
    /// The verifier of a password under a new random salt.
    pub fn of_password(password: &str) -> Self {
        let (salt, mut salted) = (Uuid::new_v4().as_bytes().to_vec(), [0; digest::SHA256_OUTPUT_LEN]);
        // As in Postgres, a password that SASLprep refuses is taken as it is.
        let prepared = stringprep::saslprep(password).unwrap_or(password.into());
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, prepared.as_bytes(), &mut salted);
        let sign = |text: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), text);
        Self {
            salt,
            iterations: ITERATIONS.get() as usize,
            stored_key: digest::digest(&digest::SHA256, sign(b"Client Key").as_ref()).as_ref().to_vec(),
            server_key: sign(b"Server Key").as_ref().to_vec(),
        }
    }

    /// That of a text which is either a password or a verifier already.
    pub fn of_either(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|| Self::of_password(text))
    }

    /// One that no password fits, and that is always the same for one key and one name.
    pub fn decoy(key: &[u8], name: &str) -> Self {
        let bytes = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), name.as_bytes()).as_ref().to_vec();
        let (salt, iterations) = (bytes[..16].to_vec(), ITERATIONS.get() as usize);
        Self { salt, iterations, stored_key: bytes.clone(), server_key: bytes }
    }

    /// Reads `SCRAM-SHA-256$iterations:salt$stored_key:server_key`. Returns nothing for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        let [MECHANISM, iterations, salt, stored, server] = text.split(['$', ':']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let key = |text| STANDARD.decode(text).ok().filter(|key| key.len() == digest::SHA256_OUTPUT_LEN);
        let iterations = iterations.parse().ok().filter(|count| *count > 0)?;
        let salt = STANDARD.decode(salt).ok()?;
        Some(Self { salt, iterations, stored_key: key(stored)?, server_key: key(server)? })
    }
}

impl From<Verifier> for String {
    fn from(Verifier { salt, iterations, stored_key, server_key }: Verifier) -> Self {
        let [salt, stored, server] = [salt, stored_key, server_key].map(|bytes| STANDARD.encode(bytes));
        format!("{MECHANISM}${iterations}:{salt}${stored}:{server}")
    }
}

impl TryFrom<String> for Verifier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("a password's verifier is malformed")
    }
}

/// It shows nothing, so that no log can.
impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Verifier")
    }
}

/// What the catalog keeps of a token for the HTTP API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// The SHA-256 of the token, in hexadecimal. A token is random, so it needs no salt.
    pub hash: String,
    /// Whom it stands for.
    pub user: String,
    /// In milliseconds.
    pub created: i64,
}

impl Token {
    /// A new token for a user, and what is kept of it.
    pub fn issue(user: &str) -> (String, Self) {
        let secret = format!("{TOKEN_PREFIX}{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let kept = Self { hash: Self::hash_of(&secret), user: user.to_owned(), created: levee_store::now_millis() };
        (secret, kept)
    }

    /// The hash that a token would be kept under.
    pub fn hash_of(secret: &str) -> String {
        digest::digest(&digest::SHA256, secret.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// What names it without giving it away.
    pub fn id(&self) -> &str {
        self.hash.get(..16).unwrap_or(&self.hash)
    }
}
