//! UPDATE and DELETE: one rule, for the rows that WHERE selects.

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_schema::Evolution;
use levee_sql::tree::{BinaryOperator, Expr as Sql, Ident, TableWithJoins};
use levee_sql::{Assignment, Modify, Verb, When};

use super::assign::{Assigner, unaliased};
use super::place::Places;
use crate::accesses::privilege_for;
use crate::binder::Binder;
use crate::bound::{Action, Report, Tag};
use crate::plans::join;
use crate::scope::{Clause, Namespace};
use crate::typed::Typed;
use crate::writes::{Change, Count, Effect, Redefinition, Repeats, Rule, Work, Write};

/// What a statement pairs its target's rows with.
pub(super) enum Joined<'a> {
    /// The items of `UPDATE … FROM` or `DELETE … USING`, if it has any.
    From(&'a [TableWithJoins]),
    /// Rows that Levee supplies, and perhaps the value that orders them for RETURNING.
    Rows(Box<LogicalPlan>, Namespace, Option<Box<Typed>>),
}

/// What the history calls such a statement, and its count.
pub(super) fn history_of(verb: &Verb) -> (&'static str, &'static [(&'static str, Count)]) {
    match verb {
        Verb::Update(_) => ("UPDATE", &[("numUpdatedRows", Count::Updated)]),
        Verb::Delete => ("DELETE", &[("numDeletedRows", Count::Deleted)]),
    }
}

/// A column of a table in sight, whatever the two are called.
pub(super) fn column_of(table: &str, column: &str) -> Sql {
    Sql::CompoundIdentifier(vec![Ident::with_quote('"', table), Ident::with_quote('"', column)])
}

/// Joins conditions or values by an operator.
pub(super) fn chained(operands: impl IntoIterator<Item = Sql>, op: BinaryOperator) -> Option<Sql> {
    operands.into_iter().reduce(|left, right| Sql::BinaryOp { left: left.into(), op: op.clone(), right: right.into() })
}

impl Binder<'_> {
    pub(super) fn modify(
        &mut self,
        Modify { with: _, verb, target: written, joined, condition }: &Modify,
    ) -> Result<(Action, Tag)> {
        self.access_each(&written.table, &[privilege_for(When::Matched, matches!(verb, Verb::Delete))])?;
        let target = self.change_target(&written.table, written.shape.as_ref())?;
        let change =
            self.change_where(&target, written.alias.as_deref(), verb, Joined::From(joined), condition.as_ref())?;
        let (name, metrics) = history_of(verb);
        let operation = condition
            .iter()
            .fold(Operation::new(name), |operation, condition| operation.with_parameter("predicate", condition));
        Ok((
            Action::Write(Write::new(target, Work::Change(change.into()), operation, metrics).into(), Report::Nothing),
            Tag::Counted(name),
        ))
    }

    /// TRUNCATE, or the first half of REPLACE WHERE.
    pub(super) fn delete_where(&mut self, target: &Redefinition, condition: Option<&Sql>) -> Result<Change> {
        let change = self.change_where(target, None, &Verb::Delete, Joined::From(&[]), condition)?;
        Ok(Change { sets_off_reactions: false, ..change })
    }

    pub(super) fn change_where(
        &mut self,
        target: &Redefinition,
        alias: Option<&str>,
        verb: &Verb,
        joined: Joined<'_>,
        condition: Option<&Sql>,
    ) -> Result<Change> {
        if target.old.properties.append_only() {
            refuse!(AppendOnly, "{} is append-only (delta.appendOnly), so its rows cannot be changed.", target.table);
        }
        let scan = self.scan_target(target, &target.new, alias)?;
        self.in_scope(Vec::new(), Clause::per_row("FROM"), |binder| {
            let (others, ordinal) = match joined {
                Joined::From([]) => (None, None),
                Joined::From(items) => (Some(binder.from(items)?.0), None),
                Joined::Rows(plan, namespace, ordinal) => {
                    binder.scope()?.namespaces.push(namespace);
                    (Some(*plan), ordinal)
                }
            };
            let is_alone = others.is_none();
            let rows = others
                .map_or(Ok(scan.plan.clone()), |others| join(others, scan.plan.clone(), JoinType::Inner, None))?;
            scan.check_distinct_from(&binder.scope()?.namespaces)?;
            binder.scope()?.namespaces.push(scan.namespace.clone());
            let condition = binder.clause(Clause::of_write("WHERE"), condition)?;
            let files = binder.files_read(&scan, condition.as_ref());
            let pairs = condition.clone().filter(|_| !is_alone).map(|condition| (rows.clone(), condition));
            let reads = binder.rows_read(&scan, &files, pairs)?;
            // An old shape's columns may be computed, and then no file's partition tells of them.
            let is_by_partition = files.is_exact() && is_alone && (target.shape.is_none() || condition.is_none());
            let mut assigner = Assigner::new(target, Places::rewriting(target, binder.now), Evolution::Off);
            let (effect, repeats) = match verb {
                Verb::Delete => (Effect::Delete, Repeats::Harmless),
                Verb::Update(list) => {
                    let own = |set: &Assignment| Assignment {
                        path: unaliased(&set.path, &scan.alias, &target.seen().columns),
                        value: set.value.clone(),
                    };
                    binder.enter(Clause::of_write("An assignment"))?;
                    let mut assignments = assigner.written(binder, &list.iter().map(own).collect::<Vec<_>>())?;
                    binder.renew_version(&assigner.places, &mut assignments);
                    (Effect::Write(assignments), Repeats::Refused)
                }
            };
            let rows = binder.filtered(rows, condition)?;
            let has_ordinals = ordinal.is_some();
            assigner.values.extend(ordinal.map(|ordinal| (0, *ordinal)));
            Ok(Change {
                name: target.table.clone(),
                rows: binder.changes_query(rows, &scan, Typed::long(0), assigner.values)?,
                table: scan.table.clone(),
                deletes_whole_files: matches!(effect, Effect::Delete) && is_by_partition,
                rules: vec![Rule { when: When::Matched, effect }],
                row_rules: binder.row_rules(&assigner.places.stored)?,
                repeats,
                files,
                reads,
                sets_off_reactions: true,
                has_ordinals,
            })
        })
    }
}
