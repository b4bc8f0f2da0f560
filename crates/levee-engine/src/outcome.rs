//! What a statement gives back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, stream};
use levee_catalog::Access;
use levee_error::{Result, refuse};
use levee_memory::Share;
use levee_pgtypes::types::{Label, type_modifier};
use levee_plan::{Cell, Tag, batch_of_cells};
use levee_query::RowStream;
use levee_schema::{DataType, Field};
use levee_sql::Options;
use levee_values::Zone;

use crate::spool::spooled;

/// How a statement ends for its client.
pub enum Outcome {
    /// With only a command tag.
    Done(String),
    /// With rows.
    Rows(Rows),
    /// With rows to send by the COPY protocol.
    Copy(Rows, Options),
}

/// A result, whose rows are computed as they are read.
pub struct Rows {
    /// Their names and types.
    pub columns: Vec<Field>,
    /// Batches of exactly those types.
    pub stream: RowStream<'static>,
    /// What follows the last row.
    pub tag: Tag,
    /// Whether it may wait any time for a table's next commit.
    pub endless: bool,
    /// What it takes to be given them, which a cursor asks again at each FETCH.
    pub(crate) accesses: Arc<[Access]>,
}

/// A statement's types, as the extended protocol asks for them before it runs.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// Those of `$1`, `$2`, ….
    pub parameters: Vec<DataType>,
    /// Those of its result, if it has one.
    pub columns: Option<Vec<Field>>,
}

impl Description {
    /// Refuses rows of another shape than the client was told of.
    pub(crate) fn check(&self, outcome: &Outcome) -> Result<()> {
        let (Outcome::Rows(actual), Some(described)) = (outcome, &self.columns) else { return Ok(()) };
        // A parameter is bound as its value, and a decimal that is computed from one has the digits that this value
        // needs.
        let digits_vary = !self.parameters.is_empty();
        let on_wire = |column: &Field| {
            (column.name.clone(), Label::of(column).type_oid, (!digits_vary).then(|| type_modifier(&column.data_type)))
        };
        if !described.iter().map(on_wire).eq(actual.columns.iter().map(on_wire)) {
            refuse!(StalePlan, "cached plan must not change result type");
        }
        Ok(())
    }
}

impl Rows {
    pub(crate) fn of_batch(columns: Vec<Field>, rows: RecordBatch) -> Self {
        Self {
            columns,
            stream: stream::iter([Ok(rows)]).boxed(),
            tag: Tag::Counted("SELECT"),
            endless: false,
            accesses: Arc::default(),
        }
    }

    pub(crate) fn of_cells(columns: Vec<Field>, rows: &[Vec<Cell>], zone: &Zone) -> Result<Self> {
        batch_of_cells(&columns, rows, zone).map(|rows| Self::of_batch(columns, rows))
    }

    /// Rows of one column.
    pub(crate) fn of_texts(columns: Vec<Field>, texts: Vec<String>, zone: &Zone) -> Result<Self> {
        Self::of_cells(columns, &texts.into_iter().map(|text| vec![Some(text)]).collect::<Vec<_>>(), zone)
    }

    /// The same rows, all computed now.
    pub(crate) async fn collected(self, memory: &Share) -> Result<Self> {
        if self.endless {
            refuse!(Unsupported, "This needs all its rows at once, and a stream has no last one.");
        }
        Ok(Self { stream: spooled(self.stream, memory).await?, ..self })
    }

    pub(crate) fn tagged(self, tag: &str) -> Outcome {
        Outcome::Rows(Self { tag: Tag::Plain(tag.to_owned()), ..self })
    }
}
