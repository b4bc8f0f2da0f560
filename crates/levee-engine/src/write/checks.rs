//! What a table demands of each row, and what it gives a column that a write leaves out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::nullif;
use arrow::datatypes::{DataType as ArrowType, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use levee_error::{Result, error, refuse};
use levee_query::functions::is_subquery;
use levee_query::{Compiled, Planned, folded_schema};
use levee_schema::{ColumnPath, DataType, Definition, Dependency, Field, can_cast, find_field};
use levee_sql::{mentioned_paths, parse_stored};
use levee_values::{Arrow, Style, arrow_schema, arrow_type, batch_of, cast, enforce_limits, render};
use serde::{Deserialize, Serialize};

use crate::context::Context;

#[derive(Serialize, Deserialize)]
pub(crate) struct Checks {
    pub definition: Arc<Definition>,
    #[serde(with = "levee_query::portable::schema")]
    pub schema: SchemaRef,
    /// Each CHECK's name, text and test.
    constraints: Vec<(String, String, Compiled)>,
}

/// A column's DEFAULT, or NULL.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Filler {
    default: Option<Compiled>,
    #[serde(with = "levee_query::portable::data_type")]
    pub to: ArrowType,
}

/// The paths that a table's CHECK constraints mention.
pub(crate) fn dependencies(definition: &Definition) -> Result<Vec<Dependency>> {
    let mut found = Vec::new();
    for (name, expression) in definition.properties.checks() {
        let paths = mentioned_paths(&parse_stored(expression)?);
        found.extend(paths.into_iter().map(|path| Dependency { constraint: name.to_owned(), path }));
    }
    Ok(found)
}

/// Whether an expression can be evaluated on one row alone.
fn is_per_row(expression: &Expr) -> bool {
    let spans_rows = |part: &Expr| {
        is_subquery(part) || matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_))
    };
    !expression.exists(|part| Ok(spans_rows(part))).unwrap_or(true)
}

impl Context<'_> {
    /// The columns of a table, for expressions that are evaluated on its rows.
    pub(crate) fn row_schema(&self, definition: &Definition) -> Result<DFSchema> {
        self.note_target(definition);
        DFSchema::try_from(folded_schema(&definition.columns, &self.executor.zone)).classified()
    }

    pub(crate) async fn plan_check(&mut self, name: &str, text: &str, schema: &DFSchema) -> Result<Expr> {
        let test = self.plan_expression(&parse_stored(text)?, schema).await?;
        if !is_per_row(&test) || test.is_volatile() {
            refuse!(
                InvalidCheck,
                "The constraint `{name}` must depend on its row alone: no subquery, aggregate or random value."
            );
        }
        match self.type_of(&test, schema)? {
            DataType::Boolean => Ok(test),
            other => refuse!(NonBooleanCheck, "The constraint `{name}` is {other}, and not boolean: {text}"),
        }
    }

    pub(crate) async fn checks(&mut self, definition: &Arc<Definition>) -> Result<Checks> {
        let (mut planned_for, mut constraints) = (None, Vec::new());
        for (name, text) in definition.properties.checks() {
            let schema = planned_for.take().map_or_else(|| self.row_schema(definition), Ok)?;
            let compiled =
                self.plan_check(name, text, &schema).await.and_then(|test| self.executor.compile(test, &schema));
            let test = compiled
                .map_err(|cause| cause.with_detail(format_args!("In the constraint `{name}`: CHECK ({text}).")))?;
            constraints.push((name.to_owned(), text.to_owned(), test));
            planned_for = Some(schema);
        }
        Ok(Checks {
            definition: definition.clone(),
            schema: arrow_schema(&definition.columns, &self.executor.zone),
            constraints,
        })
    }

    pub(crate) async fn filler(&mut self, column: &Field) -> Result<Filler> {
        let to = arrow_type(&column.data_type, &self.executor.zone);
        let Some(text) = column.default() else { return Ok(Filler { default: None, to }) };
        let (name, no_columns) = (&column.name, DFSchema::empty());
        let unusable = |why: &str| error!(InvalidDefault, "`{name}` cannot have the default {text}: {why}");
        let default =
            self.plan_expression(&parse_stored(text)?, &no_columns).await.map_err(|cause| unusable(&cause.message))?;
        if !is_per_row(&default) {
            return Err(unusable("it holds a subquery or an aggregate."));
        }
        let from = self.type_of(&default, &no_columns)?;
        if !can_cast(&from, &column.data_type) {
            return Err(unusable(&format!("it is {from}, and the column is {}.", column.data_type)));
        }
        let filler = Filler { default: Some(self.executor.compile(default, &no_columns)?), to };
        let nullable = Field { nullable: true, ..column.clone() };
        let sample = filler.fill(1).and_then(|value| enforce_limits(&value, &nullable, &ColumnPath::of(name)));
        sample.map(|_| filler).map_err(|cause| unusable(&cause.message))
    }

    /// Refuses a definition whose constraints or defaults could not be run.
    pub(crate) async fn validate_expressions(&mut self, definition: &Arc<Definition>) -> Result<()> {
        for column in &definition.columns {
            self.filler(column).await?;
        }
        self.checks(definition).await.map(drop)
    }
}

impl Filler {
    pub(crate) fn fill(&self, rows: usize) -> Result<ArrayRef> {
        match &self.default {
            Some(default) => {
                cast(&default.evaluate(&batch_of(Arc::new(Schema::empty()), Vec::new(), rows)?)?, &self.to)
            }
            None => Ok(new_null_array(&self.to, rows)),
        }
    }
}

impl Checks {
    /// The rows as they will be stored, if every one of them is allowed. `columns` must have the table's types.
    pub(crate) fn admit(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let admit = |(values, column): (ArrayRef, &Field)| {
            let values =
                if self.definition.is_partition_column(&column.name) { empty_as_null(values, column)? } else { values };
            enforce_limits(&values, column, &ColumnPath::of(&column.name))
        };
        let columns = columns.into_iter().zip(&self.definition.columns).map(admit).collect::<Result<_>>()?;
        let batch = batch_of(self.schema.clone(), columns, rows)?;
        for (name, text, test) in &self.constraints {
            if let Some(row) = test.holds(&batch)?.values().iter().position(|holds| !holds) {
                return Err(error!(CheckViolated, "A row violates the constraint `{name}`: CHECK ({text}).")
                    .with_detail(self.show(&batch, row, &mentioned_paths(&parse_stored(text)?))?));
            }
        }
        Ok(batch)
    }

    /// The values that a row has in the columns of these paths.
    pub(crate) fn show(&self, batch: &RecordBatch, row: usize, paths: &[ColumnPath]) -> Result<String> {
        let columns = &self.definition.columns;
        let indices: std::collections::BTreeSet<_> =
            paths.iter().filter_map(|path| find_field(columns, path.0.first()?)).collect();
        let value =
            |index: usize| Ok(format!("{} = {}", columns[index].name, render(batch.column(index), row, Style::Json)?));
        Ok(format!("The row has {}.", indices.into_iter().map(value).collect::<Result<Vec<_>>>()?.join(", ")))
    }
}

/// The protocol reads an empty partition value as NULL, so that is what the constraints must judge.
pub(super) fn empty_as_null(values: ArrayRef, column: &Field) -> Result<ArrayRef> {
    let empty = match values.data_type() {
        _ if matches!(column.data_type, DataType::Char(_)) => return Ok(values),
        ArrowType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), str::is_empty),
        ArrowType::Binary => BooleanArray::from_unary(values.as_binary::<i32>(), <[u8]>::is_empty),
        _ => return Ok(values),
    };
    nullif(&values, &empty).or_internal()
}
