//! Bringing rows into a table's shape.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::lit;
use levee_error::{Class, Error, Result};
use levee_import::first_failure;
use levee_query::{Compiled, Planned};
use levee_schema::Source;
use levee_values::{cast, reshape};
use serde::{Deserialize, Serialize};

use super::checks::{Checks, Filler};
use super::load::Load;
use crate::context::Context;

#[derive(Serialize, Deserialize)]
pub(crate) struct Conformer {
    /// For each of the table's columns, the input column that fills it, and what does otherwise.
    columns: Vec<(Source, Filler)>,
    constants: Vec<Compiled>,
    pub checks: Arc<Checks>,
    origins: Option<Origins>,
}

/// For an input whose last two columns are each row's file, as a position in `files`, and its place there.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Origins {
    pub files: Arc<[String]>,
    /// What places are counted in.
    pub unit: String,
}

impl Context<'_> {
    pub(super) async fn conformer(&mut self, load: &Load) -> Result<Arc<Conformer>> {
        let (checks, mut columns, mut constants) =
            (Arc::new(self.checks(&load.change.new).await?), Vec::new(), Vec::new());
        for (column, source) in load.change.new.columns.iter().zip(&load.sources) {
            columns.push((source.clone(), self.filler(column).await?));
        }
        for value in &load.constants {
            constants.push(
                self.executor.compile(lit(ScalarValue::try_from_array(value, 0).classified()?), &DFSchema::empty())?,
            );
        }
        Ok(Arc::new(Conformer { columns, constants, checks, origins: load.origins.clone() }))
    }
}

impl Conformer {
    /// The rows reshaped, cast and checked.
    pub(crate) fn conform(&self, batch: RecordBatch) -> Result<RecordBatch> {
        self.fit(&batch).map_err(|bad| self.blame(&batch).unwrap_or(bad))
    }

    fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (rows, mut given) = (batch.num_rows(), batch.columns().to_vec());
        for constant in &self.constants {
            given.push(constant.evaluate(batch)?);
        }
        let columns =
            self.columns.iter().zip(&self.checks.definition.columns).map(|((source, filler), column)| match source {
                Some((index, shape)) => {
                    reshape(&given[*index], shape, &filler.to, cast).map_err(|bad| bad.in_column(&column.name))
                }
                None => filler.fill(rows),
            });
        let columns = columns.collect::<Result<_>>();
        self.checks
            .admit(columns.map_err(|bad| bad.reclassify(Class::CastOverflow, Class::CastOverflowInInsert))?, rows)
    }

    /// The refusal of a batch's first bad row, with where that is from.
    fn blame(&self, batch: &RecordBatch) -> Option<Error> {
        let Origins { files, unit } = self.origins.as_ref()?;
        let (row, bad) = first_failure(batch.num_rows(), |rows| self.fit(&batch.slice(rows.start, rows.len())))?;
        let [file, place] =
            batch.columns().last_chunk()?.each_ref().map(|numbers| numbers.as_primitive::<Int64Type>().value(row));
        Some(bad.adding(format_args!("It is on {unit} {place}. The file is {}.", files.get(file as usize)?)))
    }
}
