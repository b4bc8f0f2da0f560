//! How a write's values become a table's rows. These are the settings of the row pipeline, which workers are sent too.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, SchemaRef};
use levee_query::Compiled;
use levee_schema::{DataType, Definition, Field, Shape};
use levee_values::{Projection, Zone};
use serde::{Deserialize, Serialize};

/// What a table demands of each new row.
#[derive(Serialize, Deserialize)]
pub struct RowRules {
    /// The table after the write, perhaps [with hidden columns](Definition::with_hidden). It has the NOT NULLs and
    /// the lengths.
    pub definition: Arc<Definition>,
    /// Its columns in memory.
    #[serde(with = "levee_query::arrow_serde::schema")]
    pub schema: SchemaRef,
    /// Leaves out the hidden columns, if there are any. Only data files get those.
    pub visible: Option<Projection>,
    /// The columns that follow from the others.
    pub generated: Vec<Generated>,
    /// Each must be true of each row.
    pub checks: Vec<Check>,
}

/// A generated column. It is computed where it is given no value, and one that it is given has to be the same.
#[derive(Serialize, Deserialize)]
pub struct Generated {
    /// The column's position.
    pub position: usize,
    /// Those of the columns that it is made of.
    pub inputs: Vec<usize>,
    /// Its value on a row without hidden columns.
    pub value: Compiled,
    /// The rows of a VALUES that say DEFAULT for it, while others give a value.
    pub default_rows: Vec<usize>,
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
    /// The column's position, and then each field's. It is empty for a place that only an old shape has.
    pub path: Vec<usize>,
    /// Where the value comes from.
    pub supply: Supply,
    /// How the value's parts pair up with the place's.
    pub shape: Shape,
    /// The place's type, as the statement sees it.
    #[serde(with = "levee_query::arrow_serde::data_type")]
    pub to: ArrowType,
    /// What becomes of the struct fields that the value lacks.
    pub unsupplied: Unsupplied,
    /// If the place is stored otherwise than the statement sees it.
    pub placement: Option<Placement>,
}

/// How a value gets from a place as its statement sees it to the place as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Placement {
    /// As the statement sees it. It, or a field inside it, may be [gone](Field::is_gone).
    pub seen: Field,
    /// How its parts pair up with the stored ones. An update leaves those alone that it cannot see.
    pub shape: Shape,
    /// The stored type.
    #[serde(with = "levee_query::arrow_serde::data_type")]
    pub to: ArrowType,
}

/// Makes a table's rows from other rows, outside any plan.
pub struct RowRecipe {
    /// They read the other rows.
    pub assignments: Vec<Assignment>,
    /// What the table demands.
    pub rules: RowRules,
}

/// Where an assigned value comes from.
#[derive(Serialize, Deserialize)]
pub enum Supply {
    /// The input's column at this position.
    Input(usize),
    /// A value in PARTITION, which names no column.
    Expression(Compiled),
    /// A default, which names none either.
    Default(Compiled),
    /// The expression after USING, on the input's columns. A NULL struct around its place stays NULL.
    Conversion(Compiled),
    /// The column is [generated](Generated).
    Generated,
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

/// Where the rows of an input are from, whose last column is each one's [trace](levee_import::Trace).
#[derive(Serialize, Deserialize)]
pub enum Origins {
    /// From files.
    Files {
        /// Their locations, in the order in which a trace numbers them.
        locations: Vec<String>,
        /// What places in them are counted in: `line` or `row`.
        unit: String,
    },
    /// From the client's COPY data.
    Client,
    /// From the statement's own VALUES.
    Values,
}

impl Origins {
    /// What a row's place is counted in, if it has one.
    pub fn unit(&self) -> Option<&str> {
        match self {
            Self::Files { unit, .. } => Some(unit),
            Self::Client => Some("line"),
            Self::Values => None,
        }
    }
}

/// Has a column of the input brought to its table's type by the rules for a file's values, before any assignment.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// Its position in the input.
    pub position: usize,
    /// The type that it has there.
    pub from: DataType,
    /// The column that it is for.
    pub to: Field,
    /// That of the statement.
    pub zone: Zone,
}

/// Where a load's bad rows go.
pub struct Quarantine {
    /// The full name of the table that takes them.
    pub table: String,
    /// That of the table which they were meant for.
    pub target: String,
    /// The statement's time.
    pub failed_at: Option<String>,
    /// More than so many fail the statement.
    pub max_errors: Option<u64>,
    /// That of the statement.
    pub zone: Zone,
}

impl Quarantine {
    /// The columns of every such table.
    pub fn columns() -> Vec<Field> {
        use DataType::{Long, String as Text, Timestamp};
        let columns = [("failed_at", Timestamp), ("target", Text), ("source", Text), ("line", Long)];
        let columns = columns.into_iter().chain(["error_class", "message", "data"].map(|name| (name, Text)));
        columns.map(|(name, data_type)| Field::new(name, data_type)).collect()
    }
}
