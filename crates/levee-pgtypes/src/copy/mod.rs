//! COPY moves rows between client and server as a stream of bytes, in Postgres's text, CSV or binary format.
//!
//! [`CopyFormat`] is made from the statement's options. [`CopyFormat::read`] turns the client's bytes into batches, and
//! [`CopyWriter`] turns batches into messages for the client.

mod binary;
mod lines;
mod options;
mod read;
mod write;

pub use options::{CopyFormat, Kind};
pub use write::CopyWriter;
