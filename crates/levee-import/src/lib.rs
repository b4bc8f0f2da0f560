//! CSV, JSON and Parquet files as rows.
//!
//! ```text
//! bytes ──Layout──▶ chunks of whole records ──Records, on all cores──▶ fields ──ValueFormat──▶ typed columns
//! ```
//!
//! A [`Source`] is the files at a location, with the [`ReadOptions`] for them. It finds their columns and reads their
//! rows. COPY from a client has no files, and uses the steps above directly.

mod cells;
mod chunks;
mod columns;
mod csv;
mod dialect;
mod json;
mod listing;
mod options;
mod records;
mod source;
mod value_format;
mod write;

pub use cells::{Cells, first_failure};
pub use chunks::{Chunk, Layout, in_parallel};
pub use columns::read_as;
pub use dialect::{Dialect, Quoting};
pub use listing::{File, Selection, split_pattern};
pub use options::{Format, Purpose, ReadOptions, character};
pub use records::Records;
pub use source::{FileRows, Source};
pub use value_format::ValueFormat;
pub use write::Encoder;
