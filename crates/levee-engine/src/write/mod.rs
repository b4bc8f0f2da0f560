//! The one path by which new rows enter a table.
//!
//! ```text
//! query, VALUES, COPY or files ──▶ Load: reshape and cast ──▶ Checks: constraints ──▶ held in the draft, or Parquet files
//! ```
//!
//! UPDATE and MERGE build their rows in `change`, and pass them through the same [`Checks`].

mod checks;
mod conform;
mod copy;
mod copy_into;
mod insert;
mod load;
mod options;
mod overwrite;
mod values;

pub(crate) use checks::{Checks, Filler, dependencies};
pub(crate) use conform::Conformer;
pub(crate) use copy_into::COUNTS as COPY_INTO_COUNTS;
pub(crate) use load::write_rows;
pub(crate) use load::{Input, Load};
pub(crate) use values::appends_literals;
