//! This crate shows the warehouse to Postgres's clients in the form that they expect.
//!
//! `pg_catalog` and `information_schema` hold real tables, which any query can join and filter. Their rows are made
//! when they are scanned, from a statement's [`Catalog`].
//! - `layout` says which system tables there are, and `contents` fills them.
//! - `scan` and `narrow` see to it that a query opens only the Delta logs that it needs.
//! - `functions` has the catalog's functions, and `objects` has `regclass` and the types like it.
//! - `backends` is the list of connections behind `pg_stat_activity`, and `history` that of their statements.
//! - `rights` has users, owners and grants in Postgres's terms. A user is shown only what they hold something on.

mod backends;
mod catalog;
mod constraints;
mod contents;
mod functions;
mod history;
mod index_parts;
mod layout;
mod narrow;
mod objects;
mod rights;
mod routines;
mod scan;

pub use backends::{Backend, Backends, Peer, Registration};
pub use catalog::{Catalog, Viewer};
pub use history::Ending;
pub use layout::{SYSTEM_SCHEMAS, SystemTable};
pub use narrow::NarrowByJoins;
pub use objects::IfMissing;
