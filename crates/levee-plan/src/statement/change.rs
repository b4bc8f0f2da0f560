//! What UPDATE, DELETE and MERGE share: a scan of the target that numbers its rows, and the query that finds the
//! changes.
//!
//! ```text
//! target (+ source) ──▶ for each row that a rule fires for: the rule, the row's file and position, the assigned values
//! ```

use std::sync::Arc;

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use levee_delta::FileFilter;
use levee_error::{Result, refuse};
use levee_query::{DeltaTable, Extra, JoinRead, Pruner};
use levee_schema::{Definition, Field, same_name};

use super::target::qualifier;
use crate::binder::Binder;
use crate::expression::when;
use crate::plans::{extend, filter, project};
use crate::scope::Namespace;
use crate::typed::Typed;
use crate::writes::Redefinition;

pub(super) struct TargetScan {
    pub table: DeltaTable,
    pub plan: LogicalPlan,
    pub namespace: Namespace,
    /// The name by which the statement calls the table.
    pub alias: String,
    /// A row's file, which is NULL where a join found no target row, and its position there.
    pub file: Typed,
    pub row: Typed,
}

impl TargetScan {
    /// Refuses a source that goes by the target's name, since a condition could not tell the two apart.
    pub(super) fn check_distinct_from(&self, sources: &[Namespace]) -> Result<()> {
        if sources.iter().flat_map(|source| &source.tables).any(|table| table.answers_to(&[&self.alias])) {
            refuse!(
                AmbiguousReference,
                "`{}` names both the target and a source; give one of them an alias.",
                self.alias
            );
        }
        Ok(())
    }
}

impl Binder<'_> {
    /// The target's rows under one of its definitions.
    pub(super) fn scan_target(
        &mut self,
        target: &Redefinition,
        definition: &Arc<Definition>,
        alias: Option<&str>,
    ) -> Result<TargetScan> {
        // The statement records its reads by its own condition, whatever the optimizer pushes into this scan.
        let table =
            DeltaTable { definition: definition.clone(), reads: None, ..self.current(&target.table, Extra::RowIds)? };
        let mut relation = self.shaped_scan(&target.table.name, table.clone(), target.shape.as_deref(), None)?;
        let ids = relation.columns.split_off(target.shape.as_ref().unwrap_or(definition).columns.len());
        relation.columns.extend(ids.get(2).cloned());
        self.watch_target(&target.table, &relation.columns)?;
        let namespace = Namespace::of(qualifier(&target.table, alias), relation.columns);
        let alias = alias.unwrap_or(&target.table.name).to_owned();
        Ok(TargetScan { table, plan: relation.plan, namespace, alias, file: ids[0].value(), row: ids[1].value() })
    }

    /// Selects the files that may hold a row for which the terms of a condition on the target alone are true.
    pub(super) fn files_read(&self, target: &TargetScan, condition: Option<&Expr>) -> Arc<Pruner> {
        let is_own = |term: &&Expr| {
            term.column_refs()
                .iter()
                .all(|column| column.relation == target.file.expr.try_as_col().and_then(|file| file.relation.clone()))
        };
        let own: Vec<_> = condition.into_iter().flat_map(split_conjunction).filter(is_own).cloned().collect();
        Arc::new(Pruner::new(self.executor, &target.table.definition, &own))
    }

    /// What a statement counts as having read of its target. `joined` are the pairs of rows that its condition selects,
    /// if it has other tables. Where conflicts go by rows, only a row with a partner counts then.
    pub(super) fn rows_read(
        &mut self,
        target: &TargetScan,
        files: &Arc<Pruner>,
        joined: Option<(LogicalPlan, Expr)>,
    ) -> Result<Arc<dyn FileFilter>> {
        let table = &target.table.definition;
        let Some((pairs, condition)) = joined.filter(|_| table.properties.conflicts_by_row()) else {
            return Ok(files.clone());
        };
        let scan = target.file.expr.try_as_col().and_then(|file| file.relation.clone());
        let own: Vec<_> = condition.column_refs().into_iter().filter(|column| column.relation == scan).collect();
        let is_used = |column: &&Field| own.iter().any(|used| same_name(&used.name, &column.name));
        let columns: Vec<_> = table.columns.iter().filter(is_used).cloned().collect();
        // An old shape's columns and `_metadata` are not the table's own.
        if columns.len() < own.len() || !matches!(target.plan, LogicalPlan::TableScan(_)) {
            return Ok(files.clone());
        }
        let partnered = project(filter(pairs, Some(condition)), vec![self.output("file", target.file.clone())])?;
        Ok(match JoinRead::new(files.clone(), self.executor, partnered, columns)? {
            Some(read) => Arc::new(read),
            None => files.clone(),
        })
    }

    /// The query of a [`Change`](crate::Change). `rule` is the number of the rule that fires for a row, or NULL.
    pub(super) fn changes_query(
        &mut self,
        mut rows: LogicalPlan,
        target: &TargetScan,
        mut rule: Typed,
        values: Vec<(usize, Typed)>,
    ) -> Result<LogicalPlan> {
        let has_one_rule = rule.constant().is_some();
        if !has_one_rule {
            let output = self.output("rule", rule.clone());
            rule.expr = output.column();
            rows = filter(extend(rows, vec![output])?, Some(rule.expr.clone().is_not_null()));
        }
        // A value is computed only where it is written, so that it cannot fail for a row that another rule takes.
        let guarded = |(number, value): (usize, Typed)| match value.expr {
            Expr::Column(_) | Expr::Literal(..) => value,
            _ if has_one_rule => value,
            _ => Typed::new(when(rule.expr.clone().eq(lit(number as i64)), value.expr), value.data_type),
        };
        let mut columns: Vec<_> = [rule.clone(), target.file.clone(), target.row.clone()]
            .into_iter()
            .chain(values.into_iter().map(guarded))
            .collect();
        let rows = self.decorrelated(rows, columns.iter_mut().map(|column| &mut column.expr))?;
        project(rows, columns.into_iter().map(|column| self.output("change", column)).collect())
    }
}
