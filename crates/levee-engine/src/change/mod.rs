//! Changing rows: MERGE, UPDATE, DELETE and TRUNCATE, by one planner.
//!
//! Each becomes a list of rules, and one query that says which rule fires where:
//!
//! ```text
//! target (+ source) ──▶ rule, file, row, assigned values ──sort by file and row──▶ apply, one file at a time
//! ```
//!
//! The query reads only the columns that conditions and right-hand sides name, and its sort spills. `apply` then walks
//! each touched file once, in step with the changes, so no table has to fit in memory. An update is a delete and an
//! insert: the old row is left out of the rewritten file, or marked in its deletion vector.

mod apply;
mod assign;
mod cursor;
mod merge;
mod modify;
mod plan;

pub(crate) use apply::Changer;
pub(crate) use plan::check_condition;
