//! Statements are parsed by recursive descent, and the queries and expressions in them are handed to sqlparser.
//!
//! `cursor` has the pieces of grammar that all statements share, and `statement` has the entry points. Each other file
//! adds the methods for one part of the grammar to [`Cursor`].

mod access;
mod alter;
mod columns;
mod control;
mod create;
mod cursor;
mod function;
mod index;
mod inspect;
mod keys;
mod load;
mod sequence;
mod statement;
mod view;
mod write;

use cursor::Cursor;

pub use statement::{
    parse, parse_again, parse_columns, parse_expression, parse_hints, parse_name, parse_query, parse_type,
};
pub use view::qualify_tables;
