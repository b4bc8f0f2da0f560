//! A view is its query as it was written, over the tables that its names meant then.

use std::rc::Rc;
use std::sync::Arc;

use levee_catalog::{TableEntry, View};
use levee_error::{Class, Error, Result, error};
use levee_query::barrier;
use levee_schema::same_name;
use levee_sql::Dialect;

use super::reference::finished;
use crate::binder::{Binder, Lexical, StreamUse};
use crate::plans::filter;
use crate::typed::{Column, Relation};

impl Binder<'_> {
    /// A view reads with its owner's rights, and so may hide rows from the user.
    pub(crate) fn view(&mut self, entry: &TableEntry, view: &Arc<View>) -> Result<Relation> {
        let authority = self.transaction.authority();
        let is_own = self.shows_plan || entry.name.schema.is_temporary();
        let actor = if is_own { self.actor.clone() } else { authority.actor_in(entry) };
        let hides_rows = authority.is_restricted() && !is_own;
        let rows = self.acting(actor, |binder| binder.view_rows(entry, view))?;
        Ok(Relation { plan: filter(rows.plan, hides_rows.then(barrier)), ..rows })
    }

    /// The view has its own columns whatever shape the connection asks for. So it reads its tables as they are today,
    /// unless it is only in that shape that they have what it needs.
    pub(crate) fn view_rows(&mut self, entry: &TableEntry, view: &Arc<View>) -> Result<Relation> {
        let schema_as_of = self.schema_as_of.take();
        let mut relation = self.view_query(view);
        self.schema_as_of = schema_as_of;
        let lacks_column = |cause: &Error| matches!(cause.class, Class::UnresolvedColumn | Class::FieldNotFound);
        if schema_as_of.is_some() && relation.as_ref().is_err_and(lacks_column) {
            relation = self.view_query(view).or(relation);
        }
        let relation = relation
            .map_err(|cause| cause.without_position().with_detail(format_args!("In the view {}.", entry.name)))?;
        Ok(finished(relation, view.columns.len(), Some(entry)))
    }

    fn view_query(&mut self, view: &Arc<View>) -> Result<Relation> {
        let dialect = view.dialect.name().and_then(Dialect::named).unwrap_or(Dialect::LENIENT);
        let stream = std::mem::replace(&mut self.stream, StreamUse::Refused);
        let relation = self.apart(Lexical::new(dialect, Some(view.clone())), |binder| {
            let relation = binder.query(&*levee_sql::parse_query(&view.query, &dialect)?)?;
            binder.declared_columns(relation, view)
        });
        self.stream = stream;
        relation
    }

    /// The view's own columns, whatever its tables have gained since. A scalar keeps its type too.
    fn declared_columns(&mut self, relation: Relation, view: &View) -> Result<Relation> {
        let mut values = Vec::new();
        for (position, (selected, declared)) in view.selected.iter().zip(&view.columns).enumerate() {
            let repeats = view.selected[..position].iter().filter(|earlier| same_name(earlier, selected)).count();
            let answers =
                |column: &&Rc<Column>| same_name(&column.name, selected) || column.alias_use(selected).is_some();
            let Some(column) = relation.columns.iter().filter(answers).nth(repeats) else {
                return Err(error!(UnresolvedColumn, "The column `{selected}` was dropped or renamed.")
                    .with_hint("CREATE OR REPLACE the view."));
            };
            self.note_alias(column.alias_use(selected));
            let now = &column.data_type;
            let is_retyped = !now.is_nested()
                && levee_values::check_storable(now).is_ok()
                && now.nearest_in_delta().plain() != declared.data_type.plain();
            values.push(if is_retyped {
                let (name, then) = (&declared.name, &declared.data_type);
                self.recast =
                    Some(format!("It casts `{name}` from {now} back to {then}, which may round a value or fail."));
                self.cast(column.value(), &declared.data_type.plain())?
            } else {
                column.value()
            });
        }
        let plan = self.computed(relation.plan, values.iter_mut().map(|value| ("value", value)).collect(), true)?;
        let column = |(declared, value): (&levee_schema::Field, crate::typed::Typed)| {
            Some(Rc::new(Column::new(&declared.name, value.expr.try_as_col()?.clone(), value.data_type)))
        };
        Ok(Relation {
            plan,
            columns: view.columns.iter().zip(values).filter_map(column).collect(),
            order: relation.order,
        })
    }
}
