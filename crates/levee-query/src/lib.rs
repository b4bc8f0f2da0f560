//! Running DataFusion's plans over Delta tables.
//!
//! ```text
//! bound plan ──optimizer──▶ physical plan ──▶ compute threads, or `spread` over workers ──▶ rows
//! ```
//!
//! A server has one [`Runtime`], and each statement an [`Executor`] from it. The leaves of a plan are a [`DeltaTable`]
//! or a [`FileSet`], and its expressions call [`functions`]. Nothing here reads SQL or chooses a type.

pub mod arrow_serde;
mod buffer;
mod compute;
mod condition;
mod error;
mod evaluator;
mod executor;
pub mod expressions;
mod feed;
mod file_scan;
mod files;
pub mod functions;
mod interrupt;
mod join_keys;
mod join_read;
mod memory;
mod metadata;
mod names;
mod optimizer;
mod pruner;
mod row_test;
mod runs;
mod runtime;
mod scan;
mod source;
mod spill;
mod spread;
mod stoppable;
mod stream;
mod subquery;
mod table;
mod table_scan;

pub use buffer::buffered;
pub use compute::{RowStream, STACK_BYTES};
pub use error::{Planned, external};
pub use evaluator::{Compiled, Evaluator};
pub use executor::Executor;
pub use expressions::may_fail;
pub use feed::change_feed;
pub use file_scan::FileSet;
pub use interrupt::{Copying, Interrupt, Progress, Volume};
pub use join_read::JoinRead;
pub use names::{FILE_COLUMN, HIDDEN, METADATA_COLUMN, ROW_COLUMN, TRACE_COLUMN, VERSION_COLUMN, folded_schema};
pub use optimizer::barrier;
pub use pruner::Pruner;
pub use runtime::Runtime;
pub use source::Source;
pub use spread::{Sink, SinkReader, Written};
pub use stream::{Stream, StreamScan};
pub use subquery::{Question, Subquery};
pub use table::{DeltaTable, Extra};
