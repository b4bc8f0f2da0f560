//! The API's errors.

use axum::http::StatusCode;
use levee_error::Error;

/// Why a request has no answer.
pub(crate) struct Failure {
    pub status: StatusCode,
    /// Unity Catalog's name for it.
    pub code: &'static str,
    pub message: String,
}

pub(crate) type Answer<T = serde_json::Value> = Result<T, Failure>;

impl Failure {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "INVALID_ARGUMENT", message)
    }

    /// What the caller may not see is not there either.
    pub(crate) fn missing(kind: &str, name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", format!("There is no {kind} {name}."))
    }
}

/// The store's own words stay in the log.
impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        tracing::warn!(cause = ?cause.message, "a request to the Unity Catalog API failed");
        let message = format!("The warehouse could not be read ({}); the server's log has more.", cause.class.name());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL", message)
    }
}
