//! How a write's values become a table's rows. These are the settings of the row pipeline, which workers are sent too.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, SchemaRef};
use levee_query::Compiled;
use levee_schema::{Definition, Shape};
use serde::{Deserialize, Serialize};

/// What a table demands of each new row.
#[derive(Serialize, Deserialize)]
pub struct RowRules {
    /// The table after the write. It has the NOT NULLs and the lengths.
    pub definition: Arc<Definition>,
    /// Its columns in memory.
    #[serde(with = "levee_query::arrow_serde::schema")]
    pub schema: SchemaRef,
    /// Each must be true of each row.
    pub checks: Vec<Check>,
}

/// A condition on a table's row.
#[derive(Serialize, Deserialize)]
pub struct Check {
    /// The name of a CHECK constraint, or nothing for the condition of REPLACE WHERE.
    pub constraint: Option<String>,
    /// As an error quotes it.
    pub text: String,
    /// The positions of the columns that it uses.
    pub columns: Vec<usize>,
    /// The condition itself.
    pub test: Compiled,
}

/// Puts a value in one place of a row.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    /// The column's position, and then each field's.
    pub path: Vec<usize>,
    /// Where the value comes from.
    pub supply: Supply,
    /// How the value's parts pair up with the place's.
    pub shape: Shape,
    /// The place's type.
    #[serde(with = "levee_query::arrow_serde::data_type")]
    pub to: ArrowType,
    /// What becomes of the struct fields that the value lacks.
    pub unsupplied: Unsupplied,
}

/// Where an assigned value comes from.
#[derive(Serialize, Deserialize)]
pub enum Supply {
    /// The input's column at this position.
    Input(usize),
    /// An expression that names no column: a default, or a value in PARTITION.
    Expression(Compiled),
    /// It is NULL.
    Null,
}

/// What becomes of the struct fields that a value lacks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unsupplied {
    /// They become NULL.
    Null,
    /// They keep their old values.
    Kept,
}

/// For an input whose last two columns are each row's file, as a position in `files`, and its place there.
#[derive(Serialize, Deserialize)]
pub struct Origins {
    /// The files' locations.
    pub files: Vec<String>,
    /// What places are counted in: `line` or `row`.
    pub unit: String,
}
