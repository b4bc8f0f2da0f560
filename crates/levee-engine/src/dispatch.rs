//! From a statement to the code that runs it, or that only plans it.

use arrow::array::AsArray;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::{StreamExt, TryStreamExt};
use levee_error::{Result, refuse};
use levee_query::{HIDDEN, Placement, Planned};
use levee_schema::{DataType, Field, diff};
use levee_sql::Statement;
use levee_sql::tree::Query;
use levee_values::{arrow_schema, batch_of, cast};

use crate::context::{Context, Redefinition};
use crate::inspect::{CHANGE, change_cells};
use crate::outcome::{cell, columns_of};
use crate::stream::Destination;
use crate::{Outcome, Rows, Tag, maintain};

const QUERY_PLAN: [(&str, DataType); 1] = [("QUERY PLAN", DataType::String)];

impl Context<'_> {
    pub(crate) async fn run(&mut self, statement: &Statement) -> Result<Outcome> {
        self.refresh(statement).await?;
        let outcome = match self.perform(statement).await? {
            // What `set_config` asks for is known only once every row is.
            Outcome::Rows(rows) if self.assignments.is_some() => Outcome::Rows(rows.collected().await?),
            other => other,
        };
        self.transaction.check_committable().map(|()| outcome)
    }

    pub(crate) async fn perform(&mut self, statement: &Statement) -> Result<Outcome> {
        Ok(match statement {
            Statement::Query(query) | Statement::Declare { query, .. } => Outcome::Rows(self.query(query).await?),
            Statement::CopyTo { query, options } => Outcome::Copy(self.query(query).await?, options.clone()),
            Statement::Explain { analyze, query } => self.explain(*analyze, query).await?.tagged("EXPLAIN"),
            Statement::ExplainSchema(statement) => self.explain_schema(statement).await?.tagged("EXPLAIN"),
            Statement::Inspect(inspect) => Outcome::Rows(self.inspect(inspect).await?),
            Statement::Maintain { table, task } => self.maintain(table, task).await?,
            Statement::CreateTable(create) => Outcome::Done(self.create_table(create).await?),
            Statement::AlterTable { .. } | Statement::CommentOnColumn { .. } => {
                Outcome::Done(self.alter(statement).await?)
            }
            Statement::CreateView(create) => {
                self.create_view(create).await.map(|()| Outcome::Done("CREATE VIEW".to_owned()))?
            }
            Statement::Returning { write, items } => Outcome::Rows(self.returning(write, items).await?),
            Statement::Naming(naming) => Outcome::Done(self.naming(naming)?),
            Statement::Insert(insert) => Outcome::Done(format!("INSERT 0 {}", self.insert(insert).await?)),
            Statement::Merge(merge) => Outcome::Done(format!("MERGE {}", Box::pin(self.merge(merge)).await?)),
            Statement::Modify(modify) => Outcome::Done(Box::pin(self.modify(modify)).await?),
            Statement::CopyInto(copy) => self.copy_into(copy).await?,
            Statement::SyncMetadata(table) => {
                self.sync_metadata(table).await.map(|()| Outcome::Done("REPAIR TABLE".to_owned()))?
            }
            Statement::CopyFrom { .. } | Statement::Control(_) => refuse!(Internal, "The session runs this statement."),
        })
    }

    /// Plans a statement without running it, and returns the columns of its result if it has one.
    pub(crate) async fn result_columns(&mut self, statement: &Statement) -> Result<Option<Vec<Field>>> {
        let has_result = !matches!(statement, Statement::Insert(_) | Statement::Merge(_) | Statement::Modify(_));
        if has_result || self.binder.has_untyped_parameters() {
            self.refresh(statement).await?;
        }
        Ok(match statement {
            Statement::Query(query) => Some(self.plan_streaming(query, Destination::Client).await?.0.result_columns()),
            Statement::CopyInto(_) => Some(columns_of(&crate::write::COPY_INTO_COUNTS)),
            Statement::Explain { query, .. } => self.plan_query(query).await.map(|_| Some(columns_of(&QUERY_PLAN)))?,
            Statement::ExplainSchema(statement) => Some(self.explain_schema(statement).await?.columns),
            Statement::Inspect(inspect) => Some(self.inspect(inspect).await?.columns),
            Statement::Maintain { task, .. } => Some(columns_of(maintain::heading(task))),
            Statement::Declare { query, .. } | Statement::CopyTo { query, .. } => {
                self.plan_streaming(query, Destination::Client).await.map(|_| None)?
            }
            Statement::Returning { write, items } => match self.redefinition(write).await? {
                Some(change) => Some(self.returned_columns(write, items, &change.new).await?),
                None => None,
            },
            Statement::Insert(_) | Statement::Merge(_) | Statement::Modify(_) | Statement::CreateTable(_)
                if self.binder.has_untyped_parameters() =>
            {
                self.redefinition(statement).await.map(|_| None)?
            }
            _ => None,
        })
    }

    pub(crate) async fn query(&mut self, query: &Query) -> Result<Rows> {
        let (planned, stream) = self.plan_streaming(query, Destination::Client).await?;
        let columns = planned.result_columns();
        let schema = arrow_schema(&columns, &self.executor.zone);
        let watcher = self.executor.interrupt.clone();
        let (endless, rows) = match stream {
            Some(stream) => (stream.is_endless(), stream.rows(planned.plan, query)),
            None => (false, self.executor.run(&planned.plan).await?),
        };
        let conformed = rows.map(move |batch| {
            let batch = batch?;
            watcher.count_written(&batch);
            let arrays =
                batch.columns().iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
            batch_of(schema.clone(), arrays.collect::<Result<_>>()?, batch.num_rows())
        });
        Ok(Rows { columns, stream: conformed.boxed(), tag: Tag::Counted("SELECT"), endless })
    }

    async fn explain(&mut self, analyze: bool, query: &Query) -> Result<Rows> {
        let plan = self.plan_query(query).await?.plan;
        let text = match self.executor.placement(&plan, analyze).await? {
            Placement::Spread(stages) => stages,
            Placement::Here(None) => self.local_plan(plan, analyze).await?,
            Placement::Here(Some(reason)) => {
                format!("On this server alone: {reason}.\n{}", self.local_plan(plan, analyze).await?)
            }
        };
        Rows::of(
            &QUERY_PLAN,
            text.lines().map(|line| vec![cell(line.replace(HIDDEN, "#"))]).collect(),
            &self.executor.zone,
        )
    }

    async fn local_plan(&self, plan: LogicalPlan, analyze: bool) -> Result<String> {
        let plan =
            LogicalPlanBuilder::from(plan).explain(false, analyze).and_then(LogicalPlanBuilder::build).classified()?;
        let batches: Vec<_> = self.executor.alone().run(&plan).await?.try_collect().await?;
        // The last row holds the physical plan.
        let text = batches.last().and_then(|batch| batch.column(1).as_string::<i32>().iter().next_back()?);
        Ok(text.unwrap_or_default().to_owned())
    }

    async fn explain_schema(&mut self, statement: &Statement) -> Result<Rows> {
        let changes = self.redefinition(statement).await?.map(|change| diff(&change.old.columns, &change.new.columns));
        Rows::of(&CHANGE, changes.unwrap_or_default().iter().map(change_cells).collect(), &self.executor.zone)
    }

    /// What a statement would do to its table's definition, by the very planning that running it starts with.
    async fn redefinition(&mut self, statement: &Statement) -> Result<Option<Redefinition>> {
        Ok(match statement {
            Statement::Insert(insert) => Some(self.plan_insert(insert).await?.load.change),
            Statement::CopyInto(copy) => self.plan_copy_into(copy).await?.map(|plan| plan.load.change),
            Statement::Merge(merge) => Some(self.plan_merge(merge).await?.change),
            Statement::Modify(modify) => Some(self.plan_modify(modify).await?.change),
            Statement::CreateTable(create) => self.plan_create(create).await?.map(|creation| creation.change),
            other => self.plan_alter(other).await?.map(|(change, _)| change),
        })
    }
}
