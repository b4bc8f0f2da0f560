//! `INSERT … VALUES`, which needs no plan, and in which each cell may meet its column on its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::concat;
use datafusion::common::ScalarValue;
use levee_error::{Class, Error, Result, refuse};
use levee_import::{BadRow, Trace};
use levee_query::Planned;
use levee_schema::{DataType, Definition, Evolution, Field, Matching, common_type, fit_insert};
use levee_sql::Statement;
use levee_sql::tree::{Expr as Sql, Query, SetExpr, Values};
use levee_values::{Arrow, Style, arrow_schema, batch_of, cast, render, reshape};

use crate::binder::{Binder, located};
use crate::scope::Clause;

/// A value, and its type.
type Cell = (ScalarValue, DataType);

/// The rows of a query that is nothing but VALUES.
pub(super) fn bare_values(query: &Query) -> Option<&Values> {
    match query {
        Query { with: None, order_by: None, limit_clause: None, fetch: None, body, locks, .. }
            if locks.is_empty()
                && let SetExpr::Values(values) = &**body =>
        {
            Some(values)
        }
        _ => None,
    }
}

/// Whether a statement appends rows that are written out in it. It reads nothing, takes no time to run, and always
/// puts an entry in the log.
pub fn appends_literals(statement: &Statement) -> bool {
    let Statement::Insert(insert) = statement else { return false };
    let appends = !insert.overwrite
        && insert.replace_where.is_none()
        && insert.partition.is_empty()
        && insert.with.is_none()
        && insert.on_conflict.is_none();
    let values = insert
        .query
        .as_deref()
        .filter(|_| appends && !statement.has_quarantine() && !statement.is_idempotent())
        .and_then(bare_values);
    values.is_some_and(|values| values.rows.iter().all(|row| row.iter().all(is_literal)))
}

fn is_literal(cell: &Sql) -> bool {
    match cell {
        Sql::UnaryOp { expr, .. } | Sql::Cast { expr, .. } | Sql::Nested(expr) => is_literal(expr),
        other => matches!(other, Sql::Value(_) | Sql::TypedString(_)),
    }
}

/// Whether an expression is the word `DEFAULT`.
pub(super) fn is_default(written: &Sql) -> bool {
    matches!(written, Sql::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// One row of some columns' cells, by the columns' names.
fn as_json(columns: &[(String, Vec<Cell>)], row: usize) -> Result<String> {
    let member = |(name, cells): &(String, Vec<Cell>)| {
        let value = Some(&cells[row].0).filter(|value| !value.is_null());
        let value =
            value.map_or(Ok("null".to_owned()), |value| render(&value.to_array().classified()?, 0, Style::Json))?;
        Ok(format!("{}:{value}", serde_json::Value::from(name.as_str())))
    };
    Ok(format!("{{{}}}", columns.iter().map(member).collect::<Result<Vec<_>>>()?.join(",")))
}

impl Binder<'_> {
    /// `targets` are the table's columns that the first cells of a row go to.
    ///
    /// If it `keeps_faults` and a cell does not fit its column, the rows get a last column with their traces.
    pub(super) fn inserted_values(
        &mut self,
        rows: &[&[Sql]],
        targets: &[&Field],
        keeps_faults: bool,
    ) -> Result<(RecordBatch, Vec<Field>)> {
        let width = rows.first().map_or(0, |row| row.len());
        if let Some(row) = rows.iter().position(|row| row.len() != width) {
            refuse!(Syntax, "Row {} of VALUES has {} values, and row 1 has {width}.", row + 1, rows[row].len());
        }
        let (mut columns, mut arrays, mut written) = (Vec::new(), Vec::new(), Vec::new());
        let mut faults = keeps_faults.then(BTreeMap::new);
        self.in_scope(Vec::new(), Clause::per_row("VALUES"), |binder| {
            (0..width).try_for_each(|position| {
                let (target, name) = (targets.get(position).copied(), format!("col{}", position + 1));
                let cells: Vec<_> = rows
                    .iter()
                    .map(|row| located(binder.cell(&row[position], target), &row[position]))
                    .collect::<Result<_>>()?;
                written
                    .extend(keeps_faults.then(|| (target.map_or(&name, |target| &target.name).clone(), cells.clone())));
                let (array, data_type) = binder.column_of_cells(cells, target, &name, faults.as_mut())?;
                arrays.push(array);
                columns.push(Field::new(name, data_type));
                Ok(())
            })
        })?;
        let Some(faults) = faults.filter(|faults| !faults.is_empty()) else {
            return Ok((batch_of(arrow_schema(&columns, &self.executor.zone), arrays, rows.len())?, columns));
        };
        let bad_row = |(row, cause)| Ok((row, BadRow { cause, data: Some(as_json(&written, row)?) }));
        let bad_rows = faults.into_iter().map(bad_row).collect::<Result<_>>()?;
        arrays.push(Trace::build((0, &vec![0; rows.len()]), bad_rows, None, &[])?);
        Ok((RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array))).or_internal()?, columns))
    }

    fn cell(&mut self, written: &Sql, target: Option<&Field>) -> Result<Cell> {
        let value = match target {
            _ if !is_default(written) => {
                self.expression(written).and_then(|value| self.stored(value, target.map(|target| &target.data_type)))?
            }
            None => refuse!(InvalidDefault, "DEFAULT stands where no column of the table takes it."),
            Some(target) => match self.default_value(target)? {
                Some(default) => self.cast(default, &target.data_type.plain())?,
                None => self.null(&target.data_type.plain())?,
            },
        };
        let data_type = value.data_type.clone();
        Ok((self.evaluate(value)?, data_type))
    }

    /// Gives a column's cells one type: one that loses nothing if there is one, and otherwise the target's.
    ///
    /// With `faults`, a cell that the target cannot hold is NULL, and noted there.
    fn column_of_cells(
        &self,
        cells: Vec<Cell>,
        target: Option<&Field>,
        name: &str,
        mut faults: Option<&mut BTreeMap<usize, Error>>,
    ) -> Result<(ArrayRef, DataType)> {
        let common = cells.iter().try_fold(DataType::Void, |common, (_, own)| common_type(&common, own));
        let rounds = |(_, own): &Cell| matches!(own, DataType::Long | DataType::Decimal(..));
        let is_lossy = common == Some(DataType::Double) && cells.iter().any(rounds);
        let (arrays, data_type) = match (common, target.filter(|target| target.data_type != DataType::Void)) {
            (Some(common), _) if !common.is_nested() && cells.iter().all(|(_, own)| *own == common) => {
                return Ok((
                    ScalarValue::iter_to_array(cells.into_iter().map(|(value, _)| value)).classified()?,
                    common,
                ));
            }
            (Some(common), target) if !is_lossy || target.is_none_or(|target| target.data_type == DataType::Float) => {
                let to = self.arrow(&common);
                (
                    cells
                        .iter()
                        .map(|(value, _)| cast(&value.to_array().classified()?, &to))
                        .collect::<Result<Vec<_>>>()?,
                    common,
                )
            }
            (_, Some(target)) => {
                let converted = |(row, cell)| match (self.as_target(cell, target), faults.as_mut()) {
                    (Err(cause), Some(faults)) if cause.class.concerns_row() => {
                        faults.entry(row).or_insert(cause);
                        Ok(new_null_array(&self.arrow(&target.data_type), 1))
                    }
                    (outcome, _) => outcome,
                };
                (cells.into_iter().enumerate().map(converted).collect::<Result<_>>()?, target.data_type.plain())
            }
            _ => refuse!(TypeMismatch, "The values in {name} have no type in common; cast them to one."),
        };
        Ok((concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()?, data_type))
    }

    /// One cell under its column's type, by the rules of a write.
    fn as_target(&self, (value, from): Cell, target: &Field) -> Result<ArrayRef> {
        let alone = Arc::new(Definition { columns: vec![target.clone()], ..Definition::default() });
        let listed = Matching::Columns(vec![target.name.clone()]);
        let fit = fit_insert(&alone, "the table", &[Field::new(&target.name, from)], 0, &listed, Evolution::Off)?;
        let Some(Some((_, shape))) = fit.sources.first() else { refuse!(Internal, "A listed column has no source.") };
        reshape(&value.to_array().classified()?, shape, &self.arrow(&target.data_type), cast)
            .map_err(|bad| bad.in_column(&target.name).reclassify(Class::CastOverflow, Class::CastOverflowInInsert))
    }
}
