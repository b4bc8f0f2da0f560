//! Building a call that gives one value for each row, by its signature's implementation.

use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_error::{Result, error, refuse};
use levee_schema::DataType;

use super::overload::Resolved;
use super::registry::function_in;
use super::signature::{Implementation, Template};
use crate::binder::{Binder, Lexical};
use crate::scope::{Clause, Construct};
use crate::typed::Typed;

/// The library's functions that look for equal elements.
const MATCHING: [&str; 8] = [
    "array_distinct",
    "array_union",
    "array_intersect",
    "array_except",
    "array_has",
    "array_position",
    "array_remove",
    "array_replace",
];

/// Arrow does not compare intervals and `jsonb` as SQL does. If one of the library's functions would have it compare
/// such elements, this is what takes its place.
fn by_keys(name: &str, arguments: &[Typed]) -> Result<Option<&'static str>> {
    let element = arguments.first().and_then(|array| array.data_type.element());
    let Some(element @ (DataType::Interval | DataType::Jsonb)) = element else { return Ok(None) };
    Ok(match name {
        "array_sort" => Some("_sorted"),
        "array_min" => Some("_least_element"),
        "array_max" => Some("_greatest_element"),
        _ if MATCHING.iter().any(|family| name.starts_with(family)) => {
            refuse!(Unsupported, "Levee does not support `{name}` on an array of {element}.")
        }
        _ => None,
    })
}

impl Binder<'_> {
    /// A call of the scalar function with this name. For a generator, the array of its rows.
    pub(crate) fn call(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        self.call_with_columns(name, arguments).map(|(value, _)| value)
    }

    /// Binds an expression of the registry, which sees nothing but its arguments.
    pub(super) fn by_definition(&mut self, definition: &Template, arguments: Vec<Typed>) -> Result<Typed> {
        let lexical =
            Lexical { arguments, is_definition: true, ..Lexical::new(self.lexical.dialect.of_definitions(), None) };
        self.apart(lexical, |binder| {
            binder.in_scope(Vec::new(), Clause::SELECT, |binder| binder.expression(definition.parsed()?))
        })
    }

    /// A call, and whether it is a generator's array in which each field is a column.
    pub(crate) fn call_with_columns(&mut self, name: &str, arguments: Vec<Typed>) -> Result<(Typed, bool)> {
        let function = function_in(&self.lexical.dialect, name, true)?;
        let Resolved { signature, arguments, result } = self.resolve(name, function, arguments)?;
        let declared = || result.clone().ok_or_else(|| error!(Internal, "The function `{name}` has no result type."));
        let value = match &signature.implementation {
            Implementation::Library(name) if let Some(own) = by_keys(name, &arguments)? => self.call(own, arguments)?,
            Implementation::Library(name) => self.library_call(name, arguments, result.clone())?,
            Implementation::Kernel(name) => self.apply_named(name, arguments, declared()?)?,
            Implementation::Binder(name) => self.form(name, arguments)?,
            Implementation::Sql(definition) => {
                self.once(arguments, |binder, values| binder.by_definition(definition, values))?
            }
            Implementation::Try(definition) => {
                self.tried(arguments, |binder, values| binder.by_definition(definition, values))?
            }
            Implementation::Catalog => {
                let texts =
                    arguments.into_iter().map(|argument| self.name_or_number(argument)).collect::<Result<_>>()?;
                let function = self.system_catalog().function(name, declared()?);
                self.call_closure(name, function.as_deref(), texts, declared()?)?
            }
            Implementation::Session => {
                let by_number = |argument: Typed| match argument.data_type {
                    DataType::Reg(_) => self.cast(argument, &DataType::Oid),
                    _ => Ok(argument),
                };
                let arguments: Vec<_> = arguments.into_iter().map(by_number).collect::<Result<_>>()?;
                self.note_sequence(name, arguments.first())?;
                self.call_closure(
                    name,
                    self.connection.function(name, self.transaction).as_deref(),
                    arguments,
                    declared()?,
                )?
            }
        };
        if matches!(value.expr, Expr::ScalarFunction(_)) && value.expr.is_volatile() {
            self.lexical.scopes.last().map_or(Ok(()), |scope| scope.clause.allow(Construct::Volatile))?;
        }
        let to = result.unwrap_or_else(|| value.data_type.clone());
        Ok((self.cast(Typed::new(value.expr, value.data_type), &to)?, signature.gives_columns()))
    }

    /// Values are taken for many rows at a time, so `currval` could not tell that of its own row.
    fn note_sequence(&mut self, name: &str, sequence: Option<&Typed>) -> Result<()> {
        let earlier = self.advanced.iter().filter(|known| sequence.is_none_or(|own| own.expr == **known)).count();
        let has_rows = self.lexical.scopes.iter().any(|scope| !scope.namespaces.is_empty());
        match name {
            "nextval" => self.advanced.extend(sequence.map(|sequence| sequence.expr.clone())),
            "currval" | "lastval" if earlier > 1 || earlier == 1 && has_rows => {
                return Err(error!(Unsupported, "`{name}` cannot follow a `nextval` that is called for several rows.")
                    .with_hint("Call nextval in a subquery, and use its column twice."));
            }
            _ => {}
        }
        Ok(())
    }

    fn call_closure(
        &self,
        name: &str,
        function: Option<&ScalarUDF>,
        arguments: Vec<Typed>,
        result: DataType,
    ) -> Result<Typed> {
        let function = function.ok_or_else(|| error!(Internal, "Levee has no code for `{name}`."))?;
        Ok(Typed::new(
            self.executor.fold(function.call(arguments.into_iter().map(|argument| argument.expr).collect())),
            result,
        ))
    }
}
