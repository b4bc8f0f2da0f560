//! MERGE.
//!
//! One join pairs the source with the target, by ON alone. Which side of a joined row is missing tells its kind:
//!
//! ```text
//!                     target row    no target row
//! source row          MATCHED       NOT MATCHED
//! no source row       BY SOURCE     —
//! ```
//!
//! Invariants:
//! - The source is evaluated once, and every expression sees the tables as they were before the statement.
//! - The new schema follows from the statement and the two schemas, never from the rows.
//! - A clause's expressions see only the sides that its kind has.

use std::rc::Rc;

use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};
use levee_delta::Operation;
use levee_error::{Class, Error, Notice, Result, error, refuse};
use levee_schema::{
    ColumnPath, DataType, Definition, Evolution, Field, evolve_for_merge, find_by_any_name, find_field, no_column,
    same_name, supplied_twice,
};
use levee_sql::{Action as Written, Merge, When};

use super::assign::{Assigner, has_path, unaliased};
use super::change::TargetScan;
use super::place::Places;
use crate::accesses::privilege_for;
use crate::binder::Binder;
use crate::bound::{Action, Report};
use crate::expression::when;
use crate::plans::{extend, join};
use crate::rows::{Assignment, Unsupplied};
use crate::scope::{Clause, Namespace};
use crate::typed::{Column, Typed};
use crate::writes::{Change, Count, Effect, Redefinition, Repeats, Rule, Work, Write};

const METRICS: &[(&str, Count)] = &[
    ("numTargetRowsInserted", Count::Inserted),
    ("numTargetRowsUpdated", Count::Updated),
    ("numTargetRowsDeleted", Count::Deleted),
];

/// The two sides of the join.
struct Sides<'a> {
    target: &'a TargetScan,
    source: Namespace,
    /// True in every source row, and so NULL where the join found none.
    in_source: Expr,
}

fn unresolved(cause: Error) -> Error {
    cause.reclassify(Class::UnresolvedColumn, Class::MergeUnresolved)
}

impl Binder<'_> {
    pub(super) fn merge(
        &mut self,
        Merge { with: _, target: written, evolve, source, on, clauses }: &Merge,
    ) -> Result<Action> {
        let acting = clauses.iter().filter(|clause| !matches!(clause.action, Written::Nothing));
        let privileges = acting.map(|clause| privilege_for(clause.when, matches!(clause.action, Written::Delete)));
        self.access_each(&written.table, &privileges.collect::<Vec<_>>())?;
        let mut target = self.change_target(&written.table, written.shape.as_ref())?;
        let scan = self.scan_target(&target, &target.old, written.alias.as_deref())?;
        let source = self.in_scope(Vec::new(), Clause::per_row("USING"), |binder| binder.factor(source))?;
        scan.check_distinct_from(std::slice::from_ref(&source.namespace))?;
        let evolution = if *evolve { Evolution::On } else { self.connection.evolution() };
        let clauses = clauses
            .iter()
            .map(|clause| spelled_out(clause, &scan.alias, &target.seen().columns))
            .collect::<Result<Vec<_>>>()?;
        if evolution == Evolution::On {
            let offered: Vec<_> = source.namespace.columns.visible().map(offered).collect();
            let columns = evolve_for_merge(target.seen_before(), &offered, &assigned_paths(&clauses, &offered))?;
            self.evolve(&mut target, columns)?;
        }

        let mark = self.output("source", Typed::boolean(lit(true)));
        let sides = Sides { target: &scan, source: source.namespace, in_source: mark.column() };
        let condition = self
            .in_scope(sides.seen_by(When::Matched), Clause::repeatable("ON"), |binder| binder.condition(on))
            .map_err(unresolved)?;
        let only_inserts = clauses.iter().all(|clause| clause.when == When::NotMatched);
        let places = if only_inserts { Places::of(&target) } else { Places::rewriting(&target, self.now) };
        let (mut assigner, mut rules, mut conditions, mut numbers) =
            (Assigner::new(&target, places, evolution), Vec::new(), Vec::new(), Vec::new());
        for clause in &clauses {
            let bind = |binder: &mut Self| binder.rule(clause, &sides, &mut assigner);
            let (fires, effect) =
                self.in_scope(sides.seen_by(clause.when), Clause::SELECT, bind).map_err(unresolved)?;
            numbers.push(if matches!(effect, Effect::Nothing) {
                self.null(&DataType::Long)?
            } else {
                Typed::long(assigner.rule as i64)
            });
            conditions.push(fires);
            rules.push(Rule { when: clause.when, effect });
            assigner.rule += 1;
        }

        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let kind = match (has(When::NotMatched), has(When::NotMatchedBySource)) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };
        let repeats = match clauses.iter().filter(|clause| clause.when == When::Matched).collect::<Vec<_>>()[..] {
            [levee_sql::Clause { condition: None, action: Written::Delete, .. }] => Repeats::Harmless,
            _ => Repeats::Refused,
        };
        let needs_partner = !has(When::NotMatchedBySource);
        let files = self.files_read(&scan, Some(&condition).filter(|_| needs_partner));
        let pairs = join(source.plan.clone(), scan.plan.clone(), JoinType::Inner, None)?;
        let reads = self.rows_read(&scan, &files, needs_partner.then(|| (pairs, condition.clone())))?;
        let (rows, rule) = (
            join(extend(source.plan, vec![mark])?, scan.plan.clone(), kind, Some(condition))?,
            self.choose(conditions, numbers)?,
        );
        let rows = self.changes_query(rows, &scan, rule, assigner.values)?;
        let change = Change {
            name: target.table.clone(),
            rows,
            table: scan.table,
            rules,
            row_rules: self.row_rules(&assigner.places.stored)?,
            repeats,
            files,
            reads,
            deletes_whole_files: false,
            sets_off_reactions: true,
            has_ordinals: false,
        };
        let operation = Operation::new("MERGE").with_parameter("predicate", on);
        let write = Write::new(target, Work::Change(change.into()), operation, METRICS);
        Ok(Action::Write(Write { app_versions: self.stream_positions(), ..write }.into(), Report::Nothing))
    }

    /// Where a clause fires unless an earlier one does, and what it does there.
    fn rule(
        &mut self,
        clause: &levee_sql::Clause,
        sides: &Sides<'_>,
        assigner: &mut Assigner<'_>,
    ) -> Result<(Expr, Effect)> {
        let (in_source, in_target) = (sides.in_source.clone(), sides.target.file.expr.clone());
        let is_of_kind = match clause.when {
            When::Matched => in_source.is_not_null().and(in_target.is_not_null()),
            When::NotMatched => in_target.is_null(),
            When::NotMatchedBySource => in_source.is_null(),
        };
        // Not AND, which would evaluate the clause's own condition for rows of another kind too.
        let fires = self
            .clause(Clause::repeatable("A clause's condition"), clause.condition.as_ref())?
            .into_iter()
            .fold(is_of_kind, when);
        self.enter(Clause::of_write("An assignment"))?;
        let mut assignments = match &clause.action {
            Written::Delete => return Ok((fires, Effect::Delete)),
            Written::Nothing | Written::Positional(_) => return Ok((fires, Effect::Nothing)),
            Written::Star { except } => self.star(clause.when, except, &sides.source, assigner)?,
            Written::Assign(list) => {
                list.iter().try_for_each(|set| check_assignable(assigner.target, clause.when, &set.path))?;
                assigner.written(self, list)?
            }
        };
        if clause.when == When::NotMatched {
            self.fill_the_rest(&assigner.places, &mut assignments)?;
        } else {
            self.renew_version(&assigner.places, &mut assignments);
        }
        Ok((fires, Effect::Write(assignments)))
    }

    /// The assignments that `* EXCEPT (…)` stands for.
    fn star(
        &mut self,
        when: When,
        except: &[String],
        source: &Namespace,
        assigner: &mut Assigner<'_>,
    ) -> Result<Vec<Assignment>> {
        let (target, is_evolving) = (assigner.target, assigner.evolution == Evolution::On);
        let (table, old, new) = (&target.table, target.seen_before(), target.seen());
        let in_source = |name: &str| source.columns.find(name).filter(|column| !column.hidden).collect::<Vec<_>>();
        if let Some(name) = except
            .iter()
            .find(|name| find_by_any_name(&old.columns, name).is_none() && (!is_evolving || in_source(name).is_empty()))
        {
            return Err(no_column(name, &old.columns, &table.to_string()));
        }
        let mut assignments = Vec::new();
        for field in &new.columns {
            let (name, path) = (field.name.as_str(), ColumnPath::of(&field.name));
            let offered: Vec<_> = [name].into_iter().chain(field.aliases()).flat_map(in_source).collect();
            let (value, unsupplied) = match offered[..] {
                _ if field.is_computed() && is_excepted(except, name) => continue,
                _ if is_excepted(except, name) => {
                    if when == When::Matched && find_field(&old.columns, name).is_some() {
                        self.notices.push(Notice::new(format!(
                            "UPDATE SET * EXCEPT sets {path} to NULL in the rows that it updates."
                        )));
                    }
                    (self.null(&DataType::Void)?, Unsupplied::Null)
                }
                [column] => {
                    self.note_alias(field.alias_use(&column.name));
                    (
                        column.value(),
                        if when == When::Matched && is_evolving { Unsupplied::Kept } else { Unsupplied::Null },
                    )
                }
                [first, .., last] if !same_name(&first.name, &last.name) => {
                    return Err(supplied_twice(&first.name, &last.name));
                }
                [] if is_evolving || field.is_computed() => continue,
                [] => {
                    return Err(error!(
                        MergeUnresolved,
                        "`*` assigns every column of the target, and the source has no `{name}`."
                    )
                    .with_hint(
                        "List the assignments, or write MERGE WITH SCHEMA EVOLUTION to leave such columns as they are.",
                    ));
                }
                _ => refuse!(AmbiguousReference, "The source has two columns named `{name}`."),
            };
            assignments.push(assigner.computed(self, &path, value, unsupplied)?);
        }
        Ok(assignments)
    }
}

impl Sides<'_> {
    fn seen_by(&self, when: When) -> Vec<Namespace> {
        let source = (when != When::NotMatchedBySource).then(|| self.source.clone());
        source.into_iter().chain((when != When::NotMatched).then(|| self.target.namespace.clone())).collect()
    }
}

/// A source's column as the target could take it.
fn offered(column: &Rc<Column>) -> Field {
    Field::new(&column.name, column.data_type.plain())
}

/// A clause with a plain target path on the left of each assignment, and with all the names of each column in EXCEPT.
fn spelled_out(clause: &levee_sql::Clause, alias: &str, columns: &[Field]) -> Result<levee_sql::Clause> {
    let assignment = |path, value: &levee_sql::tree::Expr| levee_sql::Assignment { path, value: value.clone() };
    let list: Vec<_> = match &clause.action {
        Written::Assign(list) => {
            list.iter().map(|set| assignment(unaliased(&set.path, alias, columns), &set.value)).collect()
        }
        Written::Positional(values) if values.len() == columns.len() => {
            columns.iter().zip(values).map(|(column, value)| assignment(ColumnPath::of(&column.name), value)).collect()
        }
        Written::Positional(values) => {
            refuse!(InsertArity, "The target has {} columns, and INSERT has {} values.", columns.len(), values.len())
        }
        Written::Star { except } => {
            let meant = except.iter().filter_map(|name| Some(&columns[find_by_any_name(columns, name)?]));
            let others = meant.flat_map(|column| column.aliases().chain([column.name.as_str()])).map(str::to_owned);
            let except = except.iter().cloned().chain(others).collect();
            return Ok(levee_sql::Clause { action: Written::Star { except }, ..clause.clone() });
        }
        _ => return Ok(clause.clone()),
    };
    for (index, levee_sql::Assignment { path, .. }) in
        list.iter().enumerate().filter(|_| clause.when == When::NotMatched)
    {
        if path.0.len() > 1 && has_path(columns, &path.0[..1]) {
            refuse!(NestedInsertColumn, "INSERT takes whole columns, and {path} is a field.");
        } else if path.0.len() == 1 && list[..index].iter().any(|earlier| earlier.path.overlaps(path)) {
            refuse!(DuplicateInsertColumns, "INSERT lists {path} twice.");
        }
    }
    Ok(levee_sql::Clause { action: Written::Assign(list), ..clause.clone() })
}

fn is_excepted(except: &[String], name: &str) -> bool {
    except.iter().any(|listed| same_name(listed, name))
}

/// The paths that may bring something new from the source.
fn assigned_paths(clauses: &[levee_sql::Clause], source: &[Field]) -> Vec<ColumnPath> {
    let paths = |clause: &levee_sql::Clause| match &clause.action {
        Written::Assign(list) => list.iter().map(|set| set.path.clone()).collect(),
        Written::Star { except } => {
            Field::names(source).filter(|name| !is_excepted(except, name)).map(ColumnPath::of).collect()
        }
        _ => Vec::new(),
    };
    clauses.iter().filter(|clause| clause.when != When::NotMatchedBySource).flat_map(paths).collect()
}

fn check_assignable(target: &Redefinition, when: When, path: &ColumnPath) -> Result<()> {
    let (old, new) = (target.seen_before(), target.seen());
    let exists_in = |definition: &Definition, path: &[String]| has_path(&definition.columns, path);
    match when {
        When::NotMatched if path.0.len() > 1 && exists_in(new, &path.0[..1]) => {
            refuse!(NestedInsertColumn, "INSERT takes whole columns, and {path} is a field.")
        }
        When::NotMatchedBySource if exists_in(new, &path.0) && !exists_in(old, &path.0) => {
            let class = if exists_in(old, &path.0[..1]) { Class::FieldNotFound } else { Class::MergeUnresolved };
            Err(Error::new(
                class,
                format!("NOT MATCHED BY SOURCE cannot assign {path}, which the target does not have yet."),
            ))
        }
        _ => Ok(()),
    }
}
