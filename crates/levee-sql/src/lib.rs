//! From SQL text to [`Statement`]s.
//!
//! Queries and expressions are sqlparser's, under a dialect that joins Postgres's syntax with Databricks's.
//! The statements around them, which no dialect of sqlparser knows in full, are parsed here by hand.

mod ast;
mod build;
mod dialect;
mod parser;
mod stored;
mod tables;
mod tokens;
mod types;

pub use ast::*;
pub use build::{select_all, select_columns};
pub use parser::{parse, parse_columns, parse_name, parse_query, parse_type};
pub use sqlparser::ast as tree;
pub use stored::{mentioned_paths, parse_stored};
pub use tokens::position;
pub use types::cast_type;
