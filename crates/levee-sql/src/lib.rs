//! This crate turns SQL text into [`Statement`]s. Start at [`parse`].
//!
//! Queries and expressions are parsed by sqlparser, under a dialect that joins Postgres's syntax with Databricks's. No
//! dialect of sqlparser knows the statements around them in full, so those have a recursive-descent parser here.
//! Nothing in this crate looks at the catalog.

mod ast;
mod build;
mod dialect;
mod parser;
mod stored;
mod tables;
mod tokens;
mod types;

pub use ast::*;
pub use dialect::schema_as_of;
pub use parser::{parse, parse_columns, parse_hints, parse_name, parse_query, parse_type};
pub use sqlparser::ast as tree;
pub use sqlparser::tokenizer::Span;
pub use stored::{mentioned_paths, parse_stored, stored_paths, to_stored};
pub use tokens::position;
pub use types::cast_type;
