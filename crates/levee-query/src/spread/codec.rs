//! Levee's own plan nodes and functions, on their way to a worker.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, not_impl_err};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::sink::{SinkExec, SinkReader};
use crate::external;
use crate::functions::{self, Recipe};
use crate::scan::{Part, Scan, Scanned};

/// The functions that every server has.
pub(crate) fn library() -> Result<&'static SessionState> {
    static LIBRARY: LazyLock<Result<SessionState>> = LazyLock::new(|| {
        let mut state = SessionStateBuilder::new().with_default_features().build();
        functions::register(&mut state).map(|()| state)
    });
    LIBRARY.as_ref().map_err(unusable)
}

pub(super) fn unusable(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

#[derive(Serialize, Deserialize)]
enum Node {
    Scan(Arc<Scanned>, Vec<Vec<Part>>),
    Sink(String),
}

#[derive(Debug, Default)]
pub(crate) struct Codec {
    read_sink: Option<SinkReader>,
    /// The statement's own functions that were met, by name.
    recipes: Mutex<BTreeMap<String, Recipe>>,
}

impl Codec {
    pub(super) fn new(read_sink: SinkReader) -> Self {
        Self { read_sink: Some(read_sink), recipes: Mutex::default() }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let node = match (node.downcast_ref::<Scan>(), node.downcast_ref::<SinkExec>()) {
            (Some(scan), _) => Node::Scan(scan.scanned.clone(), scan.tasks.clone()),
            (_, Some(sink)) => Node::Sink(sink.sink.describe().map_err(external)?),
            _ => return not_impl_err!("{} cannot be sent", node.name()),
        };
        serde_json::to_writer(out, &node).map_err(unusable)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match (serde_json::from_slice(bytes).map_err(unusable)?, inputs, self.read_sink) {
            (Node::Scan(scanned, tasks), ..) => Ok(Scan::of(scanned, tasks)),
            (Node::Sink(text), [input], Some(read)) => {
                Ok(SinkExec::over(input.clone(), read(&text).map_err(external)?))
            }
            _ => not_impl_err!("a sink cannot stand here"),
        }
    }

    /// Every function travels by its name, since datafusion-distributed asks no codec of ours about one.
    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        let registered = library()?.scalar_functions().get(function.name());
        match Recipe::of(function) {
            Some(recipe) => drop(self.recipes.lock().insert(function.name().to_owned(), recipe)),
            None if registered.is_some_and(|registered| functions::is_same(function, registered)) => {}
            None => return not_impl_err!("the function {} cannot be sent", function.name()),
        }
        Ok(())
    }
}

/// What a plan needs of the session that it runs in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Environment {
    zone: Option<String>,
    batch_rows: String,
    recipes: Vec<Recipe>,
}

impl Environment {
    pub(super) const HEADER: &str = "levee-environment";

    /// For all that the codec has encoded.
    pub(crate) fn new(options: &ConfigOptions, codec: &Codec) -> Self {
        let (execution, recipes) = (&options.execution, codec.recipes.lock().values().cloned().collect());
        Self { zone: execution.time_zone.clone(), batch_rows: execution.batch_size.to_string(), recipes }
    }

    pub(crate) fn applied_to(&self, mut state: SessionState, abandoned: &CancellationToken) -> Result<SessionState> {
        let options = state.config_mut().options_mut();
        options.execution.time_zone = self.zone.clone();
        options.set("datafusion.execution.batch_size", &self.batch_rows)?;
        for function in self.recipes.iter().filter_map(|recipe| recipe.function(abandoned)) {
            state.register_udf(function)?;
        }
        Ok(state)
    }

    pub(super) fn to_header(&self) -> Result<String> {
        serde_json::to_vec(self).map(|json| BASE64_STANDARD.encode(json)).map_err(unusable)
    }

    pub(super) fn from_header(header: &[u8]) -> Result<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(header).map_err(unusable)?).map_err(unusable)
    }
}
