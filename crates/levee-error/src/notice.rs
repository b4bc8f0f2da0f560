//! Messages to the client that do not end its statement.

/// How Postgres's clients label a [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Information, such as a schema change that a write has made.
    Notice,
    /// The statement worked, but may not have done what was meant.
    Warning,
}

/// Something that the client should know about a statement that goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether it is sent as NOTICE or as WARNING.
    pub severity: Severity,
    /// Its SQLSTATE.
    pub sqlstate: &'static str,
    /// What happened.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Notice {
    /// A NOTICE without a hint.
    pub fn new(message: impl Into<String>) -> Self {
        Self { severity: Severity::Notice, sqlstate: "00000", message: message.into(), hint: None }
    }

    /// A WARNING.
    pub fn warning(message: impl Into<String>, hint: Option<String>) -> Self {
        Self { severity: Severity::Warning, sqlstate: "01000", message: message.into(), hint }
    }

    /// A WARNING that the statement uses something which is meant to go.
    pub fn deprecation(message: impl Into<String>) -> Self {
        Self { sqlstate: "01P01", ..Self::warning(message, None) }
    }
}
