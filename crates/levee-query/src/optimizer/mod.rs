//! The rewrites between a bound plan and a physical one.
//!
//! A bound plan has exact types, no subquery nodes, and a name of its own for every column. That makes three rewrites
//! short, so they are Levee's: `simplify`, `filters` and `columns`. DataFusion's versions of them change answers: they
//! lose the NULL of `NOT IN` under OR, move a condition below an aggregate that gives a row for no input, and drop a
//! grouping key that `unnest` has made ambiguous. The order of joins is Levee's too, since it goes by what the log
//! says. Limits and common subexpressions are DataFusion's.

mod barrier;
mod coded_groups;
mod coded_keys;
mod columns;
mod estimate;
mod few_groups;
mod filters;
mod gather;
mod hash_joins;
mod join_order;
mod padding;
mod physical;
mod rules;
mod simplify;

pub use barrier::barrier;
pub(crate) use padding::Opaque;
pub(crate) use rules::{logical_rules, physical_rules};
pub(crate) use simplify::Simplifier;
