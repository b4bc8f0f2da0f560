//! CSV, JSON and Parquet files as rows.
//!
//! ```text
//! bytes ──chunks──▶ text, cut where a record ends ──on all cores──▶ records ──spelling──▶ typed columns
//! ```
//!
//! A [`Source`] is the files at a location under a [`ReadOptions`]. It finds their `columns`, and reads each as `csv`,
//! `json` or Parquet. COPY from a client uses the same `chunks`, `records` and `spelling`.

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
