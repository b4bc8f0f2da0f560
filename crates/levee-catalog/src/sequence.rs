//! What the catalog knows of a sequence. How far it has counted is kept apart, since no rollback takes that back.

use levee_schema::DataType;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// How a sequence counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    /// SMALLINT, INT or BIGINT.
    pub data_type: DataType,
    /// Where a RESTART goes back to.
    pub start: i64,
    /// Never 0.
    pub increment: i64,
    /// Its least value.
    pub min: i64,
    /// Its greatest.
    pub max: i64,
    /// Whether it begins again at one end once it has passed the other.
    pub cycles: bool,
    /// A server sets aside at least so many values at a time.
    pub cache: i64,
    /// Names the folder that says how far it has counted. A RESTART gives it another, and so can be rolled back.
    pub counter: Uuid,
    /// The first value of that counter.
    pub first: i64,
    /// The column that it is dropped with.
    pub owner: Option<Owner>,
}

/// The column that a sequence belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Its table's OID.
    pub table: u32,
    /// Its physical name.
    pub column: String,
    /// Whether it is an identity column, to which the sequence is internal.
    pub is_identity: bool,
}
