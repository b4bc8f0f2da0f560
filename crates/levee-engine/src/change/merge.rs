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
//! - A clause's expressions are planned against only the sides that its kind has.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, JoinType};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use levee_delta::Operation;
use levee_error::{Class, Error, Notice, Result, error, refuse};
use levee_query::{FILE_COLUMN, HIDDEN, Planned};
use levee_schema::{ColumnPath, DataType, Evolution, Field, evolve_for_merge, find_field, no_column, same_name};
use levee_sql::tree::{TableFactor, TableWithJoins};
use levee_sql::{Action, Assignment, Clause, Merge, When, select_all};

use super::assign::{Assigner, Effect, Step, Unsupplied, unaliased};
use super::plan::{ChangePlan, Repeats, Rule, TargetScan, check_condition, hidden};
use crate::context::{Context, Redefinition};
use crate::write::dependencies;

/// True in every source row, and so NULL where the join found none.
const IN_SOURCE: &str = "\u{1}source";

struct Source {
    plan: LogicalPlan,
    columns: Vec<Field>,
}

/// What planning the clauses needs.
struct Sides<'a> {
    change: &'a Redefinition,
    target: &'a TargetScan,
    source: &'a Source,
    both: DFSchemaRef,
    evolution: Evolution,
}

fn unresolved(cause: Error) -> Error {
    cause.reclassify(Class::UnresolvedColumn, Class::MergeUnresolved)
}

impl Context<'_> {
    pub(crate) async fn merge(&mut self, merge: &Merge) -> Result<u64> {
        let plan = self.plan_merge(merge).await?;
        let table = plan.change.table.clone();
        self.evolve(&plan.change).await?;
        let counts = self.apply(plan).await?;
        let operation = Operation::new("MERGE")
            .with_parameter("predicate", &merge.on)
            .with_metric("numTargetRowsInserted", counts.inserted)
            .with_metric("numTargetRowsUpdated", counts.updated)
            .with_metric("numTargetRowsDeleted", counts.deleted);
        self.draft(&table).await?.record_operation(operation);
        Ok(counts.rows())
    }

    pub(crate) async fn plan_merge(&mut self, merge: &Merge) -> Result<ChangePlan> {
        let mut change = self.target(&merge.target.table).await?;
        let target = self.scan_target(&change, &merge.target).await?;
        let source = self.merge_source(&merge.source).await?;
        target.check_distinct_from(&source.plan)?;
        let evolution = if merge.evolve { Evolution::On } else { self.settings.evolution() };
        let clauses = merge.clauses.iter().map(|clause| spelled_out(clause, &target)).collect::<Result<Vec<_>>>()?;
        if evolution == Evolution::On {
            let columns = evolve_for_merge(&change.old, &source.columns, &assigned_paths(&clauses, &source.columns))?;
            change.new =
                Arc::new(change.old.evolved(columns, &dependencies(&change.old)?, &change.table.to_string())?);
        }
        let both = Arc::new(source.plan.schema().join(target.schema()).classified()?);
        let on = self.plan_condition(&merge.on, &both).await.map_err(unresolved)?;
        check_condition(&on, "ON")?;
        let sides = Sides { change: &change, target: &target, source: &source, both, evolution };
        let mut rules = Vec::new();
        for clause in &clauses {
            rules.push(sides.rule(self, clause).await.map_err(unresolved)?);
        }
        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let (join, read) = match (has(When::NotMatched), has(When::NotMatchedBySource)) {
            (false, false) => (JoinType::Inner, on.clone()),
            (true, false) => (JoinType::Left, on.clone()),
            (false, true) => (JoinType::Right, lit(true)),
            (true, true) => (JoinType::Full, lit(true)),
        };
        let reads = self.files_read(&target, &read);
        let rows = LogicalPlanBuilder::from(source.plan)
            .join_on(target.plan.clone(), join, [on])
            .and_then(LogicalPlanBuilder::build);
        let repeats = match clauses.iter().filter(|clause| clause.when == When::Matched).collect::<Vec<_>>()[..] {
            [Clause { condition: None, action: Action::Delete, .. }] => Repeats::Harmless,
            _ => Repeats::Refused,
        };
        Ok(ChangePlan { change, target, rows: rows.classified()?, rules, repeats, reads })
    }

    async fn merge_source(&mut self, written: &TableFactor) -> Result<Source> {
        let planned = self
            .plan_query(&*select_all(vec![TableWithJoins { relation: written.clone(), joins: Vec::new() }])?)
            .await?;
        let columns = planned.result_columns();
        let mut plan = LogicalPlanBuilder::from(planned.plan);
        if plan.schema().iter().any(|(table, _)| table.is_none()) {
            plan = plan.alias(HIDDEN.to_string()).classified()?;
        }
        let marked = plan.schema().columns().into_iter().map(Expr::Column).chain([lit(true).alias(IN_SOURCE)]);
        Ok(Source { plan: plan.project(marked).and_then(LogicalPlanBuilder::build).classified()?, columns })
    }
}

/// A clause with a plain target path on the left of each assignment.
fn spelled_out(clause: &Clause, target: &TargetScan) -> Result<Clause> {
    let columns = &target.table.definition.columns;
    let assignments: Vec<_> = match &clause.action {
        Action::Assign(assignments) => assignments
            .iter()
            .map(|set| Assignment { path: unaliased(&set.path, &target.alias, columns), value: set.value.clone() })
            .collect(),
        Action::Positional(values) if values.len() == columns.len() => columns
            .iter()
            .zip(values)
            .map(|(column, value)| Assignment { path: ColumnPath::of(&column.name), value: value.clone() })
            .collect(),
        Action::Positional(values) => {
            refuse!(InsertArity, "The target has {} columns, and INSERT has {} values.", columns.len(), values.len())
        }
        _ => return Ok(clause.clone()),
    };
    for (index, Assignment { path, .. }) in assignments.iter().enumerate().filter(|_| clause.when == When::NotMatched) {
        if path.0.len() > 1 && find_field(columns, &path.0[0]).is_some() {
            refuse!(NestedInsertColumn, "INSERT takes whole columns, and {path} is a field.");
        }
        if path.0.len() == 1 && assignments[..index].iter().any(|earlier| earlier.path.overlaps(path)) {
            refuse!(DuplicateInsertColumns, "INSERT lists {path} twice.");
        }
    }
    Ok(Clause { action: Action::Assign(assignments), ..clause.clone() })
}

fn excepted(except: &[String], name: &str) -> bool {
    except.iter().any(|listed| same_name(listed, name))
}

/// The paths that may bring something new from the source.
fn assigned_paths(clauses: &[Clause], source: &[Field]) -> Vec<ColumnPath> {
    let paths = |clause: &Clause| match &clause.action {
        Action::Assign(assignments) => assignments.iter().map(|set| set.path.clone()).collect(),
        Action::Star { except } => {
            Field::names(source).filter(|name| !excepted(except, name)).map(ColumnPath::of).collect()
        }
        _ => Vec::new(),
    };
    clauses.iter().filter(|clause| clause.when != When::NotMatchedBySource).flat_map(paths).collect()
}

impl Sides<'_> {
    async fn rule(&self, context: &mut Context<'_>, clause: &Clause) -> Result<Rule> {
        let (in_source, in_target) = (hidden(IN_SOURCE).is_not_null(), hidden(FILE_COLUMN).is_not_null());
        let (mut condition, visible): (_, &DFSchema) = match clause.when {
            When::Matched => (in_source.and(in_target), &self.both),
            When::NotMatched => (hidden(FILE_COLUMN).is_null(), self.source.plan.schema()),
            When::NotMatchedBySource => (hidden(IN_SOURCE).is_null(), self.target.schema()),
        };
        if let Some(written) = &clause.condition {
            let own = context.plan_condition(written, visible).await?;
            check_condition(&own, "A clause's condition")?;
            // Not AND, which would evaluate the clause's own condition for rows of another kind too.
            condition = datafusion::logical_expr::when(condition, own).otherwise(lit(false)).classified()?;
        }
        let assigner = Assigner { change: self.change, visible, evolution: self.evolution };
        let mut steps = match &clause.action {
            Action::Delete => return Ok(Rule { when: clause.when, condition, effect: Effect::Delete }),
            Action::Star { except } => self.star(context, &assigner, clause.when, except)?,
            Action::Assign(assignments) => {
                assignments.iter().try_for_each(|set| self.check_assignable(clause.when, &set.path))?;
                assigner.steps(context, assignments).await?
            }
            Action::Nothing | Action::Positional(_) => {
                return Ok(Rule { when: clause.when, condition, effect: Effect::Nothing });
            }
        };
        if clause.when == When::NotMatched {
            assigner.fill_the_rest(context, &mut steps).await?;
        }
        Ok(Rule { when: clause.when, condition, effect: Effect::Write(steps) })
    }

    fn check_assignable(&self, when: When, path: &ColumnPath) -> Result<()> {
        let exists_in =
            |definition: &levee_schema::Definition, path: &[String]| Field::at(&definition.columns, path).is_some();
        let (old, new) = (&self.change.old, &self.change.new);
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

    /// The assignments that `* EXCEPT (…)` stands for.
    fn star(
        &self,
        context: &mut Context<'_>,
        assigner: &Assigner<'_>,
        when: When,
        except: &[String],
    ) -> Result<Vec<Step>> {
        let (old, source, evolving) = (&self.change.old.columns, &self.source.columns, self.evolution == Evolution::On);
        if let Some(name) = except
            .iter()
            .find(|name| find_field(old, name).is_none() && !(evolving && find_field(source, name).is_some()))
        {
            return Err(no_column(name, old, &self.change.table.to_string()));
        }
        let mut steps = Vec::new();
        for name in Field::names(&self.change.new.columns) {
            let path = ColumnPath::of(name);
            if excepted(except, name) {
                if when == When::Matched && find_field(old, name).is_some() {
                    context.notices.push(Notice::new(format!(
                        "UPDATE SET * EXCEPT sets {path} to NULL in the rows that it updates."
                    )));
                }
                let null = lit(datafusion::common::ScalarValue::Null);
                steps.push(assigner.computed(context, &path, null, &DataType::Void, Unsupplied::Null)?);
            } else if let Some(index) = find_field(source, name) {
                if source.iter().filter(|column| same_name(&column.name, name)).count() > 1 {
                    refuse!(AmbiguousReference, "The source has two columns named `{name}`.");
                }
                let value = Expr::Column(self.source.plan.schema().qualified_field(index).into());
                let unsupplied = if when == When::Matched && evolving { Unsupplied::Kept } else { Unsupplied::Null };
                steps.push(assigner.computed(context, &path, value, &source[index].data_type, unsupplied)?);
            } else if !evolving {
                return Err(error!(
                    MergeUnresolved,
                    "`*` assigns every column of the target, and the source has no `{name}`."
                )
                .with_hint(
                    "List the assignments, or write MERGE WITH SCHEMA EVOLUTION to leave such columns as they are.",
                ));
            }
        }
        Ok(steps)
    }
}
