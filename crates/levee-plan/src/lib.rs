//! The binder: it decides what each name in a statement means, and what type each expression has.
//!
//! ```text
//! statement ──bind──▶ Bound { accesses, columns, parameters, action }
//! ```
//!
//! After [`bind()`] nothing looks at a name or a syntax tree. It builds DataFusion's plans itself, and keeps three
//! invariants on which the optimizer relies:
//! - Each column of a plan has an id that no other has, so two columns may share a name and none can capture another.
//! - Each expression's Arrow type is exactly that of its Levee type, so nothing is coerced later.
//! - Syntax nodes are taken apart field by field. A clause that is not honoured is refused, and a new one fails the
//!   build.
//!
//! | Module | Binds |
//! |---|---|
//! | `scope` | Names, from the inside out |
//! | `accesses` | What the statement uses, which its user must be allowed |
//! | `types` | Casts, common types and comparisons |
//! | `expression` | Literals, operators, CASE and subqueries |
//! | `function` | Calls, by the one [registry](functions) |
//! | `query` | SELECT and its clauses, joins, WITH and set operations |
//! | `table` | What a name in FROM stands for: a table now or then, a view, files or a stream |
//! | `statement` | Writes and definitions, into an [`Action`] |

mod accesses;
mod binder;
mod bound;
mod connection;
mod expression;
mod function;
mod names;
mod parameters;
mod plans;
mod query;
mod report;
mod rows;
mod scope;
mod statement;
mod table;
mod typed;
mod types;
mod writes;

pub use bound::{
    Action, Bound, CatalogChange, Dropped, Explained, Fate, Impact, Inspection, Prospect, Report, Returning, Tag,
};
pub use connection::{Connection, Environment};
pub use function::{Function, FunctionKind, dialect_functions, functions};
pub use names::{expected_tables, schema_name};
pub use parameters::Parameters;
pub use report::{Cell, batch_of_cells, batch_of_texts, cell, change_cells, fixed_columns, moment_text};
pub use rows::{
    Assignment, Check, Generated, Origins, Placement, Quarantine, Reading, RowRecipe, RowRules, Supply, Unsupplied,
};
pub use statement::{Departed, appends_literals, bind, bind_reaction, bind_rules};
pub use writes::{
    Change, Count, Effect, Export, FileInsert, IdentitySync, Input, Load, NewTable, OnConflict, Redefinition, Repeats,
    Replaced, Rule, Undo, Upsert, Validation, Work, Write,
};
