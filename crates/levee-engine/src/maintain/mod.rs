//! Housekeeping: OPTIMIZE, REORG, VACUUM, RESTORE, and the compaction that the server starts by itself.

mod compactor;
mod optimize;
mod statement;

pub(crate) use compactor::Compactor;
pub(crate) use statement::heading;
