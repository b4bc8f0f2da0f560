//! New rows on their way through the pipeline, and what becomes of those that fail it or could not be read.
//!
//! The first such row fails the load, with its file and line if it has them. Under a quarantine each is taken out of
//! its batch instead, and becomes a row for that table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StructArray};
use arrow::compute::filter_record_batch;
use futures::{StreamExt, TryStreamExt};
use levee_error::{Class, Error, Notice, Result, error};
use levee_import::{BadRow, Trace, convert};
use levee_plan::{Assignment, Cell, Input, Load, Origins, Quarantine, Reading, RowRules, Supply, batch_of_cells, cell};
use levee_query::{Executor, RowStream, Written};
use levee_values::{Arrow, Style, render};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::conflicts::Conflicts;
use crate::pipeline::{make_rows, seen_name};
use crate::sieve::Sieve;

/// Takes the rows for a load's quarantine.
pub type Rejected = mpsc::Sender<RecordBatch>;

/// A load without its input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Loader {
    assignments: Vec<Assignment>,
    pub rules: RowRules,
    origins: Option<Origins>,
    readings: Vec<Reading>,
    /// A load that has one is not sent to a worker.
    #[serde(skip)]
    pub quarantine: Option<Quarantine>,
    #[serde(skip)]
    tally: Mutex<Tally>,
}

/// What the rows so far have come to.
#[derive(Default)]
struct Tally {
    /// The ids of the columns and fields that they have filled.
    filled: BTreeSet<i64>,
    rounded: BTreeMap<String, u64>,
    quarantined: u64,
}

/// Where a load's rows come from and go, besides its table.
#[derive(Default)]
pub(crate) struct LoadEnds<'a> {
    /// The rows, if the client sends them.
    pub client: Option<RowStream<'a>>,
    pub rejected: Option<Rejected>,
    pub conflicts: Option<Conflicts>,
}

/// One batch after the pipeline, with its bad rows still in it.
struct Shaped {
    rows: RecordBatch,
    /// The rows that could not be read.
    unread: BTreeMap<usize, BadRow>,
    /// Those that a later step has refused.
    refusals: BTreeMap<usize, Error>,
    /// Those that ON CONFLICT has taken.
    taken: BTreeSet<usize>,
    filled: BTreeSet<i64>,
    /// For some columns, the rows whose values were rounded.
    rounded: Vec<(String, Vec<usize>)>,
}

/// The rows of one batch.
pub(crate) struct Made {
    /// For the table.
    pub rows: RecordBatch,
    /// For its quarantine.
    rejected: Option<RecordBatch>,
}

impl Loader {
    pub(crate) fn of(Load { input, assignments, rules, origins, readings, quarantine }: Load) -> (Arc<Self>, Input) {
        (Arc::new(Self { assignments, rules, origins, readings, quarantine, tally: Mutex::default() }), input)
    }

    /// The input's rows as the table's.
    pub(crate) async fn rows<'r>(
        self: Arc<Self>,
        input: Input,
        LoadEnds { client, rejected: quarantine, conflicts }: LoadEnds<'r>,
        executor: &Executor,
    ) -> Result<RowStream<'r>> {
        let (reads, writes) = (executor.interrupt.clone(), executor.interrupt.clone());
        let rows = match input {
            Input::Source(source) => source.rows_for_storing(executor).await?,
            Input::Client(_) => client
                .ok_or_else(|| error!(Internal, "The client sends no rows."))?
                .inspect_ok(move |rows| reads.count_read(rows))
                .boxed(),
        };
        let conflicts = conflicts.map(|conflicts| Arc::new(tokio::sync::Mutex::new(conflicts)));
        let pass_on = move |batch: RecordBatch| {
            let (loader, conflicts, quarantine, writes) =
                (self.clone(), conflicts.clone(), quarantine.clone(), writes.clone());
            async move {
                let mut shaped = loader.shape(&batch)?;
                if let Some(conflicts) = conflicts {
                    let (mut conflicts, is_unread) = (conflicts.lock().await, |row| shaped.unread.contains_key(&row));
                    shaped.taken = Box::pin(conflicts.take_out(&shaped.rows, is_unread, &mut shaped.refusals)).await?;
                }
                let Made { rows, rejected } = loader.sort_out(&batch, shaped)?;
                writes.count_written(&rows);
                if let Some((quarantine, rejected)) = quarantine.zip(rejected) {
                    writes.count_excluded(rejected.num_rows());
                    quarantine.send(rejected).await.map_err(|_| error!(Internal, "The quarantine takes no rows."))?;
                }
                Ok(rows)
            }
        };
        Ok(rows.and_then(pass_on).boxed())
    }

    pub(crate) fn make(&self, input: &RecordBatch) -> Result<Made> {
        self.sort_out(input, self.shape(input)?)
    }

    fn trace<'a>(&self, input: &'a RecordBatch) -> Option<Trace<'a>> {
        self.origins.as_ref().and(input.columns().last()).map(Trace::of)
    }

    fn shape(&self, input: &RecordBatch) -> Result<Shaped> {
        let trace = self.trace(input);
        let tells_rows = trace.is_some() || self.quarantine.is_some();
        let mut sieve = if tells_rows { Sieve::Noting(BTreeMap::new()) } else { Sieve::Strict };
        let (mut filled, mut rounded) = (BTreeSet::new(), Vec::new());
        let read = self.read(input, &mut sieve, &mut rounded)?;
        let rows = make_rows(
            &self.rules,
            &self.assignments,
            &read,
            None,
            Class::CastOverflowInInsert,
            &mut filled,
            &mut sieve,
        )?;
        let unread = trace.as_ref().map_or(Ok(BTreeMap::new()), Trace::bad_rows)?;
        Ok(Shaped { rows, unread, refusals: sieve.into_refusals(), taken: BTreeSet::new(), filled, rounded })
    }

    /// Takes the bad rows out of a batch, or fails at the first.
    fn sort_out(&self, input: &RecordBatch, shaped: Shaped) -> Result<Made> {
        let (Shaped { rows, unread: mut bad_rows, refusals, taken, mut filled, rounded }, trace) =
            (shaped, self.trace(input));
        for (row, mut cause) in refusals {
            if let Some((unit, trace)) = self.origins.as_ref().and_then(Origins::unit).zip(trace.as_ref()) {
                cause = cause.adding(format_args!("It is on {unit} {}.", trace.place(row).1));
            }
            bad_rows.entry(row).or_insert(BadRow { cause, data: None });
        }
        for (row, bad) in &mut bad_rows {
            if let (Some(Origins::Files { locations, .. }), Some(trace)) = (&self.origins, &trace) {
                bad.cause = bad.cause.clone().adding(format_args!("The file is {}.", locations[trace.place(*row).0]));
            }
        }
        let flagged = trace
            .iter()
            .flat_map(Trace::rounded)
            .map(|(name, flags)| (name.to_owned(), flags.values().set_indices().collect()));
        let mut tally = self.tally.lock();
        tally.filled.append(&mut filled);
        for (name, rows) in rounded.into_iter().chain(flagged) {
            let count = Vec::into_iter(rows).filter(|row| !bad_rows.contains_key(row)).count() as u64;
            (count > 0).then(|| *tally.rounded.entry(name).or_default() += count);
        }
        tally.quarantined += bad_rows.len() as u64;
        let is_good = |row| Some(!bad_rows.contains_key(&row) && !taken.contains(&row));
        let rows = match bad_rows.is_empty() && taken.is_empty() {
            true => rows,
            false => {
                filter_record_batch(&rows, &BooleanArray::from_iter((0..rows.num_rows()).map(is_good))).or_internal()?
            }
        };
        let Some((_, BadRow { cause: first, .. })) = bad_rows.first_key_value() else {
            return Ok(Made { rows, rejected: None });
        };
        let Some(quarantine) = &self.quarantine else { return Err(first.clone()) };
        if let Some(most) = quarantine.max_errors.filter(|most| tally.quarantined > *most) {
            return Err(error!(
                TooManyErrors,
                "More than {most} rows are bad, which is the limit that maxErrors sets."
            )
            .with_detail(format_args!("One of them: {first}")));
        }
        let cells = bad_rows.into_iter().map(|(row, bad)| self.cells(quarantine, (input, row), trace.as_ref(), bad));
        let rejected = batch_of_cells(&Quarantine::columns(), &cells.collect::<Result<Vec<_>>>()?, &quarantine.zone)?;
        Ok(Made { rows, rejected: Some(rejected) })
    }

    /// Brings the values that a select list takes straight from a file to their columns' types, as the reader would.
    fn read(
        &self,
        input: &RecordBatch,
        sieve: &mut Sieve,
        rounded: &mut Vec<(String, Vec<usize>)>,
    ) -> Result<RecordBatch> {
        if self.readings.is_empty() {
            return Ok(input.clone());
        }
        let mut columns = input.columns().to_vec();
        for Reading { position, from, to, zone } in &self.readings {
            let converted = convert(&columns[*position], from, &to.data_type, zone)?;
            for (row, cause) in converted.refusals() {
                sieve.refuse(row, || Ok(cause.in_column(&to.name)))?;
            }
            rounded.push((to.name.clone(), converted.rounded));
            columns[*position] = converted.values;
        }
        RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column))).or_internal()
    }

    /// A bad row as a row of the quarantine.
    fn cells(
        &self,
        quarantine: &Quarantine,
        (input, row): (&RecordBatch, usize),
        trace: Option<&Trace<'_>>,
        bad: BadRow,
    ) -> Result<Vec<Cell>> {
        let (source, line) = match (&self.origins, trace.map(|trace| trace.place(row))) {
            (Some(Origins::Files { locations, .. }), Some((file, line))) => (cell(&locations[file]), cell(line)),
            (Some(Origins::Client), Some((_, line))) => (cell("stdin"), cell(line)),
            _ => (None, None),
        };
        let data = match bad.data {
            Some(data) => data,
            None => {
                trace.map_or(Ok(None), |trace| trace.original(row))?.map_or_else(|| self.as_json(input, row), Ok)?
            }
        };
        let (class, message) = (cell(bad.cause.class.name()), cell(&bad.cause.message));
        Ok(vec![quarantine.failed_at.clone(), cell(&quarantine.target), source, line, class, message, Some(data)])
    }

    /// A row of the input, with each value under the name of the column that it is for.
    fn as_json(&self, input: &RecordBatch, row: usize) -> Result<String> {
        let given = self.assignments.iter().filter_map(|assignment| match assignment.supply {
            Supply::Input(position) => Some((seen_name(&self.rules, assignment), input.column(position).slice(row, 1))),
            _ => None,
        });
        let given: Vec<_> = given.collect();
        if given.is_empty() {
            return Ok("{}".to_owned());
        }
        let object: ArrayRef = Arc::new(StructArray::from(RecordBatch::try_from_iter(given).or_internal()?));
        render(&object, 0, Style::Json)
    }

    /// The report of a write of the rows that it has made.
    pub(crate) fn report(&self, written: Written) -> Written {
        let Tally { filled, rounded, quarantined } = &*self.tally.lock();
        Written { filled: filled.clone(), rounded: rounded.clone(), quarantined: *quarantined, ..written }
    }
}

/// What the client is told of a load that has done this. Unless it `is_real`, it was only validated.
pub(crate) fn notices(written: &Written, quarantine: Option<&Quarantine>, is_real: bool) -> Vec<Notice> {
    let counted = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let rounded = |(name, count): (&String, &u64)| {
        let message = format!("The column `{name}` has rounded {} to what its type holds.", counted(*count, "value"));
        Notice::warning(message, None)
    };
    let quarantined = |Quarantine { table, .. }: &Quarantine| {
        let verb = if is_real { "went" } else { "would go" };
        Notice::new(format!("{} {verb} to the quarantine {table}.", counted(written.quarantined, "row")))
    };
    written.rounded.iter().map(rounded).chain(quarantine.filter(|_| written.quarantined > 0).map(quarantined)).collect()
}

/// Makes all of a load's rows and stores none. Returns the first `most` of them, and what the client is told.
pub async fn rehearse(load: Load, most: usize, executor: &Executor) -> Result<(Vec<RecordBatch>, Vec<Notice>)> {
    let ((loader, input), mut first, mut room) = (Loader::of(load), Vec::new(), most);
    let mut rows = loader.clone().rows(input, LoadEnds::default(), executor).await?;
    while let Some(batch) = rows.try_next().await? {
        let kept = batch.num_rows().min(room);
        first.extend((kept > 0).then(|| batch.slice(0, kept)));
        room -= kept;
    }
    Ok((first, notices(&loader.report(Written::default()), loader.quarantine.as_ref(), false)))
}
