//! COPY to and from the client, as text, CSV or binary.
//!
//! The formats are Postgres's and not a CSV library's: an empty field is NULL and a quoted empty one is not, and a
//! CopyData message may end anywhere.

mod assemble;
mod binary;
mod options;
mod records;
mod transfer;
mod write;
