//! `SCHEMA AS OF`: today's rows in the shape that their table had earlier.
//!
//! The table is scanned as it is today, and a projection makes the old columns of that. A column that was only renamed
//! or moved keeps its id in the plan, so a condition on it still skips files.

use std::rc::Rc;
use std::sync::Arc;

use levee_catalog::TableName;
use levee_delta::Snapshot;
use levee_error::Result;
use levee_query::functions::Operation;
use levee_schema::{DataType, Definition, Field, Shape, pair_columns};
use levee_sql::tree::Expr as Sql;
use levee_txn::{Point, Table};

use crate::binder::Binder;
use crate::plans::{Output, extend};
use crate::typed::{Column, Relation, Typed};

impl Binder<'_> {
    /// The shape that a table's `SCHEMA AS OF` asks for, or else the connection. Nothing if the table shows as it is.
    pub(crate) fn shape_of(&mut self, table: &TableName, clause: Option<&Sql>) -> Result<Option<Arc<Definition>>> {
        let point = clause.map_or(Ok(self.schema_as_of.map(Point::Millis)), |written| self.point(written, None))?;
        let Some(point) = point else { return Ok(None) };
        let interrupt = self.executor.interrupt.clone();
        let shape = interrupt.wait_for(self.participant(table)?.shape_at(point));
        Ok(shape.map_err(|cause| cause.adding(format_args!("The table is {table}.")))?.map(Arc::new))
    }

    /// The shape that the connection asks for, for rows that are read under a committed version.
    pub(super) fn shape_of_version(&self, table: &Table, version: &Snapshot) -> Result<Option<Definition>> {
        self.schema_as_of.map_or(Ok(None), |time| self.wait(table.shape_of(version, time)))
    }

    /// Rows whose first columns are those of `today`, with the columns of `shape` in place of those.
    pub(crate) fn in_shape(
        &mut self,
        rows: Relation,
        today: &Definition,
        shape: Option<&Definition>,
    ) -> Result<Relation> {
        let Some(shape) = shape else { return Ok(rows) };
        let (own, extra) = rows.columns.split_at(today.columns.len());
        let (columns, computed) = self.old_columns(own, today, shape)?;
        Ok(Relation::unordered(extend(rows.plan, computed)?, [&columns, extra].concat()))
    }

    /// The columns of `shape`, given those of `today`, and the values of those that have to be computed.
    pub(crate) fn old_columns(
        &mut self,
        present: &[Rc<Column>],
        today: &Definition,
        shape: &Definition,
    ) -> Result<(Vec<Rc<Column>>, Vec<Output>)> {
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for (field, source) in shape.columns.iter().zip(pair_columns(&today.columns, &shape.columns)) {
            let value = match source {
                Some((index, _)) if today.columns[index].data_type == field.data_type => {
                    columns.push(Rc::new(Column::of_table(field, present[index].id.clone())));
                    continue;
                }
                Some((index, pairing)) => self.narrowed(present[index].value(), pairing, field),
                None => self.null(&field.data_type)?,
            };
            let output = self.output(&field.name, value);
            columns.push(Rc::new(Column::of_table(field, output.id.clone())));
            computed.push(output);
        }
        Ok((columns, computed))
    }

    fn narrowed(&self, value: Typed, pairing: Shape, Field { data_type, .. }: &Field) -> Typed {
        let narrow = |length| self.apply(Operation::Narrow(pairing, length), [value], data_type.plain());
        match data_type {
            DataType::Varchar(length) => narrow(Some(*length)),
            DataType::Char(length) => self.apply(Operation::Pad(*length), [narrow(Some(*length))], data_type.clone()),
            _ => narrow(None),
        }
    }
}
