//! The hand-written statement parser. Each file adds one family of statements to [`Cursor`].

mod alter;
mod columns;
mod control;
mod create;
mod cursor;
mod inspect;
mod keys;
mod load;
mod statement;
mod write;

use cursor::Cursor;

pub use statement::{parse, parse_columns, parse_name, parse_query, parse_type};
