//! Levee's own plan nodes and functions, on their way to a worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::{FunctionRegistry, SessionState, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::sink::{SinkExec, SinkReader, unusable};
use crate::external;
use crate::functions::{Primitive, library};
use crate::optimizer::Opaque;
use crate::scan::{Part, Scan, Scanned};
use crate::stoppable::{UNLESS_ABANDONED, unless_abandoned};

#[derive(Serialize, Deserialize)]
enum Node {
    Scan(Arc<Scanned>, Vec<Vec<Part>>),
    Sink(String),
    Opaque,
}

#[derive(Debug, Default)]
pub(crate) struct Codec {
    read_sink: Option<SinkReader>,
    /// Levee's own functions that were met, by name.
    primitives: Mutex<BTreeMap<String, Primitive>>,
    /// The part of a plan that could not be encoded.
    pub unsendable: Mutex<Option<String>>,
}

impl Codec {
    pub(super) fn new(read_sink: SinkReader) -> Self {
        Self { read_sink: Some(read_sink), ..Self::default() }
    }

    fn refuse(&self, part: String) -> Result<()> {
        not_impl_err!("{} cannot be sent", self.unsendable.lock().insert(part))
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
            _ if node.downcast_ref::<Opaque>().is_some() => Node::Opaque,
            _ => return self.refuse(node.name().to_owned()),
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
            (Node::Opaque, [input], _) => Ok(Opaque::over(input.clone())),
            (Node::Sink(text), [input], Some(read)) => {
                Ok(SinkExec::over(input.clone(), read(&text).map_err(external)?))
            }
            _ => not_impl_err!("this node cannot stand here"),
        }
    }

    /// Every function travels by its name, since datafusion-distributed asks no codec of ours about one.
    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        let name = function.name();
        match Primitive::of(function) {
            Some(primitive) => drop(self.primitives.lock().insert(name.to_owned(), primitive.clone())),
            None if name == UNLESS_ABANDONED => {}
            None if library().scalar_functions().get(name).is_some_and(|known| **known == *function) => {}
            None => return self.refuse(format!("the function {name}")),
        }
        Ok(())
    }
}

/// What a plan needs of the session that it runs in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Environment {
    zone: Option<String>,
    batch_rows: String,
    primitives: Vec<Primitive>,
}

impl Environment {
    pub(super) const HEADER: &str = "levee-environment";

    /// For all that the codec has encoded.
    pub(crate) fn new(options: &ConfigOptions, codec: &Codec) -> Self {
        let (execution, primitives) = (&options.execution, codec.primitives.lock().values().cloned().collect());
        Self { zone: execution.time_zone.clone(), batch_rows: execution.batch_size.to_string(), primitives }
    }

    pub(crate) fn applied_to(&self, mut state: SessionState, abandoned: &CancellationToken) -> Result<SessionState> {
        let options = state.config_mut().options_mut();
        options.execution.time_zone = self.zone.clone();
        options.set("datafusion.execution.batch_size", &self.batch_rows)?;
        let own = self.primitives.iter().map(|primitive| Arc::new(primitive.clone().into()));
        for function in own.chain([unless_abandoned(abandoned.clone())]) {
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
