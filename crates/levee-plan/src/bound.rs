//! What a statement is once every name in it is resolved.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;
use levee_catalog::{Access, Edit, SchemaName, TableEntry, TableName};
use levee_delta::Continuity;
use levee_query::Source;
use levee_schema::{DataType, Definition, Field};
use tokio::sync::oneshot;

use crate::writes::{Export, FileInsert, Load, Write};

/// A statement that can be described, authorized and run without another look at its text.
pub struct Bound {
    /// Each use that it makes of a table or anything else, directly or through a view.
    pub accesses: Vec<Access>,
    /// The columns of its result, if it has one.
    pub columns: Option<Vec<Field>>,
    /// If it was only described: each parameter's type, or nothing where its place tells none.
    pub parameters: Vec<Option<DataType>>,
    /// What running it does.
    pub action: Action,
    /// What the client is told at its end.
    pub tag: Tag,
}

/// The command tag that ends a statement.
#[derive(Clone, Debug)]
pub enum Tag {
    /// These words.
    Plain(String),
    /// The words, then the number of rows.
    Counted(&'static str),
}

impl Tag {
    pub(crate) fn plain(words: &str) -> Self {
        Self::Plain(words.to_owned())
    }
}

/// What running a statement does.
pub enum Action {
    /// Nothing, as under IF EXISTS when there is no such table.
    Nothing,
    /// Gives rows.
    Query(Source),
    /// Shows a statement's operators. With true, it runs them and shows their counts.
    Explain(Vec<Explained>, bool),
    /// Reports on the warehouse.
    Inspect(Inspection),
    /// Tells what a statement would do to those who use its tables.
    Impact(Impact),
    /// Changes one Delta table.
    Write(Box<Write>, Report),
    /// Changes several, and gives no rows. Their keys are checked once all are changed.
    Writes(Vec<Write>),
    /// Adds a file to a table that has no log.
    AddFile(Box<FileInsert>),
    /// Checks a load's rows, and gives the first of them to this query.
    Validate(Box<Load>, Returning),
    /// Stores rows as a file.
    Export(Box<Export>),
    /// Deletes the files that some tables no longer need, and lists them if the statement has columns.
    Vacuum {
        /// The tables whose folders are cleaned.
        tables: Vec<TableName>,
        /// How long an unused file is kept, unless the table's properties decide.
        retain_hours: Option<f64>,
        /// Whether the files are only listed.
        dry_run: bool,
    },
    /// Purges a table, and then erases its past.
    Erase(TableName),
    /// Changes only the catalog.
    Catalog(CatalogChange),
    /// Changes who may do what, and gives a row if it has one.
    Rights(Vec<Edit>, Option<Vec<Option<String>>>),
}

/// A part of what EXPLAIN shows.
pub enum Explained {
    /// A line of text.
    Line(String),
    /// The operators of a plan.
    Plan(Box<LogicalPlan>),
}

/// The rows that a write gives its client.
pub enum Report {
    /// None.
    Nothing,
    /// One, with the counts of a COPY INTO.
    LoadedRows {
        /// How many files it has left out as corrupt.
        skipped: u64,
    },
    /// One, with how many files were removed and added.
    Files,
    /// One for each row that was written or deleted.
    Returning(Returning),
}

/// The query of a RETURNING clause.
pub struct Returning {
    /// It waits for the rows.
    pub plan: Box<LogicalPlan>,
    /// Takes the rows, under the table's definition after the write.
    pub rows: oneshot::Sender<Vec<RecordBatch>>,
}

/// An EXPLAIN IMPACT. Only the server knows the streams and transactions that are open.
#[derive(Default)]
pub struct Impact {
    /// Each view above the tables.
    pub views: Vec<(TableName, Fate)>,
    /// What would become of each Delta table.
    pub tables: Vec<(TableEntry, Prospect)>,
}

/// What becomes of something that depends on a table. The worse compares as greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It goes on, perhaps with a caveat.
    Continues(Option<String>),
    /// It does not, for this reason.
    Stops(String),
}

/// What a statement would do to a table.
pub enum Prospect {
    /// It would go.
    Dropped,
    /// It would get another name.
    Renamed,
    /// It would get a new version.
    Written {
        /// Its new definition, if it would get one, and what that does to the columns.
        definition: Option<(Arc<Definition>, Continuity)>,
        /// Whether rows would be changed or deleted.
        removes_rows: bool,
        /// Whether files would be added.
        adds_files: bool,
    },
}

/// A DESCRIBE or a SHOW.
#[expect(missing_docs, reason = "each is named for its statement")]
pub enum Inspection {
    Properties(levee_schema::Properties, Option<String>),
    History(TableName, Option<u64>),
    SchemaHistory(TableName),
    Detail(TableName),
    /// A row for each object, which starts with what `like` must match at this position.
    List {
        rows: Vec<Vec<Option<String>>>,
        name: usize,
        like: Option<String>,
    },
}

/// A change to the catalog. Where a flag is true, finding that it is made already is no error.
#[expect(missing_docs, reason = "each is named for its statement")]
pub enum CatalogChange {
    Edit(Box<Edit>),
    /// Gives a name to a Delta table that is there.
    Register(Box<TableEntry>),
    Undrop(Box<TableEntry>),
    CreateCatalog {
        name: String,
        if_not_exists: bool,
    },
    CreateSchema {
        name: SchemaName,
        if_not_exists: bool,
    },
    Rename {
        from: TableName,
        to: TableName,
        if_exists: bool,
    },
    Drop {
        objects: Vec<Dropped>,
        if_exists: bool,
        cascade: bool,
    },
}

/// What a DROP names.
#[expect(missing_docs, reason = "the names say it all")]
pub enum Dropped {
    Catalog(String),
    Schema(SchemaName),
    /// A table, a view or a sequence.
    Relation(TableName),
}
