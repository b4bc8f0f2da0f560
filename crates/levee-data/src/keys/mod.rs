//! Looking for keys among a table's rows, without an index in the store.
//!
//! ```text
//! keys ──statistics──▶ files that may hold them ──cache──▶ each one's sorted fingerprints ──merge──▶ counts
//! ```
//!
//! A file never changes, so its fingerprints are read once and never go stale. Deletion vectors are applied only to
//! the rows that match.

mod cache;
mod fingerprint;
mod range;
mod row_set;
mod sorted;

pub use cache::remember_keys;
pub use fingerprint::{Fingerprint, fingerprints};
pub use row_set::{KeyedRows, RowSet};
pub use sorted::Keys;
