//! Errors in Postgres's form: a short message, a DETAIL of facts and a HINT of what to do.

use std::fmt;
use std::ops::Deref;

use crate::Class;

/// A result whose error is Levee's own unless another is named.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement or a connection failed. It dereferences to its [`Report`], which is boxed to keep results small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Report>);

/// The fields of an [`Error`], which are sent to the client as an ErrorResponse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The kind of error, which gives the SQLSTATE.
    pub class: Class,
    /// What went wrong, in a sentence or two.
    pub message: String,
    /// Further facts, one on each line.
    pub detail: Option<String>,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// Where in the statement's text the fault lies, in characters from 1.
    pub position: Option<usize>,
    /// The constraint that a row breaks, for programs that map it to a message of their own.
    pub violated: Option<Violated>,
}

/// A constraint, with where it is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is a bare name")]
pub struct Violated {
    pub schema: String,
    pub table: String,
    pub constraint: String,
}

/// Builds an [`Error`] of a class from a format string.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)*) => { $crate::Error::new($crate::Class::$class, format!($($message)*)) };
}

/// Returns an [`Error`] of a class from a format string.
#[macro_export]
macro_rules! refuse {
    ($($arguments:tt)*) => { return Err($crate::error!($($arguments)*).into()) };
}

impl Error {
    /// An error with no detail, hint or position.
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            class,
            message: message.into(),
            detail: None,
            hint: None,
            position: None,
            violated: None,
        }))
    }

    /// Replaces the class, and keeps the words.
    pub fn with_class(mut self, class: Class) -> Self {
        self.0.class = class;
        self
    }

    /// Changes the class if it is `from`: some statements have their own name for a general fault.
    pub fn reclassify(self, from: Class, to: Class) -> Self {
        if self.class == from { self.with_class(to) } else { self }
    }

    /// Adds a sentence to the message.
    pub fn adding(mut self, sentence: impl fmt::Display) -> Self {
        self.0.message = format!("{} {sentence}", self.0.message);
        self
    }

    /// Adds a line to the DETAIL.
    pub fn with_detail(mut self, line: impl fmt::Display) -> Self {
        self.0.detail = Some(self.0.detail.take().map_or_else(|| line.to_string(), |old| format!("{old}\n{line}")));
        self
    }

    /// Takes away the DETAIL.
    pub fn without_detail(mut self) -> Self {
        self.0.detail = None;
        self
    }

    /// Says which column a bad value was meant for.
    pub fn in_column(self, name: &str) -> Self {
        self.with_detail(format_args!("In column `{name}`."))
    }

    /// Sets the HINT, in place of any earlier one.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Names the constraint that a row breaks.
    pub fn violating(mut self, constraint: Violated) -> Self {
        self.0.violated = Some(constraint);
        self
    }

    /// For an error in a text that the client did not send, such as a view's.
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }

    /// Sets the position unless there is one already, since the innermost caller knows it best.
    pub fn at(mut self, position: Option<usize>) -> Self {
        self.0.position = self.0.position.or(position);
        self
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.class.name(), self.message)
    }
}

impl std::error::Error for Error {}
