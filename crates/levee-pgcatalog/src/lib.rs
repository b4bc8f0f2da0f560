//! The warehouse as Postgres's clients see it.
//!
//! `pg_catalog` and `information_schema` are real tables, which any query can join and filter. Their rows are made
//! when they are scanned, from a statement's [`Catalog`].
//! - `layout` says which system tables there are, and `contents` fills them.
//! - `scan` and `narrow` see to it that a query opens only the Delta logs that it needs.
//! - `functions` and `alias` are the catalog's functions, and `regclass` with its kin.
//! - `backends` is the list of connections behind `pg_stat_activity`.

mod alias;
mod backends;
mod catalog;
mod constraints;
mod contents;
mod functions;
mod layout;
mod narrow;
mod scan;

pub use alias::{Alias, as_oid, is_alias, needs_showing, shown};
pub use backends::{Backend, Backends, Peer, Registration};
pub use catalog::{Catalog, Viewer};
pub use functions::is_catalog_function;
pub use layout::{SYSTEM_SCHEMAS, SystemTable};
pub use narrow::NarrowByJoins;
