//! Messages to the client that do not end its statement.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Notice,
    Warning,
}

/// Something that the client should know about a statement that goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub severity: Severity,
    pub message: String,
    pub hint: Option<String>,
}

impl Notice {
    pub fn new(message: impl Into<String>) -> Self {
        Self { severity: Severity::Notice, message: message.into(), hint: None }
    }

    pub fn warning(message: impl Into<String>, hint: Option<String>) -> Self {
        Self { severity: Severity::Warning, message: message.into(), hint }
    }
}
