//! A scan of a system table makes its rows on the spot, and opens no Delta log that the query has no use for.
//!
//! The query's filters are first tried on what is known of each relation without its log, such as its name. Only the
//! relations that pass are opened.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType, col, lit};
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use levee_catalog::Oid;
use levee_error::{Class, Result};
use levee_query::{Planned, external};
use levee_values::{Arrow, arrow_schema, batch_of};
use serde_json::Value;

use crate::catalog::Relation;
use crate::contents::{Contents, PerRelation, contents_of, merged};
use crate::{Catalog, SystemTable};

const LOGS_AT_ONCE: usize = 32;
const BATCH_ROWS: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct SystemScan {
    catalog: Arc<Catalog>,
    table: &'static SystemTable,
    pub contents: Contents,
    schema: SchemaRef,
    /// The only relations whose rows a join above can use, if that is known.
    pub only: Option<Arc<HashSet<Oid>>>,
}

impl Catalog {
    /// A system table as something that a plan can scan. No row is made until the scan is asked for.
    pub fn source(self: &Arc<Self>, table: &'static SystemTable) -> Arc<dyn TableSource> {
        let (contents, schema) = (contents_of(table), arrow_schema(&table.query_columns(), &self.evaluator.zone));
        provider_as_source(Arc::new(SystemScan { catalog: self.clone(), table, contents, schema, only: None }))
    }
}

impl SystemScan {
    fn batch(&self, rows: &[Value], columns: &[usize]) -> Result<RecordBatch> {
        let schema = Arc::new(self.schema.project(columns).or_internal()?);
        if rows.is_empty() || columns.is_empty() {
            let empty = schema.fields().iter().map(|field| arrow::array::new_empty_array(field.data_type()));
            return batch_of(schema.clone(), empty.collect(), rows.len());
        }
        let blanks: Vec<_> =
            schema.fields().iter().zip(columns).map(|(field, at)| (field.name(), self.table.blank(*at))).collect();
        let filled = rows.iter().map(|row| {
            blanks
                .iter()
                .map(|(name, blank)| (*name, row.get(name).unwrap_or(blank)))
                .collect::<std::collections::HashMap<_, _>>()
        });
        let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder().or_internal()?;
        decoder.serialize(&filled.collect::<Vec<_>>()).or_internal()?;
        Ok(decoder.flush().or_internal()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
    }

    /// The relations that may have a row which passes the filters, each with what its rows share.
    pub(crate) fn candidates(&self, source: &PerRelation, filters: &[Expr]) -> Result<Vec<(Relation, Value)>> {
        let relations = match &self.only {
            Some(oids) => oids.iter().filter_map(|oid| self.catalog.relation(*oid)).collect(),
            None => self.catalog.relations(),
        };
        let (relations, identities): (Vec<_>, Vec<_>) = relations
            .into_iter()
            .filter_map(|relation| (source.identity)(&self.catalog, &relation).map(|row| (relation, row)))
            .unzip();
        let is_known = |name: &String| identities.first().is_some_and(|row| row.get(name).is_some());
        let usable = filters
            .iter()
            .filter(|filter| !filter.is_volatile() && filter.column_refs().iter().all(|column| is_known(&column.name)));
        let condition = unnormalize_col(usable.cloned().fold(lit(true), Expr::and));
        let columns: Vec<_> =
            condition.column_refs().iter().filter_map(|column| self.schema.index_of(&column.name).ok()).collect();
        let batch = self.batch(&identities, &columns)?;
        let passes = self
            .catalog
            .evaluator
            .compile(condition, &DFSchema::try_from(batch.schema()).classified()?)?
            .holds(&batch)?;
        Ok(relations
            .into_iter()
            .zip(identities)
            .zip(passes.values())
            .filter_map(|(found, passes)| passes.then_some(found))
            .collect())
    }

    async fn rows(&self, columns: &[usize], filters: &[Expr]) -> Result<Vec<Value>> {
        let mut rows = self.contents.listed.map(|listed| listed(&self.catalog)).unwrap_or_default();
        // In pg_description this asks for comments on whole tables, and those are listed.
        let no_columns = filters.iter().any(|filter| unnormalize_col(filter.clone()) == col("objsubid").eq(lit(0)));
        let Some(source) = self.contents.per_relation.filter(|_| !no_columns) else { return Ok(rows) };
        let candidates = self.candidates(&source, filters)?;
        let mut used = columns.iter().map(|at| self.schema.field(*at).name().as_str());
        if !source.opened_for.is_empty() && !used.any(|name| source.opened_for.contains(&name)) {
            return Ok(candidates.into_iter().map(|(_, identity)| identity).collect());
        }
        let open = |(relation, identity)| {
            let catalog = self.catalog.clone();
            async move { Result::Ok((readable(&catalog, &relation).await?, relation, identity)) }
        };
        let opened: Vec<_> = stream::iter(candidates).map(open).buffered(LOGS_AT_ONCE).try_collect().await?;
        for (definition, relation, identity) in opened {
            let own = (source.rows)(&self.catalog, &relation, &definition);
            rows.extend(own.into_iter().map(|row| merged(row, &identity)));
        }
        Ok(rows)
    }
}

/// A table that cannot be read shows no columns, so that it does not keep clients from listing the others.
async fn readable(catalog: &Catalog, relation: &Relation) -> Result<Arc<levee_schema::Definition>> {
    match catalog.definition(relation).await {
        Err(cause) if !matches!(cause.class, Class::Storage | Class::OutOfMemory) => {
            tracing::warn!(table = ?relation.name, cause = ?cause.message, "listed without its columns");
            Ok(Arc::default())
        }
        outcome => outcome,
    }
}

#[async_trait]
impl TableProvider for SystemScan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let rows = self.rows(&columns, filters).await.map_err(external)?;
        let batches =
            rows.chunks(BATCH_ROWS).map(|rows| self.batch(rows, &columns)).collect::<Result<_>>().map_err(external)?;
        Ok(MemorySourceConfig::try_new_exec(&[batches], Arc::new(self.schema.project(&columns)?), None)?)
    }
}
