//! These statements create, alter, rename and drop tables, views, schemas and catalogs.

use levee_schema::{Alteration, ColumnPath, Field, Key};
use sqlparser::ast::{Expr, Query};

use super::{Counting, Grantee, Level, Lifetime, Moment, Name, Options};
use crate::dialect::Dialect;

/// `CREATE [OR REPLACE] [TEMPORARY] TABLE [IF NOT EXISTS] table [(column, …)] [clause …] [AS query]`
#[derive(Clone, Debug, Default)]
pub struct CreateTable {
    /// The new table's name.
    pub table: Name,
    /// What to do if that name is taken.
    pub if_exists: IfExists,
    /// The declared columns, followed by any that PARTITIONED BY declares with a type. Empty if there is a query.
    pub columns: Vec<Field>,
    /// Each CHECK's name and its expression in the stored spelling. An unnamed one gets a name such as `t_a_check`.
    pub checks: Vec<(String, String)>,
    /// The PRIMARY KEY, UNIQUE and FOREIGN KEY constraints. One may have no name yet.
    pub keys: Vec<Key>,
    /// The serial and identity columns, by name.
    pub numbered: Vec<(String, Counting)>,
    /// Whether the table is temporary, and when it then ends.
    pub lifetime: Lifetime,
    /// `PARTITIONED BY (column, …)`
    pub partition_columns: Vec<String>,
    /// `CLUSTER BY (column, …)`
    pub clustering: Vec<ColumnPath>,
    /// The table that gives it its definition, and perhaps its rows.
    pub original: Option<Original>,
    /// `COMMENT 'comment'` on the table as a whole.
    pub comment: Option<String>,
    /// `TBLPROPERTIES ('key' = 'value', …)`
    pub properties: Options,
    /// `LOCATION 'url'`, which makes the table an external one.
    pub location: Option<String>,
    /// What follows USING, unless that is DELTA.
    pub format: Option<String>,
    /// `OPTIONS (…)`, which only a format other than Delta takes.
    pub format_options: Options,
    /// `AS query`, which gives the table its columns and its first rows.
    pub query: Option<Box<Query>>,
}

/// The table that a new one is a copy of.
#[derive(Clone, Debug)]
pub enum Original {
    /// `LIKE table`
    Like(Name),
    /// `[DEEP] CLONE table [{VERSION | TIMESTAMP} AS OF …]`
    Clone(Name, Option<Box<Moment>>),
}

/// `ALTER TABLE [IF EXISTS] table action, …`
#[derive(Clone, Debug, Default)]
pub struct AlterTable {
    /// The table to alter, or the view to comment on.
    pub table: Name,
    /// Whether a missing table is no error.
    pub if_exists: bool,
    /// The changes, in the order written.
    pub alterations: Vec<Alteration>,
    /// The expression after USING, for each of them that [converts](Alteration::Convert).
    pub conversions: Vec<Expr>,
    /// What it says of serial and identity columns, by name. That takes effect last.
    pub numbered: Vec<(String, Counting)>,
    /// Whether the foreign keys go too that need a column or a key which it drops.
    pub cascade: bool,
}

/// `CREATE [OR REPLACE] [TEMPORARY] VIEW [IF NOT EXISTS] view [(column, …)] [COMMENT 'comment'] AS query`
#[derive(Clone, Debug)]
pub struct CreateView {
    /// The new view's name.
    pub view: Name,
    /// What to do if that name is taken.
    pub if_exists: IfExists,
    /// Whether the view is temporary.
    pub lifetime: Lifetime,
    /// Names and comments for the query's first columns.
    pub columns: Vec<(String, Option<String>)>,
    /// The comment on the view as a whole.
    pub comment: Option<String>,
    /// The query after AS. It holds no parameter.
    pub query: Box<Query>,
    /// The same query as it was written.
    pub text: String,
    /// The dialect that it is read in: the connection's, or that of `WITH (dialect = name)`.
    pub dialect: Dialect,
}

/// What CREATE does when the name is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfExists {
    /// Plain CREATE fails.
    #[default]
    Refuse,
    /// `IF NOT EXISTS` leaves the existing table or view alone.
    Skip,
    /// `OR REPLACE` puts the new definition in its place.
    Replace,
}

/// A statement that changes only the catalog.
#[derive(Clone, Debug)]
pub enum Naming {
    /// `CREATE {CATALOG | DATABASE} [IF NOT EXISTS] name`
    CreateCatalog {
        /// The new catalog's name.
        name: Name,
        /// Whether an existing catalog of that name is no error.
        if_not_exists: bool,
    },
    /// `CREATE SCHEMA [IF NOT EXISTS] name`
    CreateSchema {
        /// The new schema's name, which may start with its catalog's.
        name: Name,
        /// Whether an existing schema of that name is no error.
        if_not_exists: bool,
    },
    /// `DROP {CATALOG | SCHEMA | TABLE | VIEW | SEQUENCE | INDEX} [IF EXISTS] name, … [CASCADE]`
    Drop {
        /// The kind of object that the statement asks for.
        level: Level,
        /// The objects to drop. There is at least one.
        names: Vec<Name>,
        /// Whether a missing object is no error.
        if_exists: bool,
        /// Whether to drop what the objects contain, and the views, foreign keys and defaults that depend on them.
        cascade: bool,
    },
    /// `DROP FUNCTION [IF EXISTS] name [(type, …)], … [CASCADE]`
    DropFunctions {
        /// Each function's name, and its parameters if they are listed.
        functions: Vec<(Name, Option<Vec<Field>>)>,
        /// Whether a missing function is no error.
        if_exists: bool,
        /// Whether to drop the views and functions that call them.
        cascade: bool,
    },
    /// `ALTER {TABLE | VIEW | SEQUENCE | INDEX} [IF EXISTS] table {RENAME TO new | SET SCHEMA schema}`
    Rename {
        /// Which keyword was written. ALTER TABLE renames a view too, as in Postgres.
        level: Level,
        /// The present name.
        table: Name,
        /// Whether a missing table or view is no error.
        if_exists: bool,
        /// The new name. For SET SCHEMA it is that schema's name followed by the table's own.
        new: Name,
    },
    /// `ALTER {CATALOG | SCHEMA | TABLE | VIEW | SEQUENCE | INDEX} [IF EXISTS] name OWNER TO user`
    Owner {
        /// Which keyword was written.
        level: Level,
        /// The object's name.
        name: Name,
        /// Those of a function, if they are listed.
        parameters: Option<Vec<Field>>,
        /// Whether a missing object is no error.
        if_exists: bool,
        /// The new owner.
        user: Grantee,
    },
    /// `COMMENT ON FUNCTION name [(type, …)] IS 'comment'`
    CommentOnFunction {
        /// The function's name, and its parameters if they are listed.
        function: (Name, Option<Vec<Field>>),
        /// `None` removes it.
        comment: Option<String>,
    },
    /// `UNDROP TABLE table`
    Undrop(Name),
    /// `UNDROP TABLE WITH ID 'id'`
    UndropById(String),
}

/// `CREATE FUNCTION`
#[derive(Clone, Debug, Default)]
pub struct CreateFunction {
    /// The function's name.
    pub name: Name,
    /// What to do if there is one of that name.
    pub if_exists: IfExists,
    /// Whether it is temporary.
    pub lifetime: Lifetime,
    /// Each with its default as it was written, if it has one.
    pub parameters: Vec<Field>,
    /// Its columns, or its one value. There are none if the body decides.
    pub returns: Vec<Field>,
    /// The table or view of `RETURNS SETOF name`, whose columns it has.
    pub returns_like: Option<Name>,
    /// Whether it stands in FROM.
    pub gives_rows: bool,
    /// Whether it gives NULL, or no rows, for any NULL argument.
    pub is_strict: bool,
    /// Its comment.
    pub comment: Option<String>,
    /// The text of a query.
    pub body: String,
    /// The dialect of `SET levee.dialect`, if the body is not in the connection's.
    pub dialect: Option<Dialect>,
}
