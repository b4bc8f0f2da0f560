//! The data of a COPY, as text, CSV or binary.

mod binary;
mod lines;
mod options;
mod read;
mod write;

pub use options::{CopyFormat, Kind};
pub use write::CopyWriter;
