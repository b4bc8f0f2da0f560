//! DataFusion, set up for Levee: a [`Runtime`] that runs plans, a [`DeltaTable`] that they can scan, and functions
//! with ANSI semantics where DataFusion's own would wrap or guess. With peers, large plans are `spread`.

mod compute;
mod failure;
mod feed;
mod files;
pub mod functions;
mod interrupt;
mod memory;
pub mod portable;
mod pruner;
mod runtime;
mod scan;
mod spread;
mod subquery;
mod table;
mod table_scan;

pub use compute::STACK_BYTES;
pub use failure::{Planned, external};
pub use feed::change_feed;
pub use files::{FileSet, METADATA_COLUMN, Provenance};
pub use interrupt::{Interrupt, Progress};
pub use pruner::Pruner;
pub use runtime::{Compiled, Executor, RowStream, Runtime};
pub use spread::{Placement, Sink, SinkReader, Written};
pub use table::{DeltaTable, Extra, FILE_COLUMN, HIDDEN, ROW_COLUMN, VERSION_COLUMN, folded_schema};
