//! The state of binding one statement.
//!
//! Binding does not await. Where it needs a table's log it blocks, so its caller gives it a thread that may.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, TableSource, lit};
use levee_catalog::{Access, Actor, Edit, Oid, TableName, View};
use levee_error::{Notice, Result, error};
use levee_pgcatalog::Catalog;
use levee_query::functions::Operation;
use levee_query::{Executor, HIDDEN, Planned, Stream};
use levee_schema::{AliasUse, DataType, fold};
use levee_sql::{Dialect, Name, Span};
use levee_txn::{Authorship, Transaction, Warehouse};
use levee_values::arrow_type;

use crate::connection::{Connection, Environment};
use crate::parameters::Parameters;
use crate::plans::Output;
use crate::scope::{Clause, Modifiers, Namespace, Scope, Variable, WithQuery};
use crate::typed::{ColumnId, Typed};

pub(crate) struct Binder<'a> {
    pub connection: &'a dyn Connection,
    pub warehouse: &'a Arc<Warehouse>,
    pub transaction: &'a mut Transaction,
    pub executor: &'a Executor,
    pub notices: &'a mut Vec<Notice>,
    pub parameters: Parameters,
    /// Whether the statement is only described or explained, so that no expression of it may be run.
    pub is_dry: bool,
    /// When the statement began, in microseconds.
    pub now: i64,
    /// Whether the transaction had used a table before this statement.
    pub had_begun: bool,
    /// The time, in milliseconds, whose shape a table has where the text asks for none.
    pub schema_as_of: Option<i64>,
    has_used_alias: bool,
    pub accesses: Vec<Access>,
    /// Whose rights count at this place.
    pub actor: Actor,
    /// Whether the client is shown the plan, which tells of all that a view hides.
    pub shows_plan: bool,
    /// The columns of the table that the statement changes, and what it takes to read them.
    pub target: Option<(Vec<ColumnId>, Access)>,
    /// What the statement's write does to sequences besides.
    pub edits: Vec<Edit>,
    /// The table or view that each name has meant, which a view keeps.
    pub sources: BTreeMap<Vec<String>, Oid>,
    /// What was last noted of a view that casts a column back to the type that it declares.
    pub recast: Option<String>,
    pub stream: StreamUse,
    /// The table that the statement writes, if that is there already.
    pub written: Option<TableName>,
    /// Of the external table that the statement writes, if it does.
    pub authorship: Option<Authorship>,
    /// The argument of each `nextval` so far.
    pub advanced: Vec<Expr>,
    pub lexical: Lexical,
    /// For each column that an expression may hold: the depth of the scope that it is of, and its type.
    pub known: HashMap<ColumnId, (usize, ArrowType)>,
    /// Where each column was last named outside an aggregate, for an error that shows only once its SELECT is bound.
    pub mentions: HashMap<ColumnId, Span>,
    system_catalog: Option<Arc<Catalog>>,
    ids: usize,
    steps: usize,
}

/// All that the text around an expression means to it. A view or a stored expression starts anew.
pub(crate) struct Lexical {
    pub dialect: Dialect,
    /// The outermost first.
    pub scopes: Vec<Scope>,
    pub with_queries: Vec<WithQuery>,
    /// The view whose text this is.
    pub view: Option<Arc<View>>,
    /// The name of the stored function whose body this is, which may stand before those of its parameters.
    pub function: Option<String>,
    /// How many subquery expressions lie around this place.
    pub subqueries: usize,
    /// How many aggregates' arguments lie around this place.
    pub aggregates: usize,
    /// What `$1`, `$2`, … mean in the definition of a function.
    pub arguments: Vec<Typed>,
    /// The parameters of the lambdas and of the stored function around this place, the outermost first.
    pub variables: Vec<Variable>,
    /// Whether this is the registry's definition of a function, which may call the internal ones.
    pub is_definition: bool,
    /// What each aggregate here takes over: the clauses of the call that it defines, or the condition of a PIVOT.
    pub inherited: Option<Modifiers>,
}

impl Lexical {
    pub(crate) fn new(dialect: Dialect, view: Option<Arc<View>>) -> Self {
        Self {
            dialect,
            scopes: Vec::new(),
            with_queries: Vec::new(),
            view,
            function: None,
            subqueries: 0,
            aggregates: 0,
            arguments: Vec::new(),
            variables: Vec::new(),
            is_definition: false,
            inherited: None,
        }
    }
}

/// Whether the query may read a `STREAM`, or has.
pub(crate) enum StreamUse {
    Refused,
    ForClient,
    /// For a write to this table, whose log keeps the position of each. They are listed by the ids of those records.
    ForTable(Name, BTreeMap<String, Position>),
    /// The client's one stream, and the leaf of the plan that stands for it.
    Opened(Box<Stream>, Arc<dyn TableSource>),
}

/// How far a write reads a stream.
pub(crate) struct Position {
    /// The id of the stream's table.
    pub table: String,
    /// The version to record. A load that meets no change of rows adds no version just to say so.
    pub reached: Option<i64>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(environment: Environment<'a>, parameters: Parameters) -> Self {
        let Environment { connection, warehouse, transaction, executor, notices } = environment;
        Self {
            connection,
            warehouse,
            had_begun: transaction.has_begun(),
            transaction,
            executor,
            notices,
            is_dry: matches!(parameters, Parameters::Types(_)),
            parameters,
            now: levee_store::now_micros(),
            schema_as_of: connection.schema_as_of(),
            has_used_alias: false,
            accesses: Vec::new(),
            actor: Actor::User,
            shows_plan: false,
            target: None,
            edits: Vec::new(),
            sources: BTreeMap::new(),
            recast: None,
            stream: StreamUse::Refused,
            written: None,
            authorship: None,
            advanced: Vec::new(),
            lexical: Lexical::new(connection.dialect(), None),
            known: HashMap::new(),
            mentions: HashMap::new(),
            system_catalog: None,
            ids: 0,
            steps: 0,
        }
    }

    /// Called for each piece of syntax, so that a large statement stops at a cancel or a timeout.
    pub(crate) fn step(&mut self) -> Result<()> {
        const BETWEEN_CHECKS: usize = 256;
        self.steps += 1;
        if self.steps.is_multiple_of(BETWEEN_CHECKS) { self.executor.interrupt.check() } else { Ok(()) }
    }

    /// A name that nothing else in the plan has. The hint is for those who read EXPLAIN.
    pub(crate) fn unique(&mut self, hint: &str) -> String {
        const MAX_HINT: usize = 24;
        self.ids += 1;
        let hint: String = hint.chars().take_while(|c| c.is_alphanumeric() || *c == '_').take(MAX_HINT).collect();
        format!("{}{HIDDEN}{}", fold(&hint), self.ids)
    }

    /// The id of a new column of the innermost scope.
    pub(crate) fn new_column(&mut self, hint: &str, arrow: ArrowType) -> ColumnId {
        let id = ColumnId::new_unqualified(self.unique(hint));
        self.known.insert(id.clone(), (self.lexical.scopes.len().saturating_sub(1), arrow));
        id
    }

    /// A value as a new column.
    pub(crate) fn output(&mut self, hint: &str, value: Typed) -> Output {
        let arrow = self.arrow(&value.data_type);
        Output { id: self.new_column(hint, arrow.clone()), value: value.expr, arrow }
    }

    pub(crate) fn arrow(&self, data_type: &DataType) -> ArrowType {
        arrow_type(data_type, &self.executor.zone)
    }

    pub(crate) fn null(&self, data_type: &DataType) -> Result<Typed> {
        Ok(Typed::new(lit(ScalarValue::try_new_null(&self.arrow(data_type)).classified()?), data_type.clone()))
    }

    /// A call of one of Levee's own functions, or its value if the arguments are constants.
    pub(crate) fn apply(
        &self,
        operation: Operation,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Typed {
        let arguments: Vec<Expr> = arguments.into_iter().map(|argument| argument.expr).collect();
        Typed::new(self.executor.fold(operation.call(arguments, &result, &self.executor.zone)), result)
    }

    /// The same, for a function that has a name.
    pub(crate) fn apply_named(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = Typed>,
        result: DataType,
    ) -> Result<Typed> {
        let operation = Operation::named(name).ok_or_else(|| error!(Internal, "Levee has no code for `{name}`."))?;
        Ok(self.apply(operation, arguments, result))
    }

    /// The innermost scope.
    pub(crate) fn scope(&mut self) -> Result<&mut Scope> {
        self.lexical.scopes.last_mut().ok_or_else(|| error!(Internal, "An expression stands in no scope."))
    }

    /// The same, as it goes on to another clause.
    pub(crate) fn enter(&mut self, clause: Clause) -> Result<&mut Scope> {
        let scope = self.scope()?;
        scope.clause = clause;
        Ok(scope)
    }

    /// Binds something in a new scope, inside those that there are.
    pub(crate) fn in_scope<T>(
        &mut self,
        namespaces: Vec<Namespace>,
        clause: Clause,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.lexical.scopes.push(Scope::new(namespaces, clause));
        let bound = bind(self);
        self.lexical.scopes.pop();
        bound
    }

    /// Binds a text that sees nothing of the statement around it.
    pub(crate) fn apart<T>(&mut self, lexical: Lexical, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let around = std::mem::replace(&mut self.lexical, lexical);
        let bound = bind(self);
        self.lexical = around;
        bound
    }

    /// Waits for the store, or for a cancel.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.executor.interrupt.wait_for(work)
    }

    /// Warns of the statement's first use of an alias.
    pub(crate) fn note_alias(&mut self, used: Option<AliasUse>) {
        if let Some(AliasUse { alias, name }) = used.filter(|_| !self.has_used_alias) {
            self.has_used_alias = true;
            self.notices
                .push(Notice::deprecation(format!("`{alias}` is an alias of `{name}`, which is the real name.")));
        }
    }

    /// The warehouse as `pg_catalog` shows it to this statement.
    pub(crate) fn system_catalog(&mut self) -> Arc<Catalog> {
        let make = || {
            let tables = self.transaction.catalog_snapshot(self.connection.schema_as_of());
            Catalog::new(tables, self.connection.viewer(), (**self.executor).clone())
        };
        self.system_catalog.get_or_insert_with(make).clone()
    }
}

/// Refuses the first of these clauses that is there.
pub(crate) fn refuse_any<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    let present = clauses.iter().find(|(present, _)| *present);
    present.map_or(Ok(()), |(_, clause)| Err(error!(Unsupported, "Levee does not support {clause}.")))
}

/// Gives an error the position of a piece of syntax, unless a piece inside that has given it one.
pub(crate) fn located<T>(outcome: Result<T>, syntax: &impl levee_sql::tree::Spanned) -> Result<T> {
    outcome.map_err(|cause| if cause.position.is_some() { cause } else { cause.at(levee_sql::position(syntax.span())) })
}
