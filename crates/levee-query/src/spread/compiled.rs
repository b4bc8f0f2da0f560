//! A compiled expression on its way to a worker, as part of a sink.

use arrow::datatypes::SchemaRef;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf;
use prost::Message;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio_util::sync::CancellationToken;

use super::codec::{Codec, Environment};
use crate::Compiled;
use crate::functions::library;

#[derive(Serialize, Deserialize)]
struct Expression {
    tree: Vec<u8>,
    #[serde(with = "crate::arrow_serde::schema")]
    schema: SchemaRef,
    environment: Environment,
}

impl Serialize for Compiled {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let codec = Codec::default();
        let tree = serialize_physical_expr(&self.tree, &codec)
            .map_err(|cause| S::Error::custom(cause.message()))?
            .encode_to_vec();
        Expression { tree, schema: self.schema.clone(), environment: Environment::new(&self.options, &codec) }
            .serialize(out)
    }
}

impl<'de> Deserialize<'de> for Compiled {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Expression { tree, schema, environment } = Expression::deserialize(from)?;
        let tree = protobuf::PhysicalExprNode::decode(&tree[..]).map_err(D::Error::custom)?;
        let compile = || {
            let state = environment.applied_to(library().clone(), &CancellationToken::new())?;
            let tree = parse_physical_expr(&tree, &state.task_ctx(), &schema, &Codec::default())?;
            datafusion::common::Result::<_>::Ok(Self { tree, schema, options: state.config_options().clone() })
        };
        compile().map_err(D::Error::custom)
    }
}
