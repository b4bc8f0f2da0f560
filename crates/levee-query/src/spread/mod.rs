//! Running a plan on several servers.
//!
//! ```text
//! coordinator   plan ──cut into stages──▶ …                     ◀── rows, or reports of written files ── commit
//! workers                         scan ──shuffle──▶ join, aggregate ──▶ sink
//! ```
//!
//! datafusion-distributed cuts the plan, and moves the rows. `planner` decides whether it gets the plan, and `codec`
//! carries what is Levee's own: scans, functions and the `sink` that writes files. `run` tries again without a worker
//! that is lost.
//!
//! Invariants:
//! - A worker is sent all that it needs, and reads no log. So all workers see the statement's own snapshot.
//! - A worker only writes files of new names, which nothing refers to until the coordinator commits.
//! - A plan of which any part cannot be sent runs whole on its own server.

mod codec;
mod compiled;
mod planner;
mod run;
mod sink;

pub(crate) use planner::Spreader;
pub use sink::{Sink, SinkReader, Written};
