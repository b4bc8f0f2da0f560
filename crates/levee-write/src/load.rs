//! New rows on their way through the pipeline.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt};
use levee_error::{Class, Error, Result, error};
use levee_import::first_failure;
use levee_plan::{Assignment, Input, Load, Origins, RowRules};
use levee_query::{Executor, RowStream, Written};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::pipeline::make_rows;

/// A load without its input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Loader {
    assignments: Vec<Assignment>,
    pub rules: RowRules,
    origins: Option<Origins>,
    /// The ids of the columns and fields that the rows so far have filled.
    #[serde(skip)]
    filled: Mutex<BTreeSet<i64>>,
}

impl Loader {
    pub(crate) fn of(Load { input, assignments, rules, origins }: Load) -> (Arc<Self>, Input) {
        (Arc::new(Self { assignments, rules, origins, filled: Mutex::default() }), input)
    }

    /// The input's rows as the table's. `client` has them if the client sends them.
    pub(crate) async fn rows<'r>(
        self: Arc<Self>,
        input: Input,
        client: Option<RowStream<'r>>,
        executor: &Executor,
    ) -> Result<RowStream<'r>> {
        let (reads, writes) = (executor.interrupt.clone(), executor.interrupt.clone());
        let rows = match input {
            Input::Source(source) => source.rows(executor).await?,
            Input::Client(_) => client
                .ok_or_else(|| error!(Internal, "The client sends no rows."))?
                .inspect_ok(move |rows| reads.count_read(rows))
                .boxed(),
        };
        Ok(rows.map(move |batch| self.make(&batch?).inspect(|rows| writes.count_written(rows))).boxed())
    }

    pub(crate) fn make(&self, input: &RecordBatch) -> Result<RecordBatch> {
        let make = |input: &RecordBatch| {
            let mut filled = BTreeSet::new();
            let rows = make_rows(&self.rules, &self.assignments, input, None, Class::CastOverflowInInsert, &mut filled);
            self.filled.lock().append(&mut filled);
            rows
        };
        make(input).map_err(|bad| self.with_origin(input, make).unwrap_or(bad))
    }

    /// The report of a write of the rows that it has made.
    pub(crate) fn report(&self, written: Written) -> Written {
        Written { filled: self.filled.lock().clone(), ..written }
    }

    /// The refusal of a batch's first bad row, with the file and the line that it is from.
    fn with_origin(&self, input: &RecordBatch, make: impl Fn(&RecordBatch) -> Result<RecordBatch>) -> Option<Error> {
        let Origins { files, unit } = self.origins.as_ref()?;
        let (row, bad) = first_failure(input.num_rows(), |rows| make(&input.slice(rows.start, rows.len())))?;
        let [file, place] =
            input.columns().last_chunk()?.each_ref().map(|numbers| numbers.as_primitive::<Int64Type>().value(row));
        Some(bad.adding(format_args!("It is on {unit} {place}. The file is {}.", files.get(file as usize)?)))
    }
}
