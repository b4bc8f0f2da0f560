//! Carrying out a bound write, as far as the one [`TableChange`](levee_txn::TableChange) that its transaction stages.
//!
//! ```text
//! query, VALUES, COPY, files ──load───┐
//!                                     ├──▶ pipeline: reshape and cast → defaults → checks ──▶ files ──▶ TableChange
//! UPDATE, DELETE, MERGE ──────change──┘                        └──▶ a load's bad rows, for its quarantine
//! ```
//!
//! Keys are checked by the transaction, once a statement's changes are staged. Only a load that has a use for the rows
//! which they would refuse looks for those itself, in `conflicts`.
//!
//! Every new row passes the `pipeline`, on this server or on a worker. OPTIMIZE moves rows that have passed it already,
//! so it takes only the last step. Start at [`run()`].

mod adopt;
mod change;
mod compactor;
mod conflicts;
mod cursor;
mod departures;
mod files;
mod generated;
mod identity;
mod job;
mod load;
mod old_rows;
mod optimize;
mod overwrite;
mod pipeline;
mod place;
mod returned;
mod run;
mod sieve;
mod sink;
mod spread;
mod undo;
mod versions;

pub use compactor::Compactor;
pub use files::{add_file, export};
pub use job::Counts;
pub use load::{Rejected, rehearse};
pub use pipeline::checking_step;
pub use run::{Ends, Product, run};
pub use sink::read_sink;
pub use versions::{erase, vacuum};
