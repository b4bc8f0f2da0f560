//! Levee's one error type, its classes and their SQLSTATEs.
//!
//! Every crate returns the same [`Error`], so a failure reaches the client as it was raised. Its [`Class`] is for
//! programs to match on, and its message is for people. [`error!`] builds one and [`refuse!`] returns one:
//!
//! ```text
//! refuse!(TableExists, "The table {name} already exists.");
//! ```
//!
//! The client sees SQLSTATE 42P07 and `[TABLE_OR_VIEW_ALREADY_EXISTS] The table main.default.t already exists.`

mod class;
mod error;
mod notice;
mod suggestion;

pub use class::Class;
pub use error::{Error, Report, Result, Violated};
pub use notice::{Notice, Severity};
pub use suggestion::suggestion;
