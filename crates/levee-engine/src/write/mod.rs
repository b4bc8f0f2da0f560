//! The one path by which new rows enter a table.
//!
//! ```text
//! query, VALUES or COPY ──▶ Load: reshape and cast ──▶ Checks: constraints ──▶ held in the draft, or Parquet files
//! ```
//!
//! UPDATE and MERGE build their rows in `change`, and pass them through the same [`Checks`].

mod checks;
mod copy;
mod insert;
mod load;
mod options;
mod overwrite;
mod values;

pub(crate) use checks::{Checks, Filler, dependencies};
pub(crate) use load::{Input, Load};
