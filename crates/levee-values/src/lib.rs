//! Rows in memory: Arrow arrays under Levee's types.
//!
//! [`reshape`] brings values of one type to another by a [`levee_schema::Shape`]; every write and every read of a
//! file goes through it. [`cast`] is its leaf on write, and SQL's `CAST`.

mod assign;
mod cast;
mod input;
mod interval;
mod limits;
mod parse;
mod pattern;
mod reshape;
mod text;
mod time;
mod types;

pub use assign::{keep_unsupplied, set_field};
pub use cast::{cast, read_as};
pub use input::from_text;
pub use interval::{DAY_NANOS, intervals};
pub use limits::enforce_limits;
pub use parse::parse_decimal;
pub use pattern::DatePattern;
pub use reshape::{Leaf, check_distinct_keys, entries, field_of, reshape};
pub use text::{Style, Writer, render, writer};
pub use time::{Zone, parse_moment};
pub use types::{Arrow, arrow_field, arrow_schema, arrow_type, batch_of, column_type};
