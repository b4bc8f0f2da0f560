//! What the binder is told of the world outside the statement.

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use levee_catalog::TableEntry;
use levee_error::{Notice, Result};
use levee_pgcatalog::Viewer;
use levee_query::Executor;
use levee_schema::{Evolution, Properties};
use levee_sql::Dialect;
use levee_txn::{Transaction, Warehouse};

/// The connection that sent a statement.
pub trait Connection {
    /// The name that it logged in with.
    fn user(&self) -> &str;

    /// The dialect that the statement was read in.
    fn dialect(&self) -> Dialect;

    /// The catalog of a name that gives none.
    fn catalog(&self) -> &str;

    /// The schemas of a name that gives none, in order. There is at least one.
    fn search_path(&self) -> Vec<String>;

    /// Whether a write that says nothing of it may change its table's schema.
    fn evolution(&self) -> Evolution;

    /// Whether an INSERT OVERWRITE that says nothing of it replaces only the partitions that it writes.
    fn overwrites_dynamically(&self) -> bool;

    /// The time, in milliseconds, whose shape each table is to have.
    fn schema_as_of(&self) -> Option<i64>;

    /// The properties that a new table starts with.
    fn table_defaults(&self) -> Result<Properties>;

    /// How it appears in `pg_catalog`.
    fn viewer(&self) -> Viewer;

    /// The implementation of a function that the registry leaves to the connection, such as `set_config`. It gets a
    /// `regclass` as an OID.
    fn function(&self, name: &str, transaction: &Transaction) -> Option<Arc<ScalarUDF>>;

    /// `nextval` of one sequence, as a function without arguments.
    fn numbers_of(&self, sequence: TableEntry) -> Arc<ScalarUDF>;
}

/// Everything that a statement is bound against.
pub struct Environment<'a> {
    /// Who asks, and under which settings.
    pub connection: &'a dyn Connection,
    /// Where external locations and streams are opened.
    pub warehouse: &'a Arc<Warehouse>,
    /// Gives each table's snapshot, and pins it. Binding stages nothing in it.
    pub transaction: &'a mut Transaction,
    /// Evaluates constants, and will run the subqueries.
    pub executor: &'a Executor,
    /// What the client is to be told.
    pub notices: &'a mut Vec<Notice>,
}
