//! What a connection keeps between the messages of the extended protocol.
//!
//! Parse makes a prepared statement, Bind gives it parameters and so makes a portal, and Execute runs that. A portal
//! that has stopped at a row limit keeps the rest of its result for the next Execute.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::StreamExt;
use levee_engine::{Description, Rows};
use levee_pgtypes::Format;
use levee_sql::Parsed;

pub(crate) struct Prepared {
    /// Nothing for an empty query.
    pub parsed: Option<Parsed>,
    pub description: Description,
    /// Each parameter's type on the wire.
    pub oids: Vec<u32>,
}

pub(crate) struct Portal {
    pub statement: Arc<Prepared>,
    pub parameters: Vec<ArrayRef>,
    pub formats: Vec<Format>,
    pub progress: Progress,
}

pub(crate) enum Progress {
    Bound,
    Sending(Box<Sending>),
    Finished,
}

/// A result that is partly sent.
pub(crate) struct Sending {
    pub rows: Rows,
    pub formats: Vec<Format>,
    /// What a row limit left of a batch.
    pub rest: Option<RecordBatch>,
}

impl Sending {
    pub(crate) fn new(mut rows: Rows, formats: Vec<Format>) -> Self {
        rows.stream = rows.stream.fuse().boxed();
        Self { rows, formats, rest: None }
    }
}
