//! What an UPDATE, a DELETE or a MERGE has to read of the rows that it changes.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, SchemaRef};
use levee_data::FileReader;
use levee_delta::DataFile;
use levee_error::Result;
use levee_memory::Share;
use levee_plan::{Assignment, Effect, RowRules, Rule, Unsupplied};
use levee_schema::Shape;
use levee_sql::When;
use levee_store::Folder;
use levee_values::{Arrow, Zone, batch_of};

use crate::cursor::Cursor;

/// Reads only the columns that something needs.
pub(crate) struct OldRows {
    pub reader: FileReader,
    /// The positions of those that are read.
    needed: Arc<[usize]>,
    schema: SchemaRef,
}

/// Whether a rule's new row takes anything from a column of the old one.
fn keeps(Rule { when, effect }: &Rule, column: usize) -> bool {
    let replaces = |Assignment { path, shape, unsupplied, placement, .. }: &Assignment| {
        *path == [column]
            && placement.is_none()
            && !(*unsupplied == Unsupplied::Kept && matches!(shape, Shape::Parts(_)))
    };
    *when != When::NotMatched && matches!(effect, Effect::Write(assignments) if !assignments.iter().any(replaces))
}

impl OldRows {
    /// Unless it `needs_all`, it reads only what the rules keep.
    pub(crate) fn new(
        (rules, row_rules): (&[Rule], &RowRules),
        needs_all: bool,
        (table, zone): (Folder, Zone),
        memory: &Share,
    ) -> Self {
        let all = &row_rules.definition.columns;
        let needed: Arc<[_]> =
            (0..all.len()).filter(|at| needs_all || rules.iter().any(|rule| keeps(rule, *at))).collect();
        let columns = needed.iter().map(|at| all[*at].clone()).collect();
        let reader = FileReader::new(table, row_rules.definition.clone(), columns, zone).with_memory(memory);
        Self { reader, needed, schema: row_rules.schema.clone() }
    }

    pub(crate) fn are_needed(&self) -> bool {
        !self.needed.is_empty()
    }

    /// A cursor over a file's rows, or over `only` some of them.
    pub(crate) async fn open(&self, file: &Arc<DataFile>, only: Option<&[u64]>) -> Result<Cursor> {
        let batches = match only {
            Some(positions) => self.reader.read_rows(file, &positions.iter().collect()).await?,
            None => self.reader.read(file).await?,
        };
        Ok(Cursor::new(batches, self.schema.project(&self.needed).or_internal()?.into()))
    }

    /// Gives rows from a cursor all the table's columns. Those that nothing needs are NULL.
    pub(crate) fn widened(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let column = |(at, field): (usize, &FieldRef)| match self.needed.binary_search(&at) {
            Ok(read) => rows.column(read).clone(),
            Err(_) => new_null_array(field.data_type(), rows.num_rows()),
        };
        batch_of(self.schema.clone(), self.schema.fields().iter().enumerate().map(column).collect(), rows.num_rows())
    }
}
