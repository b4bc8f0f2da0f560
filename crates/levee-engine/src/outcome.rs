//! What a statement gives back.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use futures::{StreamExt, TryStreamExt, stream};
use levee_error::{Result, refuse};
use levee_pgtypes::types::{Label, type_modifier};
use levee_query::RowStream;
use levee_schema::{DataType, Field};
use levee_sql::Options;
use levee_values::{Zone, arrow_schema, batch_of, cast};

pub enum Outcome {
    /// The command tag.
    Done(String),
    Rows(Rows),
    /// Rows to send by the COPY protocol.
    Copy(Rows, Options),
}

pub struct Rows {
    pub columns: Vec<Field>,
    /// Batches of exactly the columns' types.
    pub stream: RowStream<'static>,
    pub tag: Tag,
    /// Whether it may wait any time for a table's next commit.
    pub endless: bool,
}

/// The command tag that ends a result.
#[derive(Clone, Debug)]
pub enum Tag {
    Plain(String),
    /// The word, then the number of rows.
    Counted(&'static str),
}

/// A statement's types, as the extended protocol asks for them before it runs.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub parameters: Vec<DataType>,
    pub columns: Option<Vec<Field>>,
}

impl Description {
    /// Refuses rows of another shape than the client was told of.
    pub(crate) fn check(&self, outcome: &Outcome) -> Result<()> {
        let (Outcome::Rows(actual), Some(described)) = (outcome, &self.columns) else { return Ok(()) };
        // A numeric parameter has the digits of its value, and so may a result that is computed from it.
        let digits_vary = self.parameters.iter().any(|data_type| matches!(data_type, DataType::Decimal(..)));
        let on_wire = |column: &Field| {
            (column.name.clone(), Label::of(column).type_oid, (!digits_vary).then(|| type_modifier(&column.data_type)))
        };
        if !described.iter().map(on_wire).eq(actual.columns.iter().map(on_wire)) {
            refuse!(StalePlan, "cached plan must not change result type");
        }
        Ok(())
    }
}

/// The columns of a small result that Levee builds itself.
pub(crate) type Heading = [(&'static str, DataType)];

pub(crate) fn columns_of(heading: &Heading) -> Vec<Field> {
    heading.iter().map(|(name, data_type)| Field::new(*name, data_type.clone())).collect()
}

/// A cell of such a result, as text that casts to its column's type.
pub(crate) fn cell(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

/// A cell for a TIMESTAMP column.
pub(crate) fn moment_cell(millis: i64) -> Option<String> {
    cell(format_args!("{} UTC", arrow::temporal_conversions::timestamp_ms_to_datetime(millis)?))
}

impl Rows {
    pub(crate) fn of(heading: &Heading, rows: Vec<Vec<Option<String>>>, zone: &Zone) -> Result<Self> {
        let texts =
            |index: usize| Arc::new(rows.iter().map(|row| row[index].as_deref()).collect::<StringArray>()) as ArrayRef;
        Self::of_arrays(columns_of(heading), (0..heading.len()).map(texts).collect(), zone)
    }

    pub(crate) fn of_arrays(columns: Vec<Field>, arrays: Vec<ArrayRef>, zone: &Zone) -> Result<Self> {
        let (schema, rows) = (arrow_schema(&columns, zone), arrays.first().map_or(0, |array| array.len()));
        let arrays = arrays.iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
        let batch = batch_of(schema.clone(), arrays.collect::<Result<_>>()?, rows)?;
        Ok(Self { columns, stream: stream::iter([Ok(batch)]).boxed(), tag: Tag::Counted("SELECT"), endless: false })
    }

    /// The same rows, all computed now.
    pub(crate) async fn collected(self) -> Result<Self> {
        if self.endless {
            refuse!(Unsupported, "This needs all its rows at once, and a stream has no last one.");
        }
        let batches: Vec<_> = self.stream.try_collect().await?;
        Ok(Self { stream: stream::iter(batches).map(Ok).boxed(), ..self })
    }

    pub(crate) fn tagged(self, tag: &str) -> Outcome {
        Outcome::Rows(Self { tag: Tag::Plain(tag.to_owned()), ..self })
    }
}
