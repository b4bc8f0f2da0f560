//! UPDATE, DELETE and TRUNCATE: one rule, for the rows that WHERE selects.

use datafusion::common::JoinType;
use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_schema::Evolution;
use levee_sql::tree::{Expr as Sql, TableWithJoins};
use levee_sql::{Assignment, Modify, Verb, When};

use super::assign::{Assigner, unaliased};
use super::place::Places;
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::plans::join;
use crate::scope::Clause;
use crate::typed::Typed;
use crate::writes::{Change, Count, Effect, Redefinition, Repeats, Rule, Work, Write};

impl Binder<'_> {
    pub(super) fn modify(
        &mut self,
        Modify { with: _, verb, target: written, joined, condition }: &Modify,
    ) -> Result<(Action, Tag)> {
        let target = self.target(&written.table, written.shape.as_ref())?;
        if target.old.properties.append_only() {
            refuse!(AppendOnly, "{} is append-only (delta.appendOnly), so its rows cannot be changed.", target.table);
        }
        let change = self.change_where(&target, written.alias.as_deref(), verb, joined, condition.as_ref())?;
        let (name, metrics, tag): (_, &[_], _) = match verb {
            Verb::Update(_) => ("UPDATE", &[("numUpdatedRows", Count::Updated)], Tag::Counted("UPDATE")),
            Verb::Delete => ("DELETE", &[("numDeletedRows", Count::Deleted)], Tag::Counted("DELETE")),
            Verb::Truncate => ("TRUNCATE", &[("numDeletedRows", Count::Deleted)], Tag::plain("TRUNCATE TABLE")),
        };
        let operation = condition
            .iter()
            .fold(Operation::new(name), |operation, condition| operation.with_parameter("predicate", condition));
        Ok((
            Action::Write(Write::new(target, Work::Change(change.into()), operation, metrics).into(), Report::Nothing),
            tag,
        ))
    }

    /// The first half of REPLACE WHERE.
    pub(super) fn delete_where(&mut self, target: &Redefinition, condition: &Sql) -> Result<Change> {
        self.change_where(target, None, &Verb::Delete, &[], Some(condition))
    }

    fn change_where(
        &mut self,
        target: &Redefinition,
        alias: Option<&str>,
        verb: &Verb,
        joined: &[TableWithJoins],
        condition: Option<&Sql>,
    ) -> Result<Change> {
        let scan = self.scan_target(target, &target.new, alias)?;
        self.in_scope(Vec::new(), Clause::per_row("FROM"), |binder| {
            let rows = if joined.is_empty() {
                scan.plan.clone()
            } else {
                join(binder.from(joined)?.0, scan.plan.clone(), JoinType::Inner, None)?
            };
            scan.check_distinct_from(&binder.scope()?.namespaces)?;
            binder.scope()?.namespaces.push(scan.namespace.clone());
            let condition = binder.clause(Clause::of_write("WHERE"), condition)?;
            let reads = binder.files_read(&scan, condition.as_ref());
            // An old shape's columns may be computed, and then no file's partition tells of them.
            let is_by_partition =
                reads.is_exact() && joined.is_empty() && (target.shape.is_none() || condition.is_none());
            let mut assigner = Assigner::new(target, Places::rewriting(target, binder.now), Evolution::Off);
            let (effect, repeats) = match verb {
                Verb::Delete | Verb::Truncate => (Effect::Delete, Repeats::Harmless),
                Verb::Update(list) => {
                    let own = |set: &Assignment| Assignment {
                        path: unaliased(&set.path, &scan.alias, &target.seen().columns),
                        value: set.value.clone(),
                    };
                    binder.enter(Clause::of_write("An assignment"))?;
                    (
                        Effect::Write(assigner.written(binder, &list.iter().map(own).collect::<Vec<_>>())?),
                        Repeats::Refused,
                    )
                }
            };
            let rows = binder.filtered(rows, condition)?;
            Ok(Change {
                name: target.table.clone(),
                rows: binder.changes_query(rows, &scan, Typed::long(0), assigner.values)?,
                table: scan.table.clone(),
                deletes_whole_files: matches!(effect, Effect::Delete) && is_by_partition,
                rules: vec![Rule { when: When::Matched, effect }],
                row_rules: binder.row_rules(&assigner.places.stored)?,
                repeats,
                reads,
            })
        })
    }
}
