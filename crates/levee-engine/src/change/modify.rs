//! UPDATE, DELETE and TRUNCATE: one rule, for the rows that WHERE selects.

use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use levee_catalog::TableName;
use levee_data::FileReader;
use levee_delta::Operation;
use levee_error::{Result, refuse};
use levee_query::Planned;
use levee_schema::Evolution;
use levee_sql::{Assignment, Modify, Name, Target, Verb, When, select_all, tree};
use levee_txn::DataChange;

use super::assign::{Assigner, Effect, unaliased};
use super::plan::{ChangePlan, Repeats, Rule, check_not_aggregate};
use crate::context::Context;

impl Context<'_> {
    /// Returns the command tag.
    pub(crate) async fn modify(&mut self, modify: &Modify) -> Result<String> {
        let plan = self.plan_modify(modify).await?;
        let table = plan.change.table.clone();
        let count = self.run_modify(modify, plan).await?;
        let (operation, tag) = match modify.verb {
            Verb::Update(_) => {
                (Operation::new("UPDATE").with_metric("numUpdatedRows", count), format!("UPDATE {count}"))
            }
            Verb::Delete => (Operation::new("DELETE").with_metric("numDeletedRows", count), format!("DELETE {count}")),
            Verb::Truncate => {
                (Operation::new("TRUNCATE").with_metric("numDeletedRows", count), "TRUNCATE TABLE".to_owned())
            }
        };
        let operation = modify
            .condition
            .iter()
            .fold(operation, |operation, condition| operation.with_parameter("predicate", condition));
        self.draft(&table).await?.record_operation(operation);
        Ok(tag)
    }

    /// The first half of REPLACE WHERE.
    pub(crate) async fn delete_where(&mut self, table: &TableName, condition: &tree::Expr) -> Result<u64> {
        let name = Name(vec![table.schema.catalog.clone(), table.schema.name.clone(), table.name.clone()]);
        let target = Target { table: name, alias: None };
        let delete = Modify { verb: Verb::Delete, target, joined: Vec::new(), condition: Some(condition.clone()) };
        let plan = self.plan_modify(&delete).await?;
        self.run_modify(&delete, plan).await
    }

    async fn run_modify(&mut self, modify: &Modify, plan: ChangePlan) -> Result<u64> {
        let needs_rows = matches!(modify.verb, Verb::Update(_)) || self.returned.is_some();
        if needs_rows || !modify.joined.is_empty() || !plan.reads.is_exact() {
            return Ok(self.apply(plan).await?.rows());
        }
        // Whole partitions go, so no file needs to be read.
        let table = &plan.target.table;
        let files = plan.reads.select_partitions(&table.files)?;
        let reader =
            FileReader::of_all_columns(table.folder.clone(), table.definition.clone(), self.executor.zone.clone());
        let mut count = 0;
        for file in &files {
            count += reader.stored_rows(file).await?.saturating_sub(file.deleted_rows());
        }
        let draft = self.draft(&plan.change.table).await?;
        draft.reads.record(plan.reads);
        draft.replace_files(&files, Vec::new(), DataChange::WholeFiles).map(|()| count)
    }

    pub(crate) async fn plan_modify(&mut self, modify: &Modify) -> Result<ChangePlan> {
        let change = self.target(&modify.target.table).await?;
        if change.old.properties.append_only() {
            refuse!(AppendOnly, "{} is append-only (delta.appendOnly), so its rows cannot be changed.", change.table);
        }
        let target = self.scan_target(&change, &modify.target).await?;
        let mut rows = LogicalPlanBuilder::from(target.plan.clone());
        if !modify.joined.is_empty() {
            let joined = self.plan_query(&*select_all(modify.joined.clone())?).await?.plan;
            target.check_distinct_from(&joined)?;
            rows = LogicalPlanBuilder::from(joined).cross_join(target.plan.clone()).classified()?;
        }
        let visible = rows.schema().clone();
        let condition = match &modify.condition {
            Some(condition) => self.plan_condition(condition, &visible).await?,
            None => lit(true),
        };
        check_not_aggregate(&condition, "WHERE")?;
        let (effect, repeats) = match &modify.verb {
            Verb::Delete | Verb::Truncate => (Effect::Delete, Repeats::Harmless),
            Verb::Update(assignments) => {
                let assignments = assignments.iter().map(|set| Assignment {
                    path: unaliased(&set.path, &target.alias, &change.old.columns),
                    value: set.value.clone(),
                });
                let assigner = Assigner { change: &change, visible: &visible, evolution: Evolution::Off };
                (Effect::Write(assigner.steps(self, &assignments.collect::<Vec<_>>()).await?), Repeats::Refused)
            }
        };
        let reads = self.files_read(&target, &condition);
        let rows = rows.filter(condition).and_then(LogicalPlanBuilder::build).classified()?;
        let rules = vec![Rule { when: When::Matched, condition: lit(true), effect }];
        Ok(ChangePlan { change, target, rows, rules, repeats, reads })
    }
}
