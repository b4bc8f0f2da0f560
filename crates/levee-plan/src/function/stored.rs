//! Functions that users define. The catalog keeps one as a view with parameters, and a call is its body put in place.

use std::rc::Rc;
use std::sync::Arc;

use datafusion::logical_expr::{Expr, lit};
use levee_catalog::{Actor, Routine, TableEntry, TableName, View, ViewDialect};
use levee_error::{Result, error, refuse};
use levee_query::Question;
use levee_query::expressions::all_of;
use levee_schema::{DataType, Field, fold, repeated};
use levee_sql::tree::{FunctionArg, ObjectName, Query, SelectItem, SetExpr};
use levee_sql::{CreateFunction, Dialect, Name};

use super::arguments::{by_name, plain_arguments, split_named};
use super::registry::find_function;
use crate::binder::{Binder, Lexical};
use crate::expression::when;
use crate::plans::{filter, one_row};
use crate::report::declared;
use crate::scope::{Clause, Construct, Variable};
use crate::typed::{Column, Relation, Typed};

/// The expression, if a query is `SELECT expression` and no more.
fn lone_expression(query: &Query) -> Option<&levee_sql::tree::Expr> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let [SelectItem::UnnamedExpr(only)] = &select.projection[..] else { return None };
    Some(only).filter(|only| query.to_string() == format!("SELECT {only}"))
}

fn parts(entry: &TableEntry) -> Result<(&Arc<View>, &Routine)> {
    let parts = entry.view().and_then(|view| Some((view, view.routine.as_ref()?)));
    parts.ok_or_else(|| error!(WrongObjectType, "{} is no function.", entry.name))
}

fn dialect_of(view: &View) -> Dialect {
    view.dialect.name().and_then(Dialect::named).unwrap_or(Dialect::MIXED)
}

fn body_lexical(entry: &TableEntry, view: &Arc<View>) -> Lexical {
    Lexical { function: Some(entry.own_name().to_owned()), ..Lexical::new(dialect_of(view), Some(view.clone())) }
}

/// Whether no argument of a STRICT function is NULL.
fn may_run(routine: &Routine, arguments: &[Typed]) -> Option<Expr> {
    all_of(arguments.iter().filter(|_| routine.is_strict).map(|value| value.expr.clone().is_not_null()))
}

/// Whether two lists have the same types. As in Postgres, the digits of a decimal do not count.
fn same_types(first: &[Field], second: &[Field]) -> bool {
    let kind = |parameter: &Field| match parameter.data_type.plain() {
        DataType::Decimal(..) => None,
        other => Some(other),
    };
    first.iter().map(kind).eq(second.iter().map(kind))
}

impl Binder<'_> {
    /// The full name of a stored function, which must take `parameters` if they are given.
    pub(crate) fn function_taking(&self, written: &Name, parameters: Option<&[Field]>) -> Result<TableName> {
        let name = self.table_name(&written.of_function())?;
        let missing = || error!(UnresolvedRoutine, "There is no function {name}.");
        let taken = &parts(self.transaction.find(&name).ok_or_else(missing)?)?.1.parameters;
        if parameters.is_some_and(|listed| !same_types(listed, taken)) {
            refuse!(UnresolvedRoutine, "{name} takes other types: {}.", Field::list(taken));
        }
        Ok(name)
    }

    /// The stored function that a name means. It goes before a built-in one, which can only have come later.
    pub(crate) fn stored_function(&mut self, written: &ObjectName) -> Result<Option<TableEntry>> {
        let name = Name::of(written.0.iter().filter_map(|part| part.as_ident())).of_function();
        let is_known = match &self.lexical.view {
            _ if self.lexical.is_definition => false,
            Some(view) => view.sources.contains_key(&name.folded()),
            None => self
                .table_name(&name)
                .is_ok_and(|full| self.transaction.find(&full).is_some_and(TableEntry::is_function)),
        };
        is_known.then(|| self.source(&name)).transpose()
    }

    /// What CREATE FUNCTION stores, once its body has been bound for arguments of the right types.
    pub(crate) fn new_function(&mut self, create: &CreateFunction) -> Result<View> {
        let CreateFunction { parameters, mut returns, gives_rows, is_strict, .. } = create.clone();
        let dialect = create.dialect.unwrap_or(self.lexical.dialect);
        let replaced = self.table_name(&create.name.of_function())?;
        let taken = self.transaction.find(&replaced).and_then(|entry| Some(&parts(entry).ok()?.1.parameters));
        if find_function(&fold(create.name.last())).is_ok() {
            refuse!(TableExists, "Levee has a function `{}` of its own.", create.name.last());
        } else if let Some(name) = repeated(Field::names(&parameters).filter(|name| !name.is_empty())) {
            refuse!(DuplicateColumns, "Two parameters are called `{name}`.");
        } else if let Some(taken) = taken.filter(|taken| dialect.casts_as_postgres && !same_types(taken, &parameters)) {
            // Postgres would keep both.
            let taken = Field::list(taken);
            return Err(error!(Unsupported, "A schema has one function of each name, and {replaced} takes {taken}.")
                .with_hint("Drop that one first."));
        }
        if let Some(table) = &create.returns_like {
            let columns = self.source(table).and_then(|_| self.described(table, None))?.columns.clone();
            returns = columns.into_iter().map(|column| Field::new(column.name, column.data_type)).collect();
        }
        let routine = Routine { parameters, returns, gives_rows, is_strict };
        for parameter in routine.parameters.iter().filter(|parameter| parameter.default().is_some()) {
            self.default_argument(parameter, dialect)?;
        }
        let arguments = routine.parameters.iter().map(|parameter| self.stand_in(&parameter.data_type)).collect();
        let lexical = Lexical { function: Some(create.name.last().to_owned()), ..Lexical::new(dialect, None) };
        let field = |name: &str, data_type: &DataType| declared(&Field::new(name, data_type.clone()));
        let columns = self.in_body((&routine, &create.body), lexical, arguments, |binder, body| {
            Ok(match gives_rows {
                true => {
                    binder.body_rows(&routine, body)?.columns.iter().map(|c| field(&c.name, &c.data_type)).collect()
                }
                false => vec![field(create.name.last(), &binder.body_value(&routine, body)?.data_type)],
            })
        })?;
        Ok(View {
            query: create.body.clone(),
            sources: self.sources.clone(),
            selected: Vec::new(),
            columns,
            comment: create.comment.clone(),
            dialect: ViewDialect::named(dialect.name),
            routine: Some(routine),
        })
    }

    pub(super) fn call_stored(&mut self, entry: &TableEntry, written: &[FunctionArg]) -> Result<Typed> {
        let (view, routine) = parts(entry)?;
        if routine.gives_rows {
            return self.stored_generator(entry, written);
        }
        let arguments = self.stored_arguments(entry, written)?;
        let value = self.once(arguments, |binder, arguments| {
            let (lexical, condition) = (body_lexical(entry, view), may_run(routine, &arguments));
            let value = binder
                .in_body((routine, &view.query), lexical, arguments, |binder, body| binder.body_value(routine, body))?;
            Ok(Typed::new(
                condition.into_iter().fold(value.expr, |value, condition| when(condition, value)),
                value.data_type,
            ))
        });
        // It may be replaced or dropped, so no table can rely on it.
        self.scope()?.clause.allow(Construct::Stored)?;
        value.map_err(|cause| cause.with_detail(format_args!("In the function {}.", entry.name)))
    }

    /// In a select list, a function of rows gives each as its one column, or else as a record.
    fn stored_generator(&mut self, entry: &TableEntry, written: &[FunctionArg]) -> Result<Typed> {
        self.scope()?.clause.allow(Construct::Generator)?;
        let rows = self.stored_rows(entry, written)?;
        let row = match &rows.columns[..] {
            [only] => only.value(),
            all => {
                let row = self.make_struct(all.iter().map(|column| (column.name.clone(), column.value())).collect())?;
                Typed::new(row.expr, row.data_type.into_row(false))
            }
        };
        let plan = self.sorted(rows)?;
        let all = self.ask_about(plan, row, Question::Array)?;
        self.generator(entry.own_name(), all)
    }

    /// A stored function in FROM. One that gives a value gives one row.
    pub(crate) fn stored_rows(&mut self, entry: &TableEntry, written: &[FunctionArg]) -> Result<Relation> {
        let (view, routine) = parts(entry)?;
        if !routine.gives_rows {
            let mut value = self.call_stored(entry, written)?;
            let name = Field::names(&routine.returns).find(|name| !name.is_empty()).unwrap_or(entry.own_name());
            return self.named_columns(one_row(), vec![(name, &mut value)], Vec::new());
        }
        let arguments = self.stored_arguments(entry, written)?;
        if arguments.iter().any(|argument| argument.expr.is_volatile()) {
            refuse!(Unsupported, "{} gives rows, and so takes no argument such as random().", entry.name);
        }
        let (lexical, condition) = (body_lexical(entry, view), may_run(routine, &arguments));
        let rows =
            self.in_body((routine, &view.query), lexical, arguments, |binder, body| binder.body_rows(routine, body));
        let rows = rows.map_err(|cause| cause.with_detail(format_args!("In the function {}.", entry.name)))?;
        Ok(Relation { plan: filter(rows.plan, condition.filter(|condition| *condition != lit(true))), ..rows })
    }

    fn default_argument(&mut self, parameter: &Field, dialect: Dialect) -> Result<Typed> {
        let missing = || error!(TypeMismatch, "The parameter `{}` has no argument and no default.", parameter.name);
        let default = levee_sql::parse_expression(parameter.default().ok_or_else(missing)?, &dialect)?;
        let value = self.apart(Lexical::new(dialect, None), |binder| {
            binder.in_scope(Vec::new(), Clause::DEFAULT, |binder| binder.expression(&default))
        })?;
        self.cast(value, &parameter.data_type)
    }

    fn stored_arguments(&mut self, entry: &TableEntry, written: &[FunctionArg]) -> Result<Vec<Typed>> {
        let ((view, Routine { parameters, .. }), (plain, named)) = (parts(entry)?, split_named(written));
        let Some(later) = parameters.get(plain.len()..).and_then(|rest| by_name(named, Field::names(rest))) else {
            refuse!(TypeMismatch, "{} takes {}.", entry.name, Field::list(parameters))
        };
        let given = plain_arguments(plain)?.into_iter().map(Some).chain(later).chain(std::iter::repeat(None));
        let argument = |(parameter, value): (&Field, _)| match value {
            Some(value) => self.expression(value).and_then(|value| self.passed(value, parameter)),
            None => self.default_argument(parameter, dialect_of(view)),
        };
        parameters.iter().zip(given).map(argument).collect()
    }

    /// An argument as its parameter's type. Postgres drops no fraction on the way, and takes no boolean for a number.
    fn passed(&mut self, value: Typed, parameter: &Field) -> Result<Typed> {
        let (from, to) = (&value.data_type, &parameter.data_type);
        let is_mixed = [(from, to), (to, from)].iter().any(|(a, b)| **a == DataType::Boolean && b.is_number());
        if self.rounds(from, to) || is_mixed && self.lexical.dialect.casts_as_postgres {
            refuse!(TypeMismatch, "The parameter `{}` takes {to}, and its argument is {from}.", parameter.name);
        }
        self.cast(value, to)
    }

    /// Binds a body, which sees its parameters by name and as `$1`, `$2`, ….
    ///
    /// It reads with the user's own rights even within a view, whose owner has no say in what the body becomes.
    fn in_body<T>(
        &mut self,
        (routine, text): (&Routine, &str),
        mut lexical: Lexical,
        arguments: Vec<Typed>,
        bind: impl FnOnce(&mut Self, &Query) -> Result<T>,
    ) -> Result<T> {
        let variable = |(parameter, value): (&Field, &Typed)| Variable {
            name: parameter.name.clone(),
            value: value.clone(),
            depth: 0,
            is_element: false,
        };
        lexical.variables = routine.parameters.iter().zip(&arguments).map(variable).collect();
        (lexical.arguments, lexical.subqueries) = (arguments, self.lexical.subqueries + 1);
        let body = levee_sql::parse_query(text, &lexical.dialect)?;
        let in_clause = |binder: &mut Self| {
            binder.in_scope(Vec::new(), Clause::per_row("A function's body"), |binder| bind(binder, &body))
        };
        self.acting(Actor::User, |binder| binder.apart(lexical, in_clause))
    }

    fn body_value(&mut self, routine: &Routine, body: &Query) -> Result<Typed> {
        let value = match lone_expression(body) {
            Some(expression) => self.expression(expression)?,
            None => self.scalar_subquery(body)?,
        };
        let to = routine.returns.first().map_or(value.data_type.clone(), |declared| declared.data_type.clone());
        self.returned(value, &to)
    }

    fn returned(&mut self, value: Typed, to: &DataType) -> Result<Typed> {
        let value = if self.rounds(&value.data_type, to) { self.call("round", vec![value])? } else { value };
        self.cast(value, to)
    }

    fn body_rows(&mut self, routine: &Routine, body: &Query) -> Result<Relation> {
        let rows = self.query(body)?;
        if routine.returns.is_empty() {
            return Ok(rows);
        } else if routine.returns.len() != rows.columns.len() {
            refuse!(
                TypeMismatch,
                "The function returns {} columns, and its query has {}.",
                routine.returns.len(),
                rows.columns.len()
            );
        }
        let cast = |(column, declared): (&Rc<Column>, &Field)| self.returned(column.value(), &declared.data_type);
        let mut values = rows.columns.iter().zip(&routine.returns).map(cast).collect::<Result<Vec<_>>>()?;
        self.named_columns(rows.plan, Field::names(&routine.returns).zip(&mut values).collect(), rows.order)
    }
}
