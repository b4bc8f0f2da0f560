//! DataFusion, set up for Levee: a [`Runtime`] that runs plans, a [`DeltaTable`] that they can scan, and functions
//! with ANSI semantics where DataFusion's own would wrap or guess.

mod compute;
mod failure;
mod feed;
mod files;
pub mod functions;
mod interrupt;
mod memory;
mod pruner;
mod runtime;
mod scan;
mod subquery;
mod table;

pub use compute::STACK_BYTES;
pub use failure::{Planned, external};
pub use feed::change_feed;
pub use files::{FileSet, METADATA_COLUMN, Provenance};
pub use interrupt::{Interrupt, Progress};
pub use pruner::Pruner;
pub use runtime::{Compiled, Executor, RowStream, Runtime};
pub use table::{DeltaTable, Extra, FILE_COLUMN, HIDDEN, ROW_COLUMN, VERSION_COLUMN, folded_schema};
