//! Arrow's types for serde, in the protobuf form that plans travel in.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion_proto::protobuf;
use prost::Message;
use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

fn message<'de, M: Message + Default, D: Deserializer<'de>>(from: D) -> Result<M, D::Error> {
    M::decode(&Vec::deserialize(from)?[..]).map_err(D::Error::custom)
}

/// For `#[serde(with = "…")]` on a schema.
pub mod schema {
    use super::*;

    /// Writes it.
    pub fn serialize<S: Serializer>(schema: &SchemaRef, out: S) -> Result<S::Ok, S::Error> {
        protobuf::Schema::try_from(&**schema).map_err(S::Error::custom)?.encode_to_vec().serialize(out)
    }

    /// Reads it.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SchemaRef, D::Error> {
        Schema::try_from(&message::<protobuf::Schema, D>(from)?).map(Arc::new).map_err(D::Error::custom)
    }
}

/// For `#[serde(with = "…")]` on a type.
pub mod data_type {
    use super::*;

    /// Writes it.
    pub fn serialize<S: Serializer>(data_type: &DataType, out: S) -> Result<S::Ok, S::Error> {
        protobuf::ArrowType::try_from(data_type).map_err(S::Error::custom)?.encode_to_vec().serialize(out)
    }

    /// Reads it.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<DataType, D::Error> {
        DataType::try_from(&message::<protobuf::ArrowType, D>(from)?).map_err(D::Error::custom)
    }
}
