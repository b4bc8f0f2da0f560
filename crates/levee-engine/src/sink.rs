//! The ways of writing rows that a worker can be sent.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::logical_expr::LogicalPlan;
use futures::StreamExt;
use levee_catalog::TableName;
use levee_data::Scratch;
use levee_error::{Result, error};
use levee_query::{RowStream, Sink, Written};
use levee_store::Folder;
use serde::{Deserialize, Serialize};

use crate::change::Changer;
use crate::context::Context;
use crate::write::{Conformer, write_rows};

#[derive(Serialize, Deserialize)]
pub(crate) enum Writing {
    Load(Arc<Conformer>),
    Change(Arc<Changer>),
}

#[derive(Serialize, Deserialize)]
struct TableSink(Folder, Writing);

pub(crate) fn read(text: &str) -> Result<Arc<dyn Sink>> {
    Ok(Arc::new(serde_json::from_str::<TableSink>(text).map_err(|cause| error!(Internal, "{cause}"))?))
}

#[async_trait]
impl Sink for TableSink {
    fn folder(&self) -> &Folder {
        &self.0
    }

    fn describe(&self) -> Result<String> {
        serde_json::to_string(self).map_err(|cause| error!(Unsupported, "{cause}"))
    }

    fn order(&self) -> &[usize] {
        if let Writing::Change(changer) = &self.1 { changer.order() } else { &[] }
    }

    async fn write(&self, rows: RowStream<'static>, scratch: &Scratch) -> Result<Written> {
        match &self.1 {
            Writing::Load(conformer) => {
                write_rows(rows.map(|rows| conformer.conform(rows?)).boxed(), scratch, &conformer.checks.definition)
                    .await
            }
            Writing::Change(changer) => changer.apply(rows, scratch).await,
        }
    }
}

impl Context<'_> {
    /// Nothing if the plan is to run on this server. So is one whose rows RETURNING needs here.
    pub(crate) async fn write_on_workers(
        &mut self,
        table: &TableName,
        plan: &LogicalPlan,
        writing: Writing,
    ) -> Result<Option<Written>> {
        if !self.executor.has_peers() || self.returned.is_some() {
            return Ok(None);
        }
        let scratch = self.draft(table).await?.scratch.clone();
        self.executor.write_on_workers(plan, Arc::new(TableSink(scratch.table().clone(), writing)), &scratch).await
    }
}
