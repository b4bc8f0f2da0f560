//! The last step of a query: its rows in their order, as a client or a table gets them. And RETURNING.

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use levee_error::{Result, error};
use levee_pgtypes::types::{Label, type_oid};
use levee_query::{buffered, folded_schema};
use levee_schema::Field;
use levee_sql::tree::SelectItem;
use tokio::sync::oneshot;

use crate::binder::Binder;
use crate::bound::Returning;
use crate::plans::{Output, project};
use crate::query::{Item, UNNAMED};
use crate::scope::{Clause, Namespace};
use crate::typed::{Relation, Typed};
use crate::writes::Redefinition;

impl Binder<'_> {
    /// A plan with exactly the relation's columns, and what a client is told of those.
    pub(super) fn result(&mut self, relation: Relation) -> Result<(LogicalPlan, Vec<Field>)> {
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for column in &relation.columns {
            let value = self.presented(column.value()).and_then(|value| self.row_as_record(value))?;
            let field = Field::new(&column.name, value.data_type.clone());
            fields.push(match column.label {
                Some(Label { type_oid: own, table, number }) => {
                    Label::put(field, Some(own).filter(|own| *own != type_oid(&value.data_type)), table, number)
                }
                None => field,
            });
            values.push(value);
        }
        Ok((self.finished(relation, values)?, fields))
    }

    /// The same for a table. `targets` are the columns that the first ones go to. One without a name is called by its
    /// position, as in VALUES.
    pub(super) fn stored_result(
        &mut self,
        relation: Relation,
        targets: &[&Field],
    ) -> Result<(LogicalPlan, Vec<Field>)> {
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for (position, column) in relation.columns.iter().enumerate() {
            let value = self.stored(column.as_written(), targets.get(position).map(|target| &target.data_type))?;
            let name = if column.name == UNNAMED { format!("col{}", position + 1) } else { column.name.clone() };
            fields.push(Field::new(name, value.data_type.clone()));
            values.push(value);
        }
        Ok((self.finished(relation, values)?, fields))
    }

    fn finished(&mut self, relation: Relation, values: Vec<Typed>) -> Result<LogicalPlan> {
        let mut seen = std::collections::HashSet::new();
        let output = |(column, value): (&std::rc::Rc<crate::typed::Column>, Typed)| match value.expr.try_as_col() {
            Some(id) if seen.insert(id.clone()) => Output::passing(id.clone(), self.arrow(&value.data_type)),
            _ => self.output(&column.name, value),
        };
        let outputs = relation.columns.iter().zip(values).map(output).collect();
        project(self.sorted(relation)?, outputs)
    }

    /// A select list over the rows that a write will have written or deleted, from the table that has this `alias`.
    pub(super) fn returning(
        &mut self,
        alias: Option<&str>,
        target: &Redefinition,
        items: &[SelectItem],
    ) -> Result<(Returning, Vec<Field>)> {
        let (sender, rows) = oneshot::channel();
        let rows = rows.map(|rows| rows.map_err(|_| error!(Internal, "The write left no rows to return.")));
        let source = buffered(folded_schema(&target.new.columns, &self.executor.zone), rows)?;
        let columns = Label::mark(self.transaction.entry(&target.table)?.oid, &target.new.columns);
        let written = self.scan(&target.table.name, source, &columns)?;
        let written = self.in_shape(written, &target.new, target.shape.as_deref())?;
        let namespace = Namespace::of(super::target::qualifier(&target.table, alias), written.columns);
        let relation = self.in_scope(vec![namespace], Clause::of_write("RETURNING"), |binder| {
            let items = binder.items(items)?;
            binder.listed(written.plan, items)
        })?;
        let (plan, fields) = self.result(relation)?;
        Ok((Returning { plan: plan.into(), rows: sender }, fields))
    }

    /// The relation of a select list that gives one row for each of a plan's.
    pub(super) fn listed(&mut self, input: LogicalPlan, mut items: Vec<Item>) -> Result<Relation> {
        let written: Vec<_> = items.iter().map(|item| item.value.clone()).collect();
        let plan =
            self.computed(input, items.iter_mut().map(|item| (item.name.as_str(), &mut item.value)).collect(), false)?;
        Ok(Relation::unordered(
            plan,
            items.into_iter().zip(written).map(|(item, written)| item.into_column(written)).collect::<Result<_>>()?,
        ))
    }
}
