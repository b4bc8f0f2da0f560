//! Planning a view: its query as it was written, over the tables that its names meant then.

use std::sync::Arc;

use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlanBuilder};
use levee_catalog::{TableEntry, View};
use levee_error::{Result, error};
use levee_pgtypes::types::Label;
use levee_query::{HIDDEN, Planned};
use levee_schema::{Field, find_field, fold};
use levee_values::column_type;

use super::binder::{PlannedQuery, Relation};
use super::{Binder, Parameters};
use crate::context::Context;

impl Context<'_> {
    pub(super) async fn view_relation(&mut self, entry: &TableEntry, view: &Arc<View>) -> Result<Relation> {
        let own = Binder { view: Some(view.clone()), ..Binder::new(&self.executor, Parameters::Bound(Vec::new())) };
        let outer = std::mem::replace(&mut self.binder, own);
        let planned = async { self.plan_query(&*levee_sql::parse_query(&view.query)?).await }.await;
        self.binder = outer;
        let selected = planned
            .and_then(|planned| self.select_declared(planned, view))
            .map_err(|cause| cause.with_detail(format_args!("In the view {}.", entry.name)))?;
        // The alias tells `origin` where the view's plan begins.
        let (alias, columns) = (format!("{HIDDEN}view{}", entry.oid), Label::mark(entry.oid, &view.columns));
        let plan = selected.alias(alias.as_str()).and_then(LogicalPlanBuilder::build).classified()?;
        let relation: Relation = (provider_as_source(Arc::new(ViewTable::new(plan, None))), columns);
        self.binder.relations.insert(vec![alias], relation.clone());
        Ok(relation)
    }

    /// The view's own columns, whatever its tables have gained since. A scalar keeps its type too.
    fn select_declared(&self, planned: PlannedQuery, view: &View) -> Result<LogicalPlanBuilder> {
        let (present, schema) = (planned.result_columns(), planned.plan.schema());
        let column = |(position, (selected, declared)): (usize, (&String, &Field))| {
            let repeats = view.selected[..position].iter().filter(|earlier| levee_schema::same_name(earlier, selected));
            let mut found = (0..present.len()).filter(|at| find_field(&present[*at..=*at], selected).is_some());
            let index = found.nth(repeats.count()).ok_or_else(|| {
                error!(UnresolvedColumn, "The column `{selected}` was dropped or renamed.")
                    .with_hint("CREATE OR REPLACE the view.")
            })?;
            let value = Expr::Column(schema.qualified_field(index).into());
            let retyped = column_type(&value.get_type(schema).classified()?)
                .is_ok_and(|now| !now.is_nested() && now.plain() != declared.data_type.plain());
            let value = if retyped { self.binder.intrinsics.cast(value, &declared.data_type) } else { value };
            Ok(value.alias(fold(&declared.name)))
        };
        let columns = view.selected.iter().zip(&view.columns).enumerate().map(column).collect::<Result<Vec<_>>>()?;
        LogicalPlanBuilder::from(planned.plan).project(columns).classified()
    }
}
