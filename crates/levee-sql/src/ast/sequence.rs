//! These statements and clauses define sequences, and the columns that take their values from one.

use levee_schema::{DataType, Identity};

use super::{Lifetime, Name};

/// `CREATE [TEMPORARY] SEQUENCE [IF NOT EXISTS] name [option …]` or `ALTER SEQUENCE [IF EXISTS] name option …`
#[derive(Clone, Debug)]
pub struct DefineSequence {
    /// The sequence's name.
    pub name: Name,
    /// How long a new one lives. Nothing for an ALTER.
    pub creates: Option<Lifetime>,
    /// Whether IF NOT EXISTS or IF EXISTS was written.
    pub may_skip: bool,
    /// What is said of it.
    pub options: SequenceOptions,
}

/// A sequence's options. One that is left out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SequenceOptions {
    /// `AS type`
    pub data_type: Option<DataType>,
    /// `INCREMENT [BY] n`
    pub increment: Option<i64>,
    /// `MINVALUE n` or `NO MINVALUE`
    pub min: Option<Option<i64>>,
    /// `MAXVALUE n` or `NO MAXVALUE`
    pub max: Option<Option<i64>>,
    /// `START [WITH] n`
    pub start: Option<i64>,
    /// `RESTART [[WITH] n]`
    pub restart: Option<Option<i64>>,
    /// `CACHE n`
    pub cache: Option<i64>,
    /// `[NO] CYCLE`
    pub cycles: Option<bool>,
    /// `OWNED BY {table.column | NONE}`
    pub owner: Option<Option<(Name, String)>>,
    /// `SEQUENCE NAME name`, of an identity column's.
    pub name: Option<Name>,
}

/// What a statement says of how a column is numbered.
#[derive(Clone, Debug)]
pub enum Counting {
    /// `serial`, which is no identity, or `[ADD] GENERATED … AS IDENTITY [(option …)]`.
    Add(Option<Identity>, SequenceOptions),
    /// `SET GENERATED {ALWAYS | BY DEFAULT}`
    Set(Identity),
    /// `SET option` or `RESTART`
    Alter(SequenceOptions),
    /// `DROP IDENTITY`, with whether it says IF EXISTS.
    Drop(bool),
}
