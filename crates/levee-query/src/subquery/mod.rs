//! Subqueries in expressions.
//!
//! DataFusion turns a subquery into a join. For some shapes it has no such join, and for others its join is wrong:
//! `NOT IN` under `OR` forgets NULLs, and `EXISTS` over an aggregate forgets the row that an empty input gives.
//! So `shape` leaves it only the shapes that it gets right. Any other is run by `dependent`, as SQL defines it: once
//! for each distinct set of outer values.

mod dependent;
mod lateral;
mod shape;

pub(crate) use lateral::flatten_laterals;
pub(crate) use shape::settle;
