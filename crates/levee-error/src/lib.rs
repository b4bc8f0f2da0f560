//! Levee's one error type, its classes and their SQLSTATEs.

mod class;
mod error;
mod notice;
mod suggestion;

pub use class::Class;
pub use error::{Error, Report, Result};
pub use notice::{Notice, Severity};
pub use suggestion::suggestion;
