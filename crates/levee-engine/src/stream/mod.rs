//! `STREAM(t)`: a table's rows as they are committed.
//!
//! The query is planned once, over a scan of no files. Then it runs for each run of commits, with their new files in
//! the scan's place. Which files those are, and what ends a stream, is `levee_delta`'s to say.

mod open;
mod run;

pub(crate) use open::Destination;
pub(crate) use run::{Position, Stream};
