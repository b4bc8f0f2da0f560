//! CSV, JSON, Parquet and Avro files as rows, and rows as such files.
//!
//! Files are read in two steps. The `survey` looks at as much of each as it takes to know how it is written and which
//! columns it has. Then each is decoded, a piece at a time and on all cores:
//!
//! ```text
//! CSV, JSON       bytes ──▶ text ──▶ chunks of whole records ──▶ texts ──┐
//!                                                                        ├──▶ Decoded ──settle──▶ FileRows
//! Parquet, Avro   bytes ──▶ arrays of the file's own types ──────────────┘
//! ```
//!
//! One rule holds for every format: a value reaches its column as its text would, and is never changed in silence.
//! Decoding does not fail at a value that cannot. It leaves NULL there and notes a misfit, which `settle` then turns
//! into an error, an entry in the rescued column, or a fault in the row's [`Trace`] for the quarantine.
//!
//! Start at [`Source`]. COPY from a client has no files, and uses [`Text`], [`Records`] and [`Cells`] itself.

mod avro;
mod cells;
mod chunks;
mod compression;
mod converted;
mod csv;
mod dates;
mod decoded;
mod dialect;
mod expected;
mod findings;
mod header;
mod inference;
mod json;
mod listing;
mod lookup;
mod numbers;
mod objects;
mod options;
mod records;
mod rescue;
mod seen;
mod sniff;
mod source;
mod stored;
mod survey;
mod trace;
mod typed;
mod value_format;
mod write;

pub use cells::Cells;
pub use chunks::{Chunk, Layout, Text, in_parallel};
pub use converted::Converted;
pub use csv::survey_dates;
pub use decoded::{Decoded, FileRows, Handling};
pub use dialect::{Dialect, Quoting};
pub use expected::{Expected, Others};
pub use findings::Findings;
pub use header::unique_names;
pub use json::parse_json;
pub use listing::{File, Selection, split_pattern};
pub use options::{Format, Purpose, ReadOptions, character};
pub use records::Records;
pub use sniff::{Clues, sniff};
pub use source::{Meter, Source};
pub use survey::Survey;
pub use trace::{BadRow, Trace, Tracing};
pub use typed::convert;
pub use value_format::ValueFormat;
pub use write::encode;
