//! Every statement that Levee runs is a variant of [`Statement`].
//!
//! A small statement keeps its parts in the variant. A larger one, or a family of them, has a type in a sibling file.

use levee_error::Notice;
use levee_schema::{DataType, Field, Key};
use sqlparser::ast::{Expr, Ident, Query, SelectItem};

use super::{
    AccessControl, AlterTable, Control, CopyInto, CreateFunction, CreateTable, CreateView, DefineSequence, Insert,
    Inspect, Maintenance, Merge, Modify, Name, Naming, Options,
};
use crate::dialect::Dialect;

/// A statement, with what the parser found out while reading it.
#[derive(Clone, Debug)]
pub struct Parsed {
    /// The statement's tree.
    pub statement: Statement,
    /// Remarks for the client, such as that a `uuid` column is stored as a string.
    pub notices: Vec<Notice>,
    /// The highest `$n` in the statement, or 0 if it has no parameter.
    pub parameters: usize,
    /// The whole message that the statement came in. Positions in the tree count characters of this text.
    pub text: std::sync::Arc<str>,
    /// How many characters of that come before the statement.
    pub offset: u64,
    /// Its text as others may see it.
    pub shown: crate::Shown,
    /// The dialect that it was read in, and so is bound in.
    pub dialect: Dialect,
}

/// One SQL statement. Its names have not been looked up, and its types have not been checked.
#[derive(Clone, Debug)]
pub enum Statement {
    /// `SELECT …` or `VALUES …`, with any WITH queries before it.
    Query(Box<Query>),
    /// `EXPLAIN [ANALYZE] query`
    Explain {
        /// Whether to run the query and report its measurements.
        analyze: bool,
        /// The query whose plan is shown.
        query: Box<Query>,
    },
    /// `EXPLAIN write`, for an INSERT, UPDATE, DELETE or MERGE.
    ExplainWrite(Box<Statement>),
    /// `DECLARE cursor CURSOR [WITH HOLD] FOR query`
    Declare {
        /// The name by which FETCH, MOVE and CLOSE find the cursor.
        cursor: String,
        /// Whether the cursor outlives its transaction.
        hold: bool,
        /// The query whose rows are fetched.
        query: Box<Query>,
    },
    /// `EXPLAIN SCHEMA statement`, which shows what a write, CREATE TABLE or ALTER TABLE would do to the schema.
    ExplainSchema(Box<Statement>),
    /// `EXPLAIN IMPACT statement`, which shows what a change of a table would do to its views, streams and writers.
    ExplainImpact(Box<Statement>),
    /// `CREATE TABLE …`, or `SELECT … INTO table`.
    CreateTable(Box<CreateTable>),
    /// `CREATE VIEW …`
    CreateView(Box<CreateView>),
    /// `CREATE FUNCTION`
    CreateFunction(Box<CreateFunction>),
    /// `ALTER TABLE table action, …`, or `COMMENT ON {TABLE | VIEW}`. A new name is a [`Naming::Rename`] instead.
    AlterTable(Box<AlterTable>),
    /// `CREATE [UNIQUE] INDEX [IF NOT EXISTS] [name] ON table …`
    CreateIndex {
        /// The table that gets it.
        table: Name,
        /// It has a form, and no name if none was given.
        key: Box<Key>,
        /// Whether an existing index of that name is no error.
        if_not_exists: bool,
    },
    /// `CREATE SEQUENCE …`, or `ALTER SEQUENCE …` with options.
    Sequence(Box<DefineSequence>),
    /// `COMMENT ON COLUMN table.column IS 'comment'`
    CommentOnColumn {
        /// The table's name and then the column's path. Only the catalog can tell where the first ends.
        names: Vec<Ident>,
        /// The new comment. `None` stands for `IS NULL`, which removes it.
        comment: Option<String>,
    },
    /// Creating a catalog or a schema, or dropping or renaming something.
    Naming(Naming),
    /// A statement about users, roles, grants or tokens.
    Access(AccessControl),
    /// `INSERT INTO …` or `INSERT OVERWRITE …`.
    Insert(Box<Insert>),
    /// `MERGE INTO …`
    Merge(Box<Merge>),
    /// UPDATE or DELETE.
    Modify(Box<Modify>),
    /// `TRUNCATE [TABLE] table, … [RESTART IDENTITY] [CASCADE]`
    Truncate {
        /// There is at least one.
        tables: Vec<Name>,
        /// Whether the sequences that belong to them start again.
        restarts: bool,
        /// Whether the tables that refer to them are emptied too.
        cascade: bool,
    },
    /// `LOCK [TABLE] table, … [IN mode MODE]`
    Lock {
        /// There is at least one.
        tables: Vec<Name>,
        /// Whether the mode would keep other writers out.
        excludes_writers: bool,
    },
    /// `ANALYZE [table, …]`, or Postgres's `VACUUM [ANALYZE] [table, …]`, which gives no rows.
    Tidy {
        /// With none, every table of the connection's catalog.
        tables: Vec<Name>,
        /// Whether it is a VACUUM.
        vacuums: bool,
    },
    /// `write RETURNING item, …`
    Returning {
        /// An INSERT, UPDATE or DELETE.
        write: Box<Statement>,
        /// The select list, which is evaluated for each row that the write affects.
        items: Vec<SelectItem>,
    },
    /// `COPY table [(column, …)] FROM STDIN [(option, …)]`
    CopyFrom {
        /// The table that gets the client's rows.
        table: Name,
        /// `SCHEMA AS OF version` or `time`, after the table's name.
        shape: Option<Box<Expr>>,
        /// The columns that each row fills, in order. An empty list means all of them.
        columns: Vec<String>,
        /// How the data is formatted. The keys are in lower case.
        options: Options,
    },
    /// `COPY {table [(column, …)] | (query)} TO STDOUT [(option, …)]`
    CopyTo {
        /// The rows to send. For a table, the parser builds the query that selects its columns.
        query: Box<Query>,
        /// How to format the data. The keys are in lower case.
        options: Options,
    },
    /// `COPY {table [(column, …)] | (query)} TO 'location' [(option, …)]`
    Export {
        /// The rows to store.
        query: Box<Query>,
        /// The file, as it was written.
        location: String,
        /// How to write it. The keys are in lower case.
        options: Options,
    },
    /// `COPY INTO table FROM 'location' …`
    CopyInto(Box<CopyInto>),
    /// `[MSCK] REPAIR TABLE table SYNC METADATA`
    SyncMetadata(Name),
    /// `CONVERT TO DELTA table [PARTITIONED BY (column type, …)]`
    Convert(Name, Option<Vec<Field>>),
    /// `SHOW PARTITIONS table`, whose result has the table's partition columns.
    Partitions(Name),
    /// DESCRIBE, or a SHOW of something other than settings.
    Inspect(Inspect),
    /// OPTIMIZE, REORG, VACUUM, RESTORE, or an ALTER TABLE that works on the table's files.
    Maintain {
        /// The table to work on.
        table: Name,
        /// Which of the statements it is, with its clauses.
        task: Box<Maintenance>,
    },
    /// `PREPARE name [(type, …)] AS statement`
    Prepare {
        /// It shares its namespace with the protocol's prepared statements.
        name: String,
        /// Those of the first parameters.
        types: Vec<DataType>,
        /// A query, an INSERT, an UPDATE, a DELETE or a MERGE.
        prepared: Box<Parsed>,
    },
    /// `EXECUTE name [(value, …)]`, with the query that selects those values if there are any.
    Execute(String, Option<Box<Query>>),
    /// A statement about the connection's transaction, settings or cursors.
    Control(Control),
}
