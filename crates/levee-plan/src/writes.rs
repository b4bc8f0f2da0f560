//! A bound write: what it does to a table's definition, which rows it takes away, and where its new ones come from.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::{Expr, LogicalPlan};
use levee_catalog::{Edit, FileTable, TableEntry, TableName};
use levee_delta::{Continuity, DataFile, Departure, FileFilter, Marks, Operation, Snapshot};
use levee_error::{Error, Result, error};
use levee_import::ReadOptions;
use levee_query::{DeltaTable, Pruner, Source};
use levee_schema::{Definition, Field};
use levee_sql::When;
use levee_store::Folder;
use levee_txn::{Counter, Touched};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::rows::{Assignment, Origins, Quarantine, Reading, RowRecipe, RowRules};

/// A table's definition before a statement and after it. The second follows from the statement, never from the rows.
#[derive(Clone)]
pub struct Redefinition {
    /// The table's full name.
    pub table: TableName,
    /// Empty for a new table.
    pub old: Arc<Definition>,
    /// Equal to `old` for most writes.
    pub new: Arc<Definition>,
    /// The earlier shape that the statement sees the table in. Then it cannot change the definition.
    pub shape: Option<Arc<Definition>>,
}

impl Redefinition {
    /// For a statement that as yet changes nothing in the definition.
    pub(crate) fn of(table: TableName, definition: Arc<Definition>) -> Self {
        Self { table, old: definition.clone(), new: definition, shape: None }
    }

    /// The table as the statement sees it before its change.
    pub(crate) fn seen_before(&self) -> &Arc<Definition> {
        self.shape.as_ref().unwrap_or(&self.old)
    }

    /// And after.
    pub(crate) fn seen(&self) -> &Arc<Definition> {
        self.shape.as_ref().unwrap_or(&self.new)
    }

    /// Refuses to change the definition through an old shape.
    pub(crate) fn require_present(&self) -> Result<()> {
        if self.shape.is_none() {
            return Ok(());
        }
        Err(error!(OldShape, "The statement sees {} in an earlier shape, and so cannot change its schema.", self.table)
            .with_hint("Leave out SCHEMA AS OF, or SET levee.schema_as_of = ''."))
    }
}

/// One statement's change to one Delta table.
pub struct Write {
    /// The table, and its definition.
    pub target: Redefinition,
    /// Whether the new definition is committed. CREATE OR REPLACE commits it even if it equals the old one.
    pub sets_definition: bool,
    /// What the new definition does to the columns.
    pub continuity: Continuity,
    /// If the table is to be created first.
    pub creates: Option<NewTable>,
    /// The old rows that make way.
    pub replaced: Replaced,
    /// What is done besides.
    pub work: Work,
    /// How far the applications that it speaks for will have come, such as each file of a COPY INTO.
    pub app_versions: Vec<(String, i64)>,
    /// What the history will say, but for the counts.
    pub operation: Operation,
    /// The names that the history gives those counts.
    pub metrics: &'static [(&'static str, Count)],
    /// The write of a load's bad rows to their table. It takes them as a client's.
    pub quarantine: Option<Box<Write>>,
    /// What becomes of a load's rows whose keys are there.
    pub on_conflict: Option<Box<OnConflict>>,
    /// The names of the keys that all the table's rows are checked against.
    pub validated_keys: Vec<String>,
    /// Whether the foreign keys go that can no longer refer to the table.
    pub cascade: bool,
    /// How far its rows have taken Databricks's identity columns, if it does not number them.
    pub marks: Marks,
    /// The feature that leaves the table's protocol.
    pub dropped_feature: Option<String>,
    /// What it does to sequences.
    pub edits: Vec<Edit>,
}

impl Write {
    /// Its UPDATE, DELETE, MERGE or DO UPDATE.
    pub fn change(&self) -> Option<&Change> {
        match &self.work {
            Work::Change(change) => Some(change),
            _ => Some(&self.on_conflict.as_ref()?.update.as_ref()?.change),
        }
    }

    pub(crate) fn new(
        target: Redefinition,
        work: Work,
        operation: Operation,
        metrics: &'static [(&'static str, Count)],
    ) -> Self {
        let sets_definition = target.old != target.new;
        Self {
            target,
            sets_definition,
            continuity: Continuity::Kept,
            creates: None,
            replaced: Replaced::Nothing,
            work,
            app_versions: Vec::new(),
            operation,
            metrics,
            quarantine: None,
            on_conflict: None,
            validated_keys: Vec::new(),
            cascade: false,
            marks: Marks::new(),
            dropped_feature: None,
            edits: Vec::new(),
        }
    }
}

/// An ON CONFLICT.
pub struct OnConflict {
    /// The names of the unique keys that it is about.
    pub arbiters: Vec<String>,
    /// Nothing for DO NOTHING.
    pub update: Option<Upsert>,
}

/// A DO UPDATE.
pub struct Upsert {
    /// Joins the table with the rows that were not inserted.
    pub change: Change,
    /// Takes those rows, each with its position in the load as a last column.
    pub rows: oneshot::Sender<Vec<RecordBatch>>,
}

/// A table that a write creates.
pub struct NewTable {
    /// Its entry in the catalog.
    pub entry: TableEntry,
    /// Whether it takes the place of a table of files, in the same folder.
    pub is_converted: bool,
    /// Whether it ends with the transaction.
    pub on_commit_drop: bool,
}

/// The rows that a write counts.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Count {
    Inserted,
    Updated,
    Deleted,
}

/// The old rows that an overwrite takes away.
pub enum Replaced {
    /// None.
    Nothing,
    /// All.
    Everything,
    /// Those of the partitions that this selects exactly.
    Partitions(Arc<Pruner>),
    /// Those of the partitions that get a new row.
    Written,
    /// Those that this DELETE finds.
    Where(Box<Change>),
}

/// What a write does with rows and files.
pub enum Work {
    /// Writes no row. The present ones must pass these tests.
    Validate(Vec<Validation>),
    /// Adds rows.
    Load(Box<Load>),
    /// Finds rows, and updates or deletes them or adds others.
    Change(Box<Change>),
    /// Rewrites the small files among these. With keys, it rewrites all of them, ordered by those.
    Optimize(DeltaTable, Vec<Expr>),
    /// Rewrites all these files.
    Rewrite(DeltaTable),
    /// Copies these files of the table in that folder.
    Clone(Folder, Vec<Arc<DataFile>>),
    /// Takes the Parquet files that are in the table's folder for its own.
    Adopt(Vec<levee_import::File>),
    /// Moves an identity column's count past its values.
    SyncIdentity(Box<IdentitySync>),
    /// Rewrites those of these files that hold deleted rows or dropped columns.
    Purge(DeltaTable),
    /// Brings back the files of an old version.
    Restore(Box<Snapshot>),
    /// Writes no row, and finds out whether going back to an old schema loses a value.
    Undo(Box<Undo>),
    /// Writes the rows of all these files again, as `TYPE … USING` says.
    Convert(DeltaTable, Box<RowRecipe>),
}

/// A `SYNC IDENTITY`.
pub struct IdentitySync {
    /// The identity column.
    pub column: Field,
    /// Gives one row, with the column's furthest value as a BIGINT.
    pub furthest: LogicalPlan,
    /// Its sequence, unless Databricks has made it.
    pub sequence: Option<(Arc<Counter>, TableEntry)>,
}

/// What a `RESTORE … SCHEMA` has to make sure of.
pub struct Undo {
    /// The tests for the constraints that return.
    pub validations: Vec<Validation>,
    /// The columns and fields that return, and must have all their values still.
    pub returning: Vec<Departure>,
    /// Those that go and must have no value, each as the fields that lead to it.
    pub emptied: Vec<Vec<Field>>,
}

/// A test of a table's present rows against a new constraint.
pub struct Validation {
    /// Gives one row, with the number of rows that break the constraint.
    pub violations: LogicalPlan,
    /// The error for that number.
    pub refusal: Box<dyn Fn(i64) -> Error + Send + Sync>,
}

/// New rows, and how they become the table's.
pub struct Load {
    /// Where they come from.
    pub input: Input,
    /// One for each of the table's columns.
    pub assignments: Vec<Assignment>,
    /// What the table demands of them.
    pub rules: RowRules,
    /// If each has a trace.
    pub origins: Option<Origins>,
    /// What is done to a file's values first.
    pub readings: Vec<Reading>,
    /// Where the bad ones go, unless they fail the statement.
    pub quarantine: Option<Quarantine>,
}

/// Where new rows come from.
pub enum Input {
    /// The statement computes them.
    Source(Source),
    /// The client sends them, with these columns.
    Client(Vec<Field>),
}

/// An INSERT into a table of CSV, JSON or Parquet files.
pub struct FileInsert {
    /// The table's name.
    pub name: TableName,
    /// The catalog's record of the table.
    pub table: Arc<FileTable>,
    /// Where its files lie.
    pub folder: Folder,
    /// How they are spelled.
    pub options: ReadOptions,
    /// The rows.
    pub load: Load,
}

/// A `COPY … TO 'location'`.
pub struct Export {
    /// Gives the rows.
    pub plan: LogicalPlan,
    /// Their names and types.
    pub columns: Vec<Field>,
    /// The folder whose own name is the file's.
    pub file: Folder,
    /// How it is spelled.
    pub options: ReadOptions,
    /// Whether it may replace a file.
    pub overwrites: bool,
}

/// An UPDATE, a DELETE or a MERGE, as rules and one query that says which rule fires for which row.
pub struct Change {
    /// The table whose rows change.
    pub name: TableName,
    /// Its columns are those named by the constants here, and then the values that the rules' assignments read.
    pub rows: LogicalPlan,
    /// The files that the query numbers.
    pub table: DeltaTable,
    /// In the order that the query numbers them.
    pub rules: Vec<Rule>,
    /// What the table demands of the rows that they write.
    pub row_rules: RowRules,
    /// What it means when rules fire twice for one row.
    pub repeats: Repeats,
    /// Selects the files that may hold a row which it changes.
    pub files: Arc<Pruner>,
    /// What the statement counts as having read.
    pub reads: Arc<dyn FileFilter>,
    /// Whether it deletes all the rows of exactly those files, so that none needs to be opened.
    pub deletes_whole_files: bool,
    /// Whether the ON DELETE and ON UPDATE of other tables' foreign keys follow it. They do not follow a TRUNCATE.
    pub sets_off_reactions: bool,
    /// Whether the query's last column says where each row comes among those that are returned.
    pub has_ordinals: bool,
}

impl Change {
    /// The column with the number of the rule that fires.
    pub const RULE: usize = 0;
    /// The column with the number of the target row's file, which is NULL for an insert.
    pub const FILE: usize = 1;
    /// The column with that row's position in its file.
    pub const ROW: usize = 2;

    /// What its rules may do to the table's rows.
    pub fn touched(&self) -> Touched {
        let (columns, mut touched) = (&self.row_rules.definition.columns, Touched::default());
        for Rule { when, effect } in &self.rules {
            match effect {
                Effect::Nothing => {}
                Effect::Delete => touched.deletes = true,
                Effect::Write(_) if *when == When::NotMatched => touched.inserts = true,
                Effect::Write(assignments) => {
                    let assigned = assignments.iter().filter_map(|assignment| assignment.path.first());
                    touched.updates.extend(assigned.map(|position| columns[*position].physical_name().to_owned()));
                }
            }
        }
        touched
    }
}

/// What happens to the rows of one kind.
#[derive(Serialize, Deserialize)]
pub struct Rule {
    /// The kind. A rule for rows that are not matched inserts.
    pub when: When,
    /// What happens.
    pub effect: Effect,
}

/// What a rule does to a row.
#[derive(Serialize, Deserialize)]
pub enum Effect {
    /// Nothing, and no later rule fires.
    Nothing,
    /// Deletes it.
    Delete,
    /// Changes these places in it. For an insert they cover every column.
    Write(Vec<Assignment>),
}

/// What it means when two source rows fire for one target row.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Repeats {
    /// The outcome would depend on chance, so the statement fails.
    Refused,
    /// The row is deleted either way.
    Harmless,
}
