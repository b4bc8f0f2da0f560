//! These statements change a table's rows: INSERT, COPY INTO, UPDATE, DELETE, TRUNCATE and MERGE.

use levee_schema::{ColumnPath, Matching};
use serde::{Deserialize, Serialize};
use sqlparser::ast::{Expr, Query, SelectItem, TableFactor, TableWithJoins, With};

use super::{Name, Options};

/// `INSERT [WITH SCHEMA EVOLUTION] {INTO | OVERWRITE} table [clause …] {query | DEFAULT VALUES}`
#[derive(Clone, Debug)]
pub struct Insert {
    /// The WITH queries that come before the statement.
    pub with: Option<With>,
    /// The table that gets the rows.
    pub table: Name,
    /// `SCHEMA AS OF version` or `time`, after the table's name.
    pub shape: Option<Expr>,
    /// `WITH SCHEMA EVOLUTION`: the table's schema may change to fit the rows.
    pub evolve: bool,
    /// `OVERWRITE`: the rows replace those that the table has.
    pub overwrite: bool,
    /// `WITH (key = value, …)` after the table's name.
    pub options: Options,
    /// `PARTITION (p = value, q)`. A column without a value takes it from each row.
    pub partition: Vec<(String, Option<Expr>)>,
    /// How the query's columns find the table's: by position, by a list of columns, or `BY NAME`.
    pub matching: Matching,
    /// `REPLACE WHERE condition`: the rows replace those for which the condition holds.
    pub replace_where: Option<Expr>,
    /// The rows to insert. `None` stands for `DEFAULT VALUES`.
    pub query: Option<Box<Query>>,
    /// `AS alias`, by which ON CONFLICT and RETURNING call the table.
    pub alias: Option<String>,
    /// `OVERRIDING SYSTEM VALUE`: the rows may have values for an identity column that is generated always.
    pub overrides_identity: bool,
    /// What becomes of a row whose key is there.
    pub on_conflict: Option<OnConflict>,
}

/// `ON CONFLICT [target] DO {NOTHING | UPDATE SET path = value, … [WHERE condition]}`
#[derive(Clone, Debug)]
pub struct OnConflict {
    /// Without one, every unique key counts.
    pub target: Option<ConflictTarget>,
    /// Empty for DO NOTHING.
    pub assignments: Vec<Assignment>,
    /// Only a row for which it holds is updated.
    pub condition: Option<Expr>,
}

/// The key that an ON CONFLICT is about.
#[derive(Clone, Debug)]
pub enum ConflictTarget {
    /// `(column, …)`
    Columns(Vec<String>),
    /// `ON CONSTRAINT name`
    Constraint(String),
}

/// `COPY INTO table [BY POSITION | (column, …)] FROM {'location' | (SELECT item, … FROM 'location')} FILEFORMAT = …`
#[derive(Clone, Debug, Default)]
pub struct CopyInto {
    /// The table that the files are loaded into.
    pub table: Name,
    /// `SCHEMA AS OF version` or `time`, after the table's name.
    pub shape: Option<Expr>,
    /// How the values find their columns: by name, `BY POSITION`, or by a list of columns.
    pub matching: Matching,
    /// The file or folder to read, as it was written.
    pub location: String,
    /// The select list over the files. It is empty if the location stands alone.
    pub items: Vec<SelectItem>,
    /// `FILEFORMAT = format`, as it was written.
    pub format: String,
    /// `FILES = ('name', …)`: load only these files.
    pub files: Option<Vec<String>>,
    /// `PATTERN = 'glob'`: load only the files that match. It never comes together with `files`.
    pub pattern: Option<String>,
    /// `FORMAT_OPTIONS (…)`, which say how to read the files.
    pub format_options: Options,
    /// `COPY_OPTIONS (…)`, which say how to load them.
    pub copy_options: Options,
    /// `VALIDATE`: the rows are checked and shown, and not loaded.
    pub validation: Option<Validation>,
}

/// Which rows a COPY INTO validates.
#[derive(Clone, Copy, Debug)]
pub enum Validation {
    /// `VALIDATE [ALL]`
    All,
    /// `VALIDATE n ROWS`
    First(i64),
}

/// `table [[AS] alias]`: the table that a MERGE, UPDATE or DELETE changes.
#[derive(Clone, Debug)]
pub struct Target {
    /// The table's name in the catalog.
    pub table: Name,
    /// `SCHEMA AS OF version` or `time`, after the table's name.
    pub shape: Option<Expr>,
    /// The name that the statement's expressions call it by, if that is another.
    pub alias: Option<String>,
}

/// `path = value` in a SET list, or one column with its value in MERGE's INSERT.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// The column, or the field within a struct column, that is assigned.
    pub path: ColumnPath,
    /// The expression that gives its new value.
    pub value: Expr,
}

/// An UPDATE or a DELETE. Both pick rows of one table and do the same thing to each.
#[derive(Clone, Debug)]
pub struct Modify {
    /// The WITH queries that come before the statement.
    pub with: Option<With>,
    /// What happens to the rows.
    pub verb: Verb,
    /// The table whose rows change.
    pub target: Target,
    /// The tables of `UPDATE … FROM` or `DELETE … USING`.
    pub joined: Vec<TableWithJoins>,
    /// `WHERE condition`. Without one, every row is picked.
    pub condition: Option<Expr>,
}

/// What a [`Modify`] does to the rows that it picks.
#[derive(Clone, Debug)]
pub enum Verb {
    /// `UPDATE … SET path = value, …`. The parser turns `(a, b) = (1, 2)` into two assignments.
    Update(Vec<Assignment>),
    /// `DELETE FROM …`
    Delete,
}

/// `MERGE [WITH SCHEMA EVOLUTION] INTO target USING source ON condition clause …`
#[derive(Clone, Debug)]
pub struct Merge {
    /// The WITH queries that come before the statement.
    pub with: Option<With>,
    /// The table whose rows change.
    pub target: Target,
    /// `WITH SCHEMA EVOLUTION`: the target's schema may change to fit the source.
    pub evolve: bool,
    /// The table or subquery after USING.
    pub source: TableFactor,
    /// The condition under which a source row matches a target row.
    pub on: Expr,
    /// The WHEN clauses, in the order written. Only the last of each kind may lack a condition.
    pub clauses: Vec<Clause>,
}

/// The rows that a clause of a MERGE applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    /// `WHEN MATCHED`: a target row together with a source row that matches it.
    Matched,
    /// `WHEN NOT MATCHED [BY TARGET]`: a source row that matches no target row.
    NotMatched,
    /// `WHEN NOT MATCHED BY SOURCE`: a target row that no source row matches.
    NotMatchedBySource,
}

/// `WHEN … [AND condition] THEN action` in a MERGE.
#[derive(Clone, Debug)]
pub struct Clause {
    /// The kind of row that the clause is for.
    pub when: When,
    /// `AND condition`. Without one, the clause takes every row of its kind that no earlier clause took.
    pub condition: Option<Expr>,
    /// What follows THEN.
    pub action: Action,
}

/// What a clause does. An action that gives values inserts under [`When::NotMatched`], and otherwise updates.
#[derive(Clone, Debug)]
pub enum Action {
    /// `DO NOTHING`
    Nothing,
    /// `DELETE`
    Delete,
    /// `UPDATE SET path = value, …` or `INSERT (path, …) VALUES (value, …)`.
    Assign(Vec<Assignment>),
    /// `UPDATE SET *` or `INSERT *`, which assign columns from the source's columns of the same names.
    Star {
        /// `EXCEPT (column, …)`: the columns that are not taken from the source.
        except: Vec<String>,
    },
    /// `INSERT VALUES (value, …)` without a column list.
    Positional(Vec<Expr>),
}
