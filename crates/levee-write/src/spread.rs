//! Where a write's rows are made: on the workers if its query is large, and else here.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit, when};
use futures::{StreamExt, TryStreamExt, stream};
use levee_data::FileReader;
use levee_error::Result;
use levee_plan::{Change, Input};
use levee_query::{HIDDEN, Planned, Source, Written};
use levee_txn::TableChange;

use crate::change::Changer;
use crate::job::Job;
use crate::load::{LoadEnds, Loader};
use crate::pipeline::write_files;
use crate::sink::{TableSink, Writer};

impl Job<'_> {
    /// Makes a load's rows. If they `may_wait` in memory and are few, they come back as they are, and else in files.
    pub(crate) async fn load(
        &self,
        (loader, input): (Arc<Loader>, Input),
        ends: LoadEnds<'_>,
        may_wait: bool,
    ) -> Result<(Written, Option<RecordBatch>)> {
        if let Input::Source(Source::Query(plan)) = &input
            && loader.quarantine.is_none()
            && ends.conflicts.is_none()
            && let Some(written) = self.on_workers(plan, Writer::Load(loader.clone())).await?
        {
            return Ok((written, None));
        }
        let returned = self.returned.clone();
        let keep =
            move |rows: RecordBatch| returned.iter().try_for_each(|returned| returned.keep(&rows)).map(|()| rows);
        let mut rows =
            loader.clone().rows(input, ends, self.executor).await?.map(move |rows| keep(rows?)).fuse().boxed();
        let first: Vec<_> = rows.by_ref().take(2).try_collect().await?;
        if let [only] = &first[..]
            && may_wait
            && TableChange::can_hold(only)
        {
            return Ok((
                loader.report(Written { inserted: only.num_rows() as u64, ..Written::default() }),
                Some(only.clone()),
            ));
        }
        let rows = stream::iter(first).map(Ok).chain(rows).boxed();
        let written = write_files(rows, &self.scratch, &loader.rules.definition, &self.executor.memory).await?;
        Ok((loader.report(written), None))
    }

    /// Finds the rows that a change's rules fire for, and writes the files that take the place of theirs.
    ///
    /// `apart` has the keys of the files whose rows are to stay with the inserted ones, if those are kept apart.
    pub(crate) async fn change(&self, change: Change, apart: Option<BTreeSet<String>>) -> Result<Written> {
        if change.deletes_whole_files && !self.keeps_rows() {
            return self.delete_files(&change).await;
        }
        let rows = change.rows.clone();
        let changer = Arc::new(Changer::new(change, apart, self));
        let columns: Vec<_> =
            changer.order().iter().map(|at| Expr::Column(rows.schema().qualified_field(*at).into())).collect();
        let (parts, whole) = match columns.first() {
            Some(file) => (grouped(&rows, file)?, sorted(rows, &columns)?),
            None => (rows.clone(), rows),
        };
        match self.on_workers(&parts, Writer::Change(changer.clone())).await? {
            Some(written) => Ok(written),
            None => changer.apply(self.executor.run(&whole).await?, &self.scratch, &self.executor.memory).await,
        }
    }

    async fn delete_files(&self, Change { table, files, .. }: &Change) -> Result<Written> {
        let reader =
            FileReader::of_all_columns(table.folder.clone(), table.definition.clone(), self.executor.zone.clone());
        let mut written = Written { removed: files.select_partitions(&table.files)?, ..Written::default() };
        for file in &written.removed {
            written.deleted += reader.stored_rows(file).await?.saturating_sub(file.deleted_rows());
        }
        Ok(written)
    }

    /// Nothing if the plan is to run on this server. So is one whose rows are kept.
    async fn on_workers(&self, plan: &LogicalPlan, writer: Writer) -> Result<Option<Written>> {
        if !self.executor.has_peers() || self.keeps_rows() {
            return Ok(None);
        }
        self.executor
            .write_on_workers(plan, Arc::new(TableSink(self.scratch.table().clone(), writer)), &self.scratch)
            .await
    }
}

fn sorted(changes: LogicalPlan, by: &[Expr]) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(changes)
        .sort(by.iter().map(|column| column.clone().sort(true, false)))
        .and_then(LogicalPlanBuilder::build)
        .classified()
}

/// The changes with a last column in which all those to one file agree. Inserts, which have no file, differ in it.
fn grouped(changes: &LogicalPlan, file: &Expr) -> Result<LogicalPlan> {
    let lot = cast(datafusion::functions::math::expr_fn::random() * lit(1024.0), DataType::Int64);
    let group = when(file.clone().is_null(), lot).otherwise(file.clone()).classified()?.alias(format!("{HIDDEN}group"));
    let columns = changes.schema().columns().into_iter().map(Expr::Column).chain([group]);
    LogicalPlanBuilder::from(changes.clone()).project(columns).and_then(LogicalPlanBuilder::build).classified()
}
