//! The statements that Levee runs.

use levee_error::Notice;
use levee_schema::{Alteration, ColumnPath, Field, Isolation, Key, Matching};
use serde::{Deserialize, Serialize};
use sqlparser::ast::{Expr, Ident, Query, SelectItem, TableFactor, TableWithJoins};

/// A statement, with what the parser has to say about it.
#[derive(Clone, Debug)]
pub struct Parsed {
    pub statement: Statement,
    pub notices: Vec<Notice>,
    /// The highest `$n` in it.
    pub parameters: usize,
    /// The whole message that it came in.
    pub text: std::sync::Arc<str>,
}

/// One to three names, as they are stored: an unquoted one in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Ident>) -> Self {
        let stored = |part: &Ident| part.quote_style.map_or_else(|| part.value.to_lowercase(), |_| part.value.clone());
        Self(parts.into_iter().map(stored).collect())
    }

    pub fn folded(&self) -> Vec<String> {
        self.0.iter().map(|part| levee_schema::fold(part)).collect()
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

/// Keys and values, as in `WITH (…)` and `TBLPROPERTIES (…)`.
pub type Options = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        query: Box<Query>,
    },
    Declare {
        cursor: String,
        /// Whether it outlives its transaction.
        hold: bool,
        query: Box<Query>,
    },
    ExplainSchema(Box<Statement>),
    CreateTable(Box<CreateTable>),
    CreateView(Box<CreateView>),
    AlterTable {
        table: Name,
        if_exists: bool,
        alterations: Vec<Alteration>,
    },
    /// `COMMENT ON COLUMN`, where only the catalog can tell the table's name from the column's path.
    CommentOnColumn {
        names: Vec<Ident>,
        comment: Option<String>,
    },
    Naming(Naming),
    Insert(Box<Insert>),
    Merge(Box<Merge>),
    /// UPDATE, DELETE or TRUNCATE.
    Modify(Box<Modify>),
    /// An INSERT, UPDATE or DELETE, and what it tells of each row.
    Returning {
        write: Box<Statement>,
        items: Vec<SelectItem>,
    },
    CopyFrom {
        table: Name,
        columns: Vec<String>,
        options: Options,
    },
    CopyTo {
        query: Box<Query>,
        options: Options,
    },
    CopyInto(Box<CopyInto>),
    /// `REPAIR TABLE … SYNC METADATA`
    SyncMetadata(Name),
    Inspect(Inspect),
    Maintain {
        table: Name,
        task: Box<Maintenance>,
    },
    Control(Control),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfExists {
    #[default]
    Refuse,
    Skip,
    Replace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lifetime {
    #[default]
    Lasting,
    Connection,
    /// `ON COMMIT DROP`
    Transaction,
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub view: Name,
    pub if_exists: IfExists,
    pub lifetime: Lifetime,
    /// Names and comments for the first columns.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub query: Box<Query>,
    /// The query as it was written.
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct CreateTable {
    pub table: Name,
    pub if_exists: IfExists,
    pub columns: Vec<Field>,
    /// Each CHECK's name and expression.
    pub checks: Vec<(String, String)>,
    pub keys: Vec<Key>,
    pub lifetime: Lifetime,
    pub partition_columns: Vec<String>,
    pub comment: Option<String>,
    pub properties: Options,
    pub location: Option<String>,
    /// What follows USING, unless that is DELTA.
    pub format: Option<String>,
    pub format_options: Options,
    pub query: Option<Box<Query>>,
}

#[derive(Clone, Debug, Default)]
pub struct CopyInto {
    pub table: Name,
    pub location: String,
    /// The select list over the files, if there is one.
    pub items: Vec<SelectItem>,
    pub format: String,
    pub files: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub format_options: Options,
    pub copy_options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Catalog,
    Schema,
    Table,
    View,
}

/// A statement that changes only the catalog.
#[derive(Clone, Debug)]
pub enum Naming {
    CreateCatalog {
        name: Name,
        if_not_exists: bool,
    },
    CreateSchema {
        name: Name,
        if_not_exists: bool,
    },
    Drop {
        level: Level,
        names: Vec<Name>,
        if_exists: bool,
        cascade: bool,
    },
    /// ALTER TABLE renames a view too, as in Postgres.
    Rename {
        level: Level,
        table: Name,
        if_exists: bool,
        new: Name,
    },
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub table: Name,
    /// Whether it says `WITH SCHEMA EVOLUTION`.
    pub evolve: bool,
    pub overwrite: bool,
    pub options: Options,
    /// `PARTITION (p = v, q)`.
    pub partition: Vec<(String, Option<Expr>)>,
    pub matching: Matching,
    pub replace_where: Option<Expr>,
    /// Nothing for `DEFAULT VALUES`.
    pub query: Option<Box<Query>>,
}

/// The table that a statement changes.
#[derive(Clone, Debug)]
pub struct Target {
    pub table: Name,
    pub alias: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub path: ColumnPath,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Modify {
    pub verb: Verb,
    pub target: Target,
    /// The tables of `UPDATE … FROM` or `DELETE … USING`.
    pub joined: Vec<TableWithJoins>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Debug)]
pub enum Verb {
    Update(Vec<Assignment>),
    Delete,
    Truncate,
}

#[derive(Clone, Debug)]
pub struct Merge {
    pub target: Target,
    pub evolve: bool,
    pub source: TableFactor,
    pub on: Expr,
    pub clauses: Vec<Clause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone, Debug)]
pub struct Clause {
    pub when: When,
    pub condition: Option<Expr>,
    pub action: Action,
}

/// What a clause does. It inserts under `NOT MATCHED`, and otherwise updates.
#[derive(Clone, Debug)]
pub enum Action {
    Nothing,
    Delete,
    Assign(Vec<Assignment>),
    Star {
        except: Vec<String>,
    },
    /// `INSERT VALUES (…)` without a column list.
    Positional(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub enum Inspect {
    Columns(Name),
    History { table: Name, limit: Option<u64> },
    SchemaHistory(Name),
    Detail(Name),
    Properties { table: Name, key: Option<String> },
    List { level: Level, within: Option<Name>, like: Option<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    Version(Expr),
    Timestamp(Expr),
}

#[derive(Clone, Debug)]
pub enum Maintenance {
    Optimize { condition: Option<Expr>, zorder: Vec<ColumnPath> },
    Purge { condition: Option<Expr> },
    Vacuum { retain_hours: Option<f64>, dry_run: bool },
    Restore(Moment),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Modes {
    pub isolation: Option<Isolation>,
    pub read_only: Option<bool>,
}

/// A statement about the connection.
#[derive(Clone, Debug)]
pub enum Control {
    Begin(Modes),
    SetTransaction(Modes),
    /// `SET SESSION CHARACTERISTICS`
    SetDefaultModes(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// No value resets the setting.
    Set {
        name: String,
        value: Option<String>,
        local: bool,
    },
    /// No name means all.
    Reset(Option<String>),
    Show(Option<String>),
    Use {
        level: Level,
        name: Name,
    },
    Fetch {
        cursor: String,
        rows: u64,
    },
    Move {
        cursor: String,
        rows: u64,
    },
    Close(Option<String>),
    Deallocate(Option<String>),
    DiscardAll,
    DiscardTemporary,
    /// It takes back what no connection can have, as `UNLISTEN *` does. Pools send these. It holds its command tag.
    Undo(&'static str),
}
