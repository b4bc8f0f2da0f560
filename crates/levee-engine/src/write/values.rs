//! `INSERT … VALUES`, which needs no query plan, and in which each cell may meet its column on its own.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use datafusion::common::DFSchema;
use futures::{StreamExt, stream};
use levee_error::{Class, Result, refuse};
use levee_schema::{DataType, Definition, Evolution, Field, Matching, common_type, fit_insert};
use levee_sql::Statement;
use levee_sql::tree::{Expr, Query, SetExpr};
use levee_values::{Arrow, arrow_schema, arrow_type, batch_of, cast, column_type, reshape};

use super::Input;
use crate::bind::is_default;
use crate::context::Context;

/// Whether a query is nothing but VALUES.
pub(super) fn is_bare(query: &Query) -> bool {
    matches!(query, Query { with: None, order_by: None, limit_clause: None, fetch: None, body, locks, .. }
        if locks.is_empty() && matches!(**body, SetExpr::Values(_)))
}

/// Whether a statement appends rows that are written out in it. It reads nothing, takes no time to run, and always
/// puts an entry.
pub(crate) fn appends_literals(statement: &Statement) -> bool {
    let Statement::Insert(insert) = statement else { return false };
    let appends = !insert.overwrite && insert.replace_where.is_none() && insert.partition.is_empty();
    let query = insert.query.as_deref().filter(|query| appends && is_bare(query));
    let Some(SetExpr::Values(values)) = query.map(|query| &*query.body) else { return false };
    values.rows.iter().all(|row| row.iter().all(is_literal))
}

fn is_literal(cell: &Expr) -> bool {
    match cell {
        Expr::UnaryOp { expr, .. } | Expr::Cast { expr, .. } | Expr::Nested(expr) => is_literal(expr),
        other => matches!(other, Expr::Value(_) | Expr::TypedString(_)),
    }
}

impl Context<'_> {
    /// `targets` are the table's columns that the first cells of a row go to.
    pub(super) async fn values(
        &mut self,
        rows: &[&[Expr]],
        targets: &[&Field],
    ) -> Result<(Vec<Field>, Input<'static>)> {
        let width = rows.first().map_or(0, |row| row.len());
        if let Some(row) = rows.iter().position(|row| row.len() != width) {
            refuse!(Syntax, "Row {} of VALUES has {} values, and row 1 has {width}.", row + 1, rows[row].len());
        }
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        for index in 0..width {
            let target = targets.get(index).copied();
            let mut cells = Vec::with_capacity(rows.len());
            for row in rows {
                cells.push(self.cell(&row[index], target).await?);
            }
            let name = format!("col{}", index + 1);
            let (data_type, cells) = self.align(&cells, target, &name)?;
            arrays.push(concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).or_internal()?);
            columns.push(Field::new(name, data_type));
        }
        let batch = batch_of(arrow_schema(&columns, &self.executor.zone), arrays, rows.len())?;
        Ok((columns, Input::Rows(stream::iter([Ok(batch)]).boxed())))
    }

    async fn cell(&mut self, written: &Expr, target: Option<&Field>) -> Result<ArrayRef> {
        if let Some(value) = self.binder.literal(written)? {
            return Ok(value);
        } else if is_default(written) {
            let Some(target) = target else {
                refuse!(InvalidDefault, "DEFAULT stands where no column of the table takes it.")
            };
            return self.filler(target).await?.fill(1);
        }
        let planned = self.plan_expression(written, &DFSchema::empty()).await?;
        target.into_iter().for_each(|target| self.binder.expect(&planned, &target.data_type));
        self.evaluate(planned).await
    }

    /// Gives a column's cells one type: one that loses nothing if there is one, and otherwise the target's.
    fn align(&self, cells: &[ArrayRef], target: Option<&Field>, name: &str) -> Result<(DataType, Vec<ArrayRef>)> {
        let types = cells.iter().map(|cell| column_type(cell.data_type())).collect::<Result<Vec<_>>>()?;
        let common = types.iter().try_fold(DataType::Void, |common, cell| common_type(&common, cell));
        let rounds = |cell: &DataType| matches!(cell, DataType::Long | DataType::Decimal(..));
        let lossy = common == Some(DataType::Double) && types.iter().any(rounds);
        match (common, target.filter(|target| target.data_type != DataType::Void)) {
            (Some(common), target) if !lossy || target.is_none_or(|target| target.data_type == DataType::Float) => {
                let to = arrow_type(&common, &self.executor.zone);
                Ok((common, cells.iter().map(|cell| cast(cell, &to)).collect::<Result<_>>()?))
            }
            (_, Some(target)) => {
                let cells = cells.iter().zip(types).map(|(cell, from)| self.meet(cell, from, target));
                Ok((target.data_type.plain(), cells.collect::<Result<_>>()?))
            }
            _ => refuse!(TypeMismatch, "The values in {name} have no type in common; cast them to one."),
        }
    }

    fn meet(&self, cell: &ArrayRef, from: DataType, target: &Field) -> Result<ArrayRef> {
        let alone = Arc::new(Definition { columns: vec![target.clone()], ..Definition::default() });
        let listed = Matching::Columns(vec![target.name.clone()]);
        let fit = fit_insert(&alone, "the table", &[Field::new(&target.name, from)], 0, &listed, Evolution::Off)?;
        let Some(Some((_, shape))) = fit.sources.first() else { refuse!(Internal, "A listed column has no source.") };
        reshape(cell, shape, &arrow_type(&target.data_type, &self.executor.zone), cast)
            .map_err(|bad| bad.in_column(&target.name).reclassify(Class::CastOverflow, Class::CastOverflowInInsert))
    }
}
