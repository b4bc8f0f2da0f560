//! The ways of writing rows that a worker can be sent.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use levee_data::Scratch;
use levee_error::{Result, error};
use levee_memory::Share;
use levee_query::{RowStream, Sink, Written};
use levee_store::Folder;
use serde::{Deserialize, Serialize};

use crate::change::Changer;
use crate::load::Loader;
use crate::pipeline::write_files;

#[derive(Serialize, Deserialize)]
pub(crate) enum Writer {
    Load(Arc<Loader>),
    Change(Arc<Changer>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TableSink(pub Folder, pub Writer);

/// Makes a sink on a worker, from what the coordinator has sent of it.
pub fn read_sink(text: &str) -> Result<Arc<dyn Sink>> {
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
        if let Writer::Change(changer) = &self.1 { changer.order() } else { &[] }
    }

    async fn write(&self, rows: RowStream<'static>, scratch: &Scratch, memory: &Share) -> Result<Written> {
        match &self.1 {
            Writer::Load(loader) => {
                let rows = rows.map(|rows| Ok(loader.make(&rows?)?.rows)).boxed();
                Ok(loader.report(write_files(rows, scratch, &loader.rules.definition, memory).await?))
            }
            Writer::Change(changer) => changer.apply(rows, scratch, memory).await,
        }
    }
}
