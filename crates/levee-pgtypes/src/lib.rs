//! Data as Postgres's clients spell it. This knows no socket and no query.
//!
//! - `types` pairs Levee's types with Postgres's.
//! - `value` turns Arrow arrays into the text and binary formats, and back.
//! - `copy` does the same for the data of a COPY.

mod copy;
pub mod types;
mod value;

pub use copy::{CopyFormat, CopyWriter, Kind};
pub use value::{Format, RowEncoder, UNKNOWN, argument, declared_type, message, parameter, record_texts};
