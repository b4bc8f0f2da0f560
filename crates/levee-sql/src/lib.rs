//! This crate turns SQL text into [`Statement`]s. Start at [`parse`].
//!
//! Queries and expressions are parsed by sqlparser, under a grammar that joins Postgres's syntax with Databricks's. No
//! dialect of sqlparser knows the statements around them in full, so those have a recursive-descent parser here.
//! Nothing in this crate looks at the catalog.

mod ast;
mod build;
mod dialect;
mod forms;
mod grammar;
mod parser;
mod print;
mod respell;
mod shown;
mod stored;
mod tables;
mod tokens;
mod types;

pub use ast::*;
pub use dialect::Dialect;
pub use forms::marked;
pub use grammar::{EXCLUSION_MARK, schema_as_of};
pub use parser::{
    parse, parse_again, parse_columns, parse_expression, parse_hints, parse_name, parse_query, parse_type,
    qualify_tables,
};
pub use print::Printer;
pub use shown::Shown;
pub use sqlparser::ast as tree;
pub use sqlparser::tokenizer::Span;
pub use stored::{
    SPARKS, is_marked_as_sparks, mentioned_paths, parse_stored, shown_check, shown_expression, stored_paths, to_stored,
    with_column_renamed,
};
pub use tokens::position;
pub use types::{cast_type, fewer_digits};
