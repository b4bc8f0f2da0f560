//! VALUES as a query. Its columns are called `col1`, `col2`, ….

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{NullHandling, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::TableSource;
use levee_error::{Result, error};
use levee_query::functions::Operation;
use levee_query::{Planned, folded_schema};
use levee_schema::{DataType, Field};
use levee_sql::tree::Values;
use levee_values::batch_of;

use crate::binder::{Binder, located};
use crate::plans::{one_row, project, unnest};
use crate::scope::Clause;
use crate::typed::{Column, Relation};
use crate::types::Text;

/// How many values each row has.
fn width(values: &Values) -> Result<usize> {
    let width = values.rows.first().map_or(0, |row| row.len());
    match values.rows.iter().find(|row| row.len() != width) {
        Some(other) => {
            located(Err(error!(InvalidQuery, "The rows of VALUES have {width} and {} values.", other.len())), other)
        }
        None => Ok(width),
    }
}

/// Rows in memory, as a plan's leaf.
fn batch_source(rows: RecordBatch) -> Result<Arc<dyn TableSource>> {
    Ok(provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).classified()?)))
}

impl Binder<'_> {
    pub(super) fn values(&mut self, values: &Values) -> Result<Relation> {
        let Values { explicit_row: _, value_keyword: _, rows } = values;
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for position in 0..width(values)? {
            let cells = self.in_scope(Vec::new(), Clause::per_row("VALUES"), |binder| {
                binder.expressions(rows.iter().map(|row| &row[position]))
            })?;
            let (cells, common) = self.unify(cells, Text::Wins)?;
            fields.push(Field::new(format!("col{}", position + 1), common));
            columns.push(cells);
        }
        if rows.len() > 1 && columns.iter().flatten().all(|cell| cell.constant().is_some()) {
            let arrays = columns.iter().map(|cells| {
                ScalarValue::iter_to_array(cells.iter().filter_map(|cell| cell.constant().cloned())).classified()
            });
            let batch =
                batch_of(folded_schema(&fields, &self.executor.zone), arrays.collect::<Result<_>>()?, rows.len())?;
            return self.scan("values", batch_source(batch)?, &fields);
        }
        let (mut outputs, mut named) = (Vec::new(), Vec::new());
        for (Field { name, data_type, .. }, mut cells) in fields.into_iter().zip(columns) {
            let value = if rows.len() == 1 {
                cells.remove(0)
            } else {
                self.apply(Operation::Array, cells, DataType::array(data_type.clone()))
            };
            let output = self.output(&name, value);
            named.push(Rc::new(Column::new(name, output.id.clone(), data_type)));
            outputs.push(output);
        }
        let (plan, ids) = (project(one_row(), outputs)?, named.iter().map(|column| column.id.clone()).collect());
        Ok(Relation::unordered(if rows.len() == 1 { plan } else { unnest(plan, ids, NullHandling::Drop)? }, named))
    }
}
