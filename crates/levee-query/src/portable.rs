//! Arrow's types and compiled expressions for serde, in the protobuf form that plans travel in.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf;
use prost::Message;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio_util::sync::CancellationToken;

use crate::Compiled;
use crate::spread::{Codec, Environment, library};

fn message<'de, M: Message + Default, D: Deserializer<'de>>(from: D) -> Result<M, D::Error> {
    M::decode(&Vec::deserialize(from)?[..]).map_err(D::Error::custom)
}

pub mod schema {
    use super::*;

    pub fn serialize<S: Serializer>(schema: &SchemaRef, out: S) -> Result<S::Ok, S::Error> {
        protobuf::Schema::try_from(&**schema).map_err(S::Error::custom)?.encode_to_vec().serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SchemaRef, D::Error> {
        Schema::try_from(&message::<protobuf::Schema, D>(from)?).map(Arc::new).map_err(D::Error::custom)
    }
}

pub mod data_type {
    use super::*;

    pub fn serialize<S: Serializer>(data_type: &DataType, out: S) -> Result<S::Ok, S::Error> {
        protobuf::ArrowType::try_from(data_type).map_err(S::Error::custom)?.encode_to_vec().serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<DataType, D::Error> {
        DataType::try_from(&message::<protobuf::ArrowType, D>(from)?).map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
struct Expression {
    tree: Vec<u8>,
    #[serde(with = "schema")]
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
            let state = environment.applied_to(library()?.clone(), &CancellationToken::new())?;
            let tree = parse_physical_expr(&tree, &state.task_ctx(), &schema, &Codec::default())?;
            datafusion::common::Result::<_>::Ok(Self { tree, schema, options: state.config_options().clone() })
        };
        compile().map_err(D::Error::custom)
    }
}
