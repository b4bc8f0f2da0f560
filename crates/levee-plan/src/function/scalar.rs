//! Building a call that gives one value for each row, by its signature's implementation.

use datafusion::logical_expr::{Expr, ScalarUDF};
use levee_error::{Result, error};
use levee_schema::DataType;

use super::overload::Resolved;
use super::registry::{find_databricks_function, find_function};
use super::signature::Implementation;
use crate::binder::{Binder, Lexical};
use crate::scope::{Clause, Construct};
use crate::typed::Typed;

impl Binder<'_> {
    /// A call of the scalar function with this name. For a generator, the array of its rows.
    pub(crate) fn call(&mut self, name: &str, arguments: Vec<Typed>) -> Result<Typed> {
        let own = self.lexical.dialect.has_databricks_functions.then(|| find_databricks_function(name)).flatten();
        let function = own.map_or_else(|| find_function(name), Ok)?;
        let Resolved { signature, arguments, result } = self.resolve(name, function, arguments)?;
        let declared = || result.clone().ok_or_else(|| error!(Internal, "The function `{name}` has no result type."));
        let value = match &signature.implementation {
            Implementation::Library(name) => self.library_call(name, arguments, result.clone())?,
            Implementation::Kernel(name) => self.apply_named(name, arguments, declared()?)?,
            Implementation::Binder(name) => self.form(name, arguments)?,
            Implementation::Sql(text, parsed) => {
                let definition = parsed
                    .get_or_init(|| levee_sql::parse_stored(text).map(Box::new))
                    .as_ref()
                    .map_err(Clone::clone)?;
                self.once(arguments, |binder, arguments| {
                    let lexical = Lexical { arguments, ..Lexical::new(binder.lexical.dialect.of_definitions(), None) };
                    binder.apart(lexical, |binder| {
                        binder.in_scope(Vec::new(), Clause::SELECT, |binder| binder.expression(definition))
                    })
                })?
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
                let arguments = arguments.into_iter().map(by_number).collect::<Result<_>>()?;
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
        self.cast(Typed::new(value.expr, value.data_type), &to)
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
